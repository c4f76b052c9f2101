//! Accepts a likely resolution if the check passes on it, and fails with either side's version alone.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::Unmerged;
use pcc_repo::project::Project;

use super::trials::Trials;
use super::{Context, Settled};

pub fn has_proposal(_project: &Project, _files: &[Unmerged]) -> bool {
    false
}

pub async fn resolve(
    _context: &Context<'_>,
    _trials: &mut Trials<'_, '_>,
    _tree: &Oid,
    _files: &[Unmerged],
) -> Result<Settled> {
    Err(Error::environment("there is no likely resolution"))
}
