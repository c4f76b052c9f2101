//! What a container uses, and whether it has run out of memory.

use std::path::Path;
use std::time::{Duration, Instant};

use bollard::query_parameters::StatsOptions;
use futures_util::StreamExt;
use pcc_core::RunId;
use pcc_core::error::Result;

use super::Docker;
use super::engine::failed;
use crate::{Metrics, Provider};

/// The kernel's own count, in cgroup v2 or v1. The sandbox could lie, but only about why it failed.
pub const OOM_COUNTERS: [&str; 2] =
    ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

pub fn counts_an_oom_kill(counters: &str) -> bool {
    counters.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
}

impl Docker {
    pub(super) async fn counted_an_oom_kill(&self, id: &RunId) -> Result<bool> {
        let channel = self.connect(id).await?;
        let mut counters = Vec::new();
        for file in OOM_COUNTERS {
            channel.read_file(Path::new(file), &mut counters, 4096).await?;
        }
        Ok(counts_an_oom_kill(&String::from_utf8_lossy(&counters)))
    }

    /// Nanoseconds of processor time so far, and bytes of memory.
    async fn sample(&self, id: &RunId) -> Result<(u64, u64)> {
        let once = Some(StatsOptions { stream: false, one_shot: true });
        let stats = self.engine.api.stats(&self.container_name(id), once).next().await;
        let stats =
            stats.transpose().map_err(failed("cannot measure the container"))?.unwrap_or_default();
        let memory = stats.memory_stats.unwrap_or_default();
        // As `docker stats` does, leave out cached files that the kernel can drop.
        let cached = ["total_inactive_file", "inactive_file"]
            .iter()
            .find_map(|key| memory.stats.as_ref()?.get(*key));
        let time = stats.cpu_stats.and_then(|cpu| cpu.cpu_usage?.total_usage).unwrap_or(0);
        Ok((time, memory.usage.unwrap_or(0).saturating_sub(*cached.unwrap_or(&0))))
    }

    pub(super) async fn measure(&self, id: &RunId) -> Result<Metrics> {
        let (before, _) = self.sample(id).await?;
        let start = Instant::now();
        tokio::time::sleep(Duration::from_millis(250)).await;
        let (after, memory_bytes) = self.sample(id).await?;
        let cpu_percent =
            100.0 * after.saturating_sub(before) as f64 / start.elapsed().as_nanos() as f64;
        Ok(Metrics { cpu_percent, memory_bytes })
    }
}
