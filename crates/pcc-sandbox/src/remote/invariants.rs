//! Properties that must hold of the resumable stream and of the vendors' event streams, whatever bytes arrive.
//! The fuzzer calls these functions, which panic if a property is broken.

use pcc_core::error::Result;
use tokio::io::{AsyncReadExt, duplex};

use super::event_streams::{relay_daytona_output, relay_e2b_output};
use super::message_exec::{self, Outputs};
use super::resumable_stream::ResumableStream;
use crate::exec::Exec;
use crate::invariants::{Source, complete_frames, read_in_any_pieces};
use crate::wire::Kind;

/// Checks that the channel gets exactly the data that came before the first frame that ends the connection.
pub fn resumable_stream(input: &[u8]) {
    let (is_closed, delivered) = read_in_any_pieces(input, async |mut source| {
        // The buffer is so small that the channel takes a frame in several steps.
        let (mut channel, mut reader) = duplex(5);
        let mut delivered = Vec::new();
        let receive =
            async move { ResumableStream::new().receive(&mut source, &mut channel).await.is_ok() };
        let (is_closed, _) = tokio::join!(receive, reader.read_to_end(&mut delivered));
        (is_closed, delivered)
    });

    let mut sent = Vec::<u8>::new();
    let mut should_be_closed = false;
    for (header, payload) in complete_frames(input) {
        match header.kind {
            Kind::Data => sent.extend(payload),
            // The host has sent nothing, so zero is the only count that can be confirmed.
            Kind::Credit if payload == [0; 8] => {}
            kind => {
                should_be_closed = kind == Kind::Close;
                break;
            }
        }
    }
    assert_eq!(is_closed, should_be_closed);
    assert_eq!(delivered, sent);
}

pub fn e2b(input: &[u8]) {
    check_event_stream(input, |mut source, outputs| async move {
        relay_e2b_output(&mut source, outputs).await
    });
}

pub fn daytona(input: &[u8]) {
    check_event_stream(input, relay_daytona_output);
}

#[derive(Debug, PartialEq)]
struct CommandResult {
    status: Result<i32, String>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

fn check_event_stream<F>(input: &[u8], relay: impl Fn(Source, Outputs) -> F)
where
    F: Future<Output = Result<i32>> + Send + 'static,
{
    let run = |input| {
        read_in_any_pieces(input, async |source| {
            collect(message_exec::spawn(|_, outputs| relay(source, outputs))).await
        })
    };
    let complete = run(input);
    assert!(complete.stdout.len() + complete.stderr.len() <= input.len());

    // A stream that is cut may lose output, but then it must not be taken for complete.
    // It may only have lost the end of the closing event, in which the whole stream can still be malformed.
    let cut_short = run(&input[..input.len() / 2]);
    if cut_short.status.is_ok() {
        assert_eq!((cut_short.stdout, cut_short.stderr), (complete.stdout, complete.stderr));
        assert!(complete.status.is_err() || complete.status == cut_short.status);
    }
}

async fn collect(mut exec: Exec) -> CommandResult {
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let (status, ..) = tokio::join!(
        exec.status,
        exec.stdout.read_to_end(&mut stdout),
        exec.stderr.read_to_end(&mut stderr)
    );
    let status = status.map_err(|error| error.message);
    // A panic in the relay's task arrives as this error.
    assert!(!status.as_ref().is_err_and(|message| message.starts_with("an internal task failed")));
    CommandResult { status, stdout, stderr }
}
