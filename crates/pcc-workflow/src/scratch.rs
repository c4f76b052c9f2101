//! A new repository to try things in.

use std::fs;
use std::path::Path;

use pcc_core::config::Settings;
use pcc_core::error::{Context, Result};
use pcc_git::{Config, Repo};
use pcc_repo::project::Project;
use pcc_store::{StateDir, usage};

/// Its first commit holds these files. The user's settings do not apply to it.
pub fn repository(dir: &Path, files: &[(&str, &str)]) -> Result<Project> {
    fs::create_dir_all(dir).on_path("create", dir)?;
    files
        .iter()
        .try_for_each(|(name, text)| fs::write(dir.join(name), text))
        .on_path("write to", dir)?;
    let repo = Repo::create(dir)?;
    let own = [
        ("user.name", "git-pcc"),
        ("user.email", "git-pcc@localhost"),
        ("commit.gpgSign", "false"),
        ("core.hooksPath", "/dev/null"),
    ];
    own.iter()
        .try_for_each(|(key, value)| Config::write(Some(&repo), key, &[(*value).to_owned()]))?;
    let repo = repo.with_reloaded_config()?;
    StateDir::of(repo.common_dir()).stamp(usage::UNCOUNTED, jiff::Timestamp::now());
    Ok(Project {
        dir: dir.to_owned(),
        state: StateDir::of(repo.common_dir()),
        settings: Settings::default(),
        repo,
        agent: None,
    })
}
