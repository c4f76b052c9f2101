//! A host file on its way into a sandbox, read in pieces and counted.

use std::path::Path;
use std::time::{Duration, Instant};

use pcc_core::error::{Context, Result};
use tokio::io::AsyncRead;
use tokio_util::io::{InspectReader, ReaderStream};

use crate::EventSender;

const PIECE: usize = 1 << 18;
const BETWEEN_REPORTS: Duration = Duration::from_millis(100);

pub struct Upload<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    /// For the progress bar.
    pub what: &'a str,
    pub notes: &'a EventSender,
}

impl Upload<'_> {
    /// From its start, with its length.
    pub async fn open(&self) -> Result<(impl AsyncRead + Unpin + Send + use<>, u64)> {
        let file = tokio::fs::File::open(self.from).await.on_path("read", self.from)?;
        let total = file.metadata().await.on_path("read", self.from)?.len();
        let notes = self.notes.clone();
        let what = self.what.to_owned();
        let mut sent = 0;
        let mut due = Instant::now();
        let count = move |bytes: &[u8]| {
            sent += bytes.len() as u64;
            if !bytes.is_empty() && (sent == total || due <= Instant::now()) {
                due = Instant::now() + BETWEEN_REPORTS;
                notes.upload_progress(&what, sent, total);
            }
        };
        Ok((tokio::io::BufReader::with_capacity(PIECE, InspectReader::new(file, count)), total))
    }

    pub async fn body(&self) -> Result<(reqwest::Body, u64)> {
        let (reader, total) = self.open().await?;
        Ok((reqwest::Body::wrap_stream(ReaderStream::with_capacity(reader, PIECE)), total))
    }
}
