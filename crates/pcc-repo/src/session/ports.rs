//! Gives each session a block of ports that no other session of this user has, in any repository.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_store::UserDir;

const BLOCK_SIZE: u16 = 10;
/// The ports that are given out. They lie above those of the usual development servers, and below those that Linux
/// gives to outgoing connections.
const PORT_RANGE: std::ops::Range<u16> = 20_000..32_760;

/// Returns the first port of each block, by the git directory of the worktree that holds it.
pub fn by_holder() -> HashMap<PathBuf, u16> {
    let blocks = UserDir::find().map(|user| user.port_blocks()).unwrap_or_default();
    blocks.into_iter().map(|(first, holder)| (holder, first)).collect()
}

/// Returns the first port of a worktree's block, and gives it a block if it has none. A worktree keeps its block
/// for as long as it exists.
pub fn allocate(git_dir: &Path) -> Result<u16> {
    let user = UserDir::find()?;
    let lock = user.lock()?;
    let blocks: HashMap<u16, PathBuf> = user.port_blocks().into_iter().collect();
    if let Some((first, _)) = blocks.iter().find(|(_, holder)| *holder == git_dir) {
        return Ok(*first);
    }
    let is_unused = |port| {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        !bound.is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
    };
    // A holder that seems gone may only have been moved, and still run its servers. So each port is tried too.
    let is_free = |first: &u16| {
        blocks.get(first).is_none_or(|holder| !holder.exists())
            && (*first..first + BLOCK_SIZE).all(is_unused)
    };
    let first = PORT_RANGE.step_by(BLOCK_SIZE.into()).find(is_free).ok_or_else(|| {
        Error::environment("every block of ports is taken")
            .hint("remove old sessions with `git pcc cleanup`")
    })?;
    user.assign_port_block(first, git_dir, &lock)?;
    Ok(first)
}
