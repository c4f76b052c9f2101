//! Reads a host file for upload to a sandbox, and reports how much of it has been sent.

use std::path::Path;
use std::time::{Duration, Instant};

use pcc_core::error::{Context, Result};
use tokio::io::AsyncRead;
use tokio_util::io::{InspectReader, ReaderStream};

use crate::events::EventSender;

const BUFFER_SIZE: usize = 1 << 18;
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// A host file on its way into a sandbox.
pub struct Upload<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    /// The name that the progress bar shows.
    pub label: &'a str,
    pub events: &'a EventSender,
}

impl Upload<'_> {
    /// Opens the file at its start, and returns a reader that reports progress, and the file's length.
    pub async fn open(&self) -> Result<(impl AsyncRead + Unpin + Send + use<>, u64)> {
        let file = tokio::fs::File::open(self.from).await.on_path("read", self.from)?;
        let total = file.metadata().await.on_path("read", self.from)?.len();
        let events = self.events.clone();
        let label = self.label.to_owned();
        let mut sent = 0;
        let mut next_report = Instant::now();
        let report_progress = move |bytes: &[u8]| {
            sent += bytes.len() as u64;
            if !bytes.is_empty() && (sent == total || next_report <= Instant::now()) {
                next_report = Instant::now() + REPORT_INTERVAL;
                events.upload_progress(&label, sent, total);
            }
        };
        Ok((
            tokio::io::BufReader::with_capacity(
                BUFFER_SIZE,
                InspectReader::new(file, report_progress),
            ),
            total,
        ))
    }

    pub async fn open_as_request_body(&self) -> Result<(reqwest::Body, u64)> {
        let (reader, total) = self.open().await?;
        Ok((reqwest::Body::wrap_stream(ReaderStream::with_capacity(reader, BUFFER_SIZE)), total))
    }
}
