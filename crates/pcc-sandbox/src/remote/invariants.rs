//! What must hold of the tether and of the vendors' streams, whatever comes over them.

use pcc_core::error::Result;
use tokio::io::{AsyncReadExt, duplex};

use super::pipes::{self, Outputs};
use super::streams::{show_daytona, show_e2b};
use super::tether::Tether;
use crate::Exec;
use crate::invariants::{Source, however_split, whole_frames};
use crate::wire::Kind;

pub fn tether(input: &[u8]) {
    let (is_closed, passed) = however_split(input, async |mut source| {
        // So small that the channel takes a frame in several steps.
        let (mut channel, mut reader) = duplex(5);
        let mut passed = Vec::new();
        let receive = async move { Tether::new().receive(&mut source, &mut channel).await.is_ok() };
        (tokio::join!(receive, reader.read_to_end(&mut passed)).0, passed)
    });
    let mut sent = Vec::<u8>::new();
    // Nothing has been sent, so nothing can be confirmed.
    let last = whole_frames(input).find(|(header, payload)| match header.kind {
        Kind::Data => {
            sent.extend(*payload);
            false
        }
        kind => kind != Kind::Credit || *payload != [0; 8],
    });
    assert_eq!((is_closed, passed), (last.is_some_and(|it| it.0.kind == Kind::Close), sent));
}

pub fn e2b(input: &[u8]) {
    command(input, |mut source, outputs| async move { show_e2b(&mut source, outputs).await });
}

pub fn daytona(input: &[u8]) {
    command(input, show_daytona);
}

fn command<F>(input: &[u8], show: impl Fn(Source, Outputs) -> F)
where
    F: Future<Output = Result<i32>> + Send + 'static,
{
    let run = |input| {
        however_split(input, async |source| {
            let Exec { mut stdout, mut stderr, status, .. } = pipes::exec(|_, to| show(source, to));
            let mut output = Vec::new();
            let mut errors = Vec::new();
            let (status, ..) = tokio::join!(
                status,
                stdout.read_to_end(&mut output),
                stderr.read_to_end(&mut errors)
            );
            let status = status.map_err(|error| error.message);
            // That is how a panic in the reader's task arrives.
            assert!(!status.as_ref().is_err_and(|it| it.starts_with("an internal task failed")));
            (status, [output, errors])
        })
    };
    let (status, whole) = run(input);
    let (early, start) = run(&input[..input.len() / 2]);
    assert!(whole[0].len() + whole[1].len() <= input.len());
    // A stream that is cut may lose output, but then must not pass for complete.
    assert!(early.is_err() || (&early, &start) == (&status, &whole));
}
