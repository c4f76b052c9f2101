//! Starts the async runtime for a command that drives sandboxes.

use pcc_core::error::Result;
use pcc_core::process;

/// Runs a command's async work to its end. Many sandboxes at once need more open files than the usual limit allows.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    process::raise_open_file_limit();
    process::block_on(work)
}
