//! Carries the objects of Git LFS into a sandbox and out of it. The sandbox never reaches an LFS server, and the host
//! takes an object only if it has the hash that names it.

use std::collections::BTreeSet;

use pcc_core::error::{Context, Result};
use pcc_core::lossy_path;
use pcc_core::process::blocking;
use pcc_git::LfsId;
use pcc_git::private::quote_config_value;
use pcc_sandbox::Channel;

use super::{Run, SandboxRepo, max_import_bytes};

impl Run {
    /// Returns the lines of a git config file that make the guest the filter of Git LFS.
    pub fn lfs_config(&self, sandbox_repo: &SandboxRepo) -> String {
        let guest = lossy_path(&self.layout.guest);
        let store = lossy_path(&sandbox_repo.git_dir.join("lfs"));
        let command = shlex::try_join([guest.as_str(), "lfs-filter", &store]).unwrap_or_default();
        format!("[filter \"lfs\"]\nprocess = {}\nrequired = true\n", quote_config_value(&command))
    }

    /// Copies the objects of the commits that the sandbox was given, and no others.
    pub async fn supply_lfs_objects(
        &self,
        channel: &Channel,
        sandbox_repo: &SandboxRepo,
    ) -> Result<()> {
        let repo = sandbox_repo.host.clone();
        let commits = BTreeSet::from_iter(sandbox_repo.given_commits.clone());
        let ids = blocking(move || {
            let mut ids = BTreeSet::new();
            for commit in commits {
                ids.extend(repo.lfs_files(&commit)?.into_iter().map(|(_, id)| id));
            }
            Ok(ids)
        })
        .await?;

        for id in ids {
            let Some(path) = sandbox_repo.host.lfs_object(&id) else { continue };
            let file = tokio::fs::File::open(&path).await.on_path("read", &path)?;
            let inside = sandbox_repo.git_dir.join("lfs").join(id.path_in_store());
            channel.write_file(&inside, tokio::io::BufReader::with_capacity(1 << 18, file)).await?;
        }
        Ok(())
    }

    /// Copies the objects that the host lacks into its store. One with a wrong hash is left out, and a commit that
    /// points to it is then kept off the session's branch.
    pub async fn import_lfs_objects(
        &self,
        channel: &Channel,
        sandbox_repo: &SandboxRepo,
    ) -> Result<()> {
        let store = sandbox_repo.git_dir.join("lfs");
        let max_bytes = max_import_bytes(&self.project)?;
        let mut bytes_left = max_bytes;
        for entry in channel.walk(&store.join("objects"), 3).await? {
            let id = entry.path.file_name().and_then(|name| LfsId::parse(name.to_str()?));
            let Some(id) =
                id.filter(|id| entry.is_file() && sandbox_repo.host.lfs_object(id).is_none())
            else {
                continue;
            };
            bytes_left = (bytes_left.checked_sub(entry.size))
                .ok_or_else(|| pcc_git::import_limit_error(max_bytes))?;

            let repo = sandbox_repo.host.clone();
            let file = repo.new_lfs_file()?;
            let mut writer =
                tokio::fs::File::from_std(file.reopen().on_path("write", file.path())?);
            channel.read_file(&store.join(id.path_in_store()), &mut writer, entry.size).await?;
            blocking(move || repo.add_lfs_object(&id, file)).await?;
        }
        Ok(())
    }
}
