//! Finds the folders in which git-pcc keeps the files of one user.

use std::path::PathBuf;

use crate::error::{Error, Result};

fn project_dirs() -> Result<directories::ProjectDirs> {
    directories::ProjectDirs::from("", "", "git-pcc").ok_or_else(Error::no_home)
}

/// Returns the folder for what the user writes: templates and prices.
pub fn config_dir() -> Result<PathBuf> {
    Ok(project_dirs()?.config_dir().to_owned())
}

/// Returns the folder for what git-pcc records about all of the user's repositories.
pub fn state_dir() -> Result<PathBuf> {
    let dirs = project_dirs()?;
    Ok(dirs.state_dir().unwrap_or(dirs.data_local_dir()).to_owned())
}
