//! Carries a program's output to its run's feed, with secrets blanked.

use pcc_agent::stream::Reader;
use pcc_core::Event;
use pcc_core::error::Error;
use pcc_core::lines::Lines;
use pcc_core::redact::{Redactor, StreamRedactor};
use pcc_core::terminal::Scrubber;
use pcc_sandbox::{Running, Stream};
use tokio::io::AsyncReadExt;

use crate::EventSink;

/// A longer event is a large file in a tool's result, which is not shown anyway.
const MAX_EVENT: usize = 2 << 20;
const BUFFER: usize = 64 << 10;

/// Shows both outputs, the first as an agent's events if there is a `reader` for them. Returns the
/// reason if stdout was to be passed on exactly, and is damaged.
pub async fn show_all(
    running: &Running,
    reader: Option<&mut Reader>,
    secrets: &Redactor,
    feed: &EventSink,
) -> Option<Error> {
    let stdout = async {
        match reader {
            Some(reader) => {
                show_events(running.stdio.clone(), secrets, feed, reader).await;
                None
            }
            None => show_stdout(running.stdio.clone(), secrets, feed).await,
        }
    };
    let stderr = show(running.stderr.clone(), secrets, feed, |text| Event::Stderr { text });
    let (damage, ()) = tokio::join!(stdout, stderr);
    damage
}

pub fn cut_short() -> Error {
    Error::environment("the end of the command's stdout did not arrive")
        .hint("run it again, or have it write to a file")
}

/// Turns output into text that is safe for a terminal and a log.
struct Cleaner {
    scrubber: Scrubber,
    /// `None` if there are no secrets to blank.
    sieve: Option<StreamRedactor>,
}

impl Cleaner {
    fn new(secrets: &Redactor) -> Self {
        let sieve = (!secrets.is_empty()).then(|| secrets.stream());
        Self { scrubber: Scrubber::default(), sieve }
    }

    fn push(&mut self, bytes: &[u8]) -> String {
        let text = self.scrubber.push(bytes);
        match &mut self.sieve {
            Some(sieve) => String::from_utf8_lossy(&sieve.push(text.as_bytes())).into_owned(),
            None => text,
        }
    }

    /// The text that was held back as the possible start of a secret.
    fn finish(self) -> Option<String> {
        let rest = self.sieve?.finish();
        (!rest.is_empty()).then(|| String::from_utf8_lossy(&rest).into_owned())
    }
}

/// Shows one output as cleaned text.
pub async fn show(
    mut source: Stream,
    secrets: &Redactor,
    feed: &EventSink,
    event: fn(String) -> Event,
) {
    let mut cleaner = Cleaner::new(secrets);
    let mut buffer = vec![0; BUFFER];
    while let Ok(len @ 1..) = source.read(&mut buffer).await {
        feed.relay(event(cleaner.push(&buffer[..len]))).await;
    }
    if let Some(rest) = cleaner.finish() {
        feed.relay(event(rest)).await;
    }
}

/// Passes a command's stdout on as cleaned text, and also exactly if the feed asks for that.
async fn show_stdout(mut source: Stream, secrets: &Redactor, feed: &EventSink) -> Option<Error> {
    let mut cleaner = Cleaner::new(secrets);
    let mut exact = secrets.stream();
    let mut is_binary = false;
    let mut buffer = vec![0; BUFFER];
    let is_whole = loop {
        let bytes = match source.read(&mut buffer).await {
            Ok(0) => break true,
            Ok(len) => &buffer[..len],
            Err(_) => break false,
        };
        // Git tells binary data from text in the same way.
        is_binary = is_binary || memchr::memchr(0, bytes).is_some();
        feed.relay(Event::Stdout { text: cleaner.push(bytes) }).await;
        if feed.has_exact_stdout() {
            feed.relay_exact_stdout(exact.push(bytes)).await;
        }
    };
    if let Some(text) = cleaner.finish() {
        feed.relay(Event::Stdout { text }).await;
    }
    if !feed.has_exact_stdout() {
        if is_binary {
            feed.warn(
                "stdout held binary data, which was shown and logged only as cleaned text; for its bytes, \
                 write it to a file in the sandbox, or redirect a single run that has no --json or --detach",
            );
        }
        return None;
    }
    feed.relay_exact_stdout(exact.finish()).await;
    if !is_whole {
        return Some(cut_short());
    }
    let name = exact.found.first()?;
    let change = format!("the secret {name} was replaced with [redacted] in stdout");
    if !is_binary {
        feed.warn(change);
        return None;
    }
    let damage = Error::environment(format!("{change}, so that binary data is damaged"));
    Some(damage.hint("keep the secret out of what the command prints"))
}

/// Shows an agent's lines of JSON.
async fn show_events(
    mut source: Stream,
    secrets: &Redactor,
    feed: &EventSink,
    reader: &mut Reader,
) {
    let mut lines = Lines::new(MAX_EVENT);
    let mut buffer = vec![0; BUFFER];
    while let Ok(len @ 1..) = source.read(&mut buffer).await {
        for line in lines.push(&buffer[..len]) {
            for event in reader.read(&secrets.text(&String::from_utf8_lossy(&line))) {
                feed.relay(event).await;
            }
        }
    }
}
