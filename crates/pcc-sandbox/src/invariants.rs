//! Properties that must hold of the channel's frames, whatever a guest sends. The fuzzer calls these functions,
//! which panic if a property is broken.

use std::io;

use pcc_core::error::OrLog;
use pcc_core::invariants::split_into_chunks;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;

use crate::stream::Mux;
use crate::wire::{self, Entry, Fields, Header, Request};

pub type Source = Box<dyn AsyncRead + Send + Unpin>;

/// Returns what `read` makes of the input, and checks that this does not depend on the pieces in which the input
/// arrives.
pub fn read_in_any_pieces<T: PartialEq + std::fmt::Debug>(
    input: &[u8],
    read: impl AsyncFn(Source) -> T,
) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let owned: Vec<_> = split_into_chunks(input)
        .map(|piece| io::Result::Ok(bytes::Bytes::copy_from_slice(piece)))
        .collect();
    let in_pieces = StreamReader::new(futures_util::stream::iter(owned));
    let unsplit = runtime.block_on(read(Box::new(io::Cursor::new(input.to_vec()))));
    assert_eq!(runtime.block_on(read(Box::new(in_pieces))), unsplit);
    unsplit
}

/// Splits the input into frames, up to the first that is malformed or cut short.
pub fn complete_frames(mut input: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let (start, rest) = input.split_first_chunk()?;
        let header = Header::decode(*start)?;
        let (payload, rest) = rest.split_at_checked(header.len)?;
        assert!(input.starts_with(&wire::frame(header.kind, header.stream, payload)));
        input = rest;
        Some((header, payload))
    })
}

/// Checks that a stream gets exactly its own data within the limits, and that decoding agrees with encoding.
pub fn frames(input: &[u8]) {
    let (reason, output, ..) = read_in_any_pieces(input, async |source| {
        let mux = Mux::new(tokio::io::sink());
        let (sender, connections) = mpsc::unbounded_channel();
        let mut stream = mux.open_pair().0;
        let mut output = Vec::new();
        let reason = mux.receive(source, sender).await;
        mux.shut(reason);
        stream.read_to_end(&mut output).await.or_trace("the stream has no proper end");
        let done = stream.done().await.ok().map(|done| (done.status, done.problem));
        assert!(output.len() <= wire::WINDOW && connections.len() <= 2 * wire::MAX_CONNECTIONS);
        (reason, output, done, connections.len())
    });

    let mut sent = Vec::<u8>::new();
    for (header, payload) in complete_frames(input) {
        if header.kind == wire::Kind::Data && header.stream == 1 {
            sent.extend(payload);
        }
    }
    assert!(sent == output || reason != crate::stream::ENDED && sent.starts_with(&output));

    if let Some(request) = Request::decode(input) {
        assert_eq!(Request::decode(&request.encode()), Some(request));
    }
    let mut rest = Fields(input);
    let mut again = Vec::new();
    while let Some(entry) = Entry::decode(&mut rest) {
        entry.encode(&mut again);
    }
    assert!(input.starts_with(&again));
}
