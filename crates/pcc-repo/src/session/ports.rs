//! Gives each session a block of ports that no other session of this user has, in any repository.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_store::UserDir;

const BLOCK: u16 = 10;
/// Above the usual development servers, and below the ports that Linux gives to outgoing connections.
const RANGE: std::ops::Range<u16> = 20_000..32_760;

/// The first port of each block, by the git directory of its worktree.
pub fn by_holder() -> HashMap<PathBuf, u16> {
    let blocks = UserDir::find().map(|user| user.ports()).unwrap_or_default();
    blocks.into_iter().map(|(first, holder)| (holder, first)).collect()
}

/// A worktree keeps its block for as long as it exists.
pub fn allot(git_dir: &Path) -> Result<u16> {
    let user = UserDir::find()?;
    let turn = user.lock()?;
    let blocks: HashMap<u16, PathBuf> = user.ports().into_iter().collect();
    if let Some((first, _)) = blocks.iter().find(|(_, holder)| *holder == git_dir) {
        return Ok(*first);
    }
    let is_unused = |port| {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        !bound.is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
    };
    // A repository that has been moved still runs its servers, which the second test finds.
    let is_free = |first: &u16| {
        blocks.get(first).is_none_or(|holder| !holder.exists())
            && (*first..first + BLOCK).all(is_unused)
    };
    let first = RANGE.step_by(BLOCK.into()).find(is_free).ok_or_else(|| {
        Error::environment("every block of ports is taken")
            .hint("remove old sessions with `git pcc cleanup`")
    })?;
    user.give_ports(first, git_dir, &turn).map(|()| first)
}
