//! Measures what a container uses, and finds out whether it has run out of memory.

use std::path::Path;
use std::time::{Duration, Instant};

use bollard::query_parameters::StatsOptions;
use futures_util::StreamExt;
use pcc_core::RunId;
use pcc_core::error::Result;

use super::Docker;
use super::engine::explain_failure;
use crate::provider::{Metrics, Provider};

/// The files in which the kernel counts its kills for memory, in cgroup v2 and v1. The sandbox could lie about
/// them, but only about why it failed.
pub const OOM_COUNTERS: [&str; 2] =
    ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

pub fn counters_show_oom_kill(counters: &str) -> bool {
    counters.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
}

/// One reading of a container's counters.
struct Sample {
    /// The processor time used so far.
    cpu_nanoseconds: u64,
    memory_bytes: u64,
}

impl Docker {
    pub(super) async fn kernel_reports_oom_kill(&self, id: &RunId) -> Result<bool> {
        let channel = self.connect(id).await?;
        let mut counters = Vec::new();
        for file in OOM_COUNTERS {
            channel.read_file(Path::new(file), &mut counters, 4096).await?;
        }
        Ok(counters_show_oom_kill(&String::from_utf8_lossy(&counters)))
    }

    async fn sample(&self, id: &RunId) -> Result<Sample> {
        let once = Some(StatsOptions { stream: false, one_shot: true });
        let stats = self.engine.api.stats(&self.container_name(id), once).next().await;
        let stats = stats
            .transpose()
            .map_err(explain_failure("cannot measure the container"))?
            .unwrap_or_default();
        let memory = stats.memory_stats.unwrap_or_default();
        // As `docker stats` does, leave out cached files that the kernel can drop.
        let cached = ["total_inactive_file", "inactive_file"]
            .iter()
            .find_map(|key| memory.stats.as_ref()?.get(*key));
        let cpu_nanoseconds =
            stats.cpu_stats.and_then(|cpu| cpu.cpu_usage?.total_usage).unwrap_or(0);
        let memory_bytes = memory.usage.unwrap_or(0).saturating_sub(*cached.unwrap_or(&0));
        Ok(Sample { cpu_nanoseconds, memory_bytes })
    }

    pub(super) async fn measure(&self, id: &RunId) -> Result<Metrics> {
        let before = self.sample(id).await?;
        let start = Instant::now();
        tokio::time::sleep(Duration::from_millis(250)).await;
        let after = self.sample(id).await?;

        let used = after.cpu_nanoseconds.saturating_sub(before.cpu_nanoseconds);
        let cpu_percent = 100.0 * used as f64 / start.elapsed().as_nanos() as f64;
        Ok(Metrics { cpu_percent, memory_bytes: after.memory_bytes })
    }
}
