//! Carries a program's output to its run's event sink, with secrets redacted.

use pcc_agent::stream::OutputReader;
use pcc_core::Event;
use pcc_core::error::Error;
use pcc_core::lines::LineSplitter;
use pcc_core::redact::{Redactor, StreamRedactor};
use pcc_core::terminal::TerminalSanitizer;
use pcc_sandbox::{Running, Stream};
use tokio::io::AsyncReadExt;

use crate::events::EventSink;

/// The longest line of an agent's that is read. A longer one is a large file in a tool's result, which is not shown
/// anyway.
const MAX_EVENT: usize = 2 << 20;
const BUFFER: usize = 64 << 10;

/// Shows both outputs, the first as an agent's events if there is a `reader` for them. Returns the
/// reason if stdout was to be passed on exactly, and is damaged.
pub async fn show_all(
    running: &Running,
    reader: Option<&mut OutputReader>,
    secrets: &Redactor,
    events: &EventSink,
) -> Option<Error> {
    let stdout = async {
        match reader {
            Some(reader) => {
                show_events(running.stdio.clone(), secrets, events, reader).await;
                None
            }
            None => show_stdout(running.stdio.clone(), secrets, events).await,
        }
    };
    let stderr = show(running.stderr.clone(), secrets, events, |text| Event::Stderr { text });
    let (damage, ()) = tokio::join!(stdout, stderr);
    damage
}

pub fn truncated_stdout_error() -> Error {
    Error::environment("the end of the command's stdout did not arrive")
        .hint("run it again, or have it write to a file")
}

/// Turns output into text that is safe for a terminal and a log.
struct Cleaner {
    scrubber: TerminalSanitizer,
    /// This is `None` if there are no secrets to redact.
    stream_redactor: Option<StreamRedactor>,
}

impl Cleaner {
    fn new(secrets: &Redactor) -> Self {
        let stream_redactor = if secrets.is_empty() { None } else { Some(secrets.stream()) };
        Self { scrubber: TerminalSanitizer::default(), stream_redactor }
    }

    fn push(&mut self, bytes: &[u8]) -> String {
        let text = self.scrubber.push(bytes);
        match &mut self.stream_redactor {
            Some(stream_redactor) => {
                String::from_utf8_lossy(&stream_redactor.push(text.as_bytes())).into_owned()
            }
            None => text,
        }
    }

    /// Returns the text that was held back as the possible start of a secret.
    fn finish(self) -> Option<String> {
        let rest = self.stream_redactor?.finish();
        if rest.is_empty() { None } else { Some(String::from_utf8_lossy(&rest).into_owned()) }
    }
}

/// Shows one output as cleaned text.
pub async fn show(
    mut source: Stream,
    secrets: &Redactor,
    events: &EventSink,
    event: fn(String) -> Event,
) {
    let mut cleaner = Cleaner::new(secrets);
    let mut buffer = vec![0; BUFFER];
    while let Ok(len @ 1..) = source.read(&mut buffer).await {
        events.relay(event(cleaner.push(&buffer[..len]))).await;
    }
    if let Some(rest) = cleaner.finish() {
        events.relay(event(rest)).await;
    }
}

/// Passes a command's stdout on as cleaned text, and also exactly if the sink asks for that.
async fn show_stdout(mut source: Stream, secrets: &Redactor, events: &EventSink) -> Option<Error> {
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
        events.relay(Event::Stdout { text: cleaner.push(bytes) }).await;
        if events.has_exact_stdout() {
            events.relay_exact_stdout(exact.push(bytes)).await;
        }
    };
    if let Some(text) = cleaner.finish() {
        events.relay(Event::Stdout { text }).await;
    }
    if !events.has_exact_stdout() {
        if is_binary {
            events.warn(
                "stdout held binary data, which was shown and logged only as cleaned text; for its bytes, \
                 write it to a file in the sandbox, or redirect a single run that has no --json or --detach",
            );
        }
        return None;
    }
    events.relay_exact_stdout(exact.finish()).await;
    if !is_whole {
        return Some(truncated_stdout_error());
    }
    let name = exact.found.first()?;
    let change = format!("the secret {name} was replaced with [redacted] in stdout");
    if !is_binary {
        events.warn(change);
        return None;
    }
    let damage = Error::environment(format!("{change}, so that binary data is damaged"));
    Some(damage.hint("keep the secret out of what the command prints"))
}

/// Shows an agent's lines of JSON.
async fn show_events(
    mut source: Stream,
    secrets: &Redactor,
    events: &EventSink,
    reader: &mut OutputReader,
) {
    let mut lines = LineSplitter::new(MAX_EVENT);
    let mut buffer = vec![0; BUFFER];
    while let Ok(len @ 1..) = source.read(&mut buffer).await {
        for line in lines.push(&buffer[..len]) {
            for event in reader.read_line(&secrets.redact(&String::from_utf8_lossy(&line))) {
                events.relay(event).await;
            }
        }
    }
}
