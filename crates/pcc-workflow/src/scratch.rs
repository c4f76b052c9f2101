//! Creates a throwaway repository, such as those of `git pcc demo`.

use std::fs;
use std::path::Path;

use pcc_core::config::Settings;
use pcc_core::error::{Context, Result};
use pcc_git::{Config, Repo};
use pcc_repo::project::Project;
use pcc_store::{StateDir, usage};

/// Creates a repository whose first commit holds these files, given as names and texts. It has the given git
/// settings in place of the user's, and `stats` does not count it.
pub fn create_repository(
    dir: &Path,
    files: &[(&str, &str)],
    settings: &[(&str, &str)],
) -> Result<Project> {
    fs::create_dir_all(dir).on_path("create", dir)?;
    for (name, text) in files {
        fs::write(dir.join(name), text).on_path("write to", dir)?;
    }

    let repo = Repo::create(dir)?;
    for (key, value) in [
        ("user.name", "git-pcc"),
        ("user.email", "git-pcc@localhost"),
        ("commit.gpgSign", "false"),
        ("core.hooksPath", "/dev/null"),
    ] {
        Config::write(Some(&repo), key, &[value.to_owned()])?;
    }
    let repo = repo.with_reloaded_config()?;

    let settings = Settings::new(settings.iter().copied());
    let state = StateDir::of(repo.common_dir());
    state.save_timestamp(usage::UNCOUNTED_MARKER, state.clock().now());
    Ok(Project { dir: dir.to_owned(), state, settings, repo, agent: None })
}
