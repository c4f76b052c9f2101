//! What must hold of the channel's frames, whatever a guest sends.

use std::io;

use pcc_core::invariants::pieces;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;

use crate::stream::Mux;
use crate::wire::{self, Entry, Fields, Header, Request};

pub type Source = Box<dyn AsyncRead + Send + Unpin>;

/// What `read` makes of the input, which must not depend on the pieces in which that arrives.
pub fn however_split<T: PartialEq + std::fmt::Debug>(
    input: &[u8],
    read: impl AsyncFn(Source) -> T,
) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let owned = pieces(input).map(|it| io::Result::Ok(bytes::Bytes::copy_from_slice(it)));
    let in_pieces = StreamReader::new(futures_util::stream::iter(Vec::from_iter(owned)));
    let whole = runtime.block_on(read(Box::new(io::Cursor::new(input.to_vec()))));
    assert_eq!(runtime.block_on(read(Box::new(in_pieces))), whole);
    whole
}

/// Up to the first that is malformed or cut short.
pub fn whole_frames(mut input: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let (start, rest) = input.split_first_chunk()?;
        let header = Header::decode(*start)?;
        let (payload, rest) = rest.split_at_checked(header.len)?;
        assert!(input.starts_with(&wire::frame(header.kind, header.stream, payload)));
        input = rest;
        Some((header, payload))
    })
}

pub fn frames(input: &[u8]) {
    let (reason, output, ..) = however_split(input, async |source| {
        let mux = Mux::new(tokio::io::sink());
        let (sender, connections) = mpsc::unbounded_channel();
        let mut stream = mux.open_pair().0;
        let mut output = Vec::new();
        let reason = mux.receive(source, sender).await;
        mux.shut(reason);
        let _ = stream.read_to_end(&mut output).await;
        let done = stream.done().await.ok().map(|it| (it.status, it.problem));
        assert!(output.len() <= wire::WINDOW && connections.len() <= 2 * wire::MAX_CONNECTIONS);
        (reason, output, done, connections.len())
    });
    let own = whole_frames(input).filter(|(it, _)| it.kind == wire::Kind::Data && it.stream == 1);
    let sent: Vec<_> = own.flat_map(|(_, payload)| payload).copied().collect();
    assert!(sent == output || reason != crate::stream::ENDED && sent.starts_with(&output));

    if let Some(request) = Request::decode(input) {
        assert_eq!(Request::decode(&request.encode()), Some(request));
    }
    let mut rest = Fields(input);
    let mut again = Vec::new();
    std::iter::from_fn(|| Entry::decode(&mut rest)).for_each(|entry| entry.encode(&mut again));
    assert!(input.starts_with(&again));
}
