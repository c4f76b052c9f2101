//! Gives a new sandbox its own repository, with the session's branch checked out.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use futures_util::future::try_join_all;

use super::tree::{self, Tree};
use super::{Feed, Run};
use crate::error::{Context, Error, Result};
use crate::git::private::{self, Head};
use crate::process::blocking;
use crate::sandbox::Channel;

impl Run {
    pub async fn seed(&self, channel: &Channel, feed: &Feed) -> Result<()> {
        let config = private::global_config(&self.manifest.identity);
        channel.write_file(&self.layout.home.join(".gitconfig"), config.as_bytes()).await?;
        for tree in &self.trees {
            if !tree.borrowed.is_empty() {
                self.write_git_dir(channel, tree, &tree.borrowed).await?;
                if check_out(channel, tree).await.is_ok() {
                    continue;
                }
                require_git(channel, tree).await?;
                feed.note(
                    "the sandbox cannot read the repository's objects, so it gets a copy of them",
                );
            }
            self.write_git_dir(channel, tree, &[]).await?;
            require_git(channel, tree).await?;
            self.send_pack(channel, tree).await?;
            check_out(channel, tree).await?;
        }
        Ok(())
    }

    async fn write_git_dir(
        &self,
        channel: &Channel,
        tree: &Tree,
        borrowed: &[PathBuf],
    ) -> Result<()> {
        let (branch, start) = (&self.manifest.report.branch, &tree.known[0]);
        let files = if tree.path.as_os_str().is_empty() {
            let own = (format!("refs/heads/{branch}"), start.clone());
            let refs: Vec<_> = [own].into_iter().chain(self.manifest.target.clone()).collect();
            tree.host.private_git_dir(Head::Branch(branch), &refs, borrowed)
        } else {
            let pointer = [b"gitdir: ", tree.git_dir.as_os_str().as_bytes(), b"\n"].concat();
            channel.write_file(&tree.work.join(".git"), &pointer[..]).await?;
            tree.host.private_git_dir(
                Head::Detached(start),
                &[("refs/pcc/start".to_owned(), start.clone())],
                borrowed,
            )
        };
        let writes = files.iter().map(|(path, bytes)| async {
            channel.write_file(&tree.git_dir.join(&**path), &bytes[..]).await
        });
        try_join_all(writes).await.map(drop)
    }

    async fn send_pack(&self, channel: &Channel, tree: &Tree) -> Result<()> {
        let path = self.dir.path().join("seed.pack");
        let (repo, commits, to) = (tree.host.clone(), tree.known.clone(), path.clone());
        let most = self.provider.as_remote().map(|_| self.manifest.options.remote.history);
        let edge = blocking(move || {
            let edge = most.map_or(Ok(Vec::new()), |most| repo.history_edge(&commits, most))?;
            repo.write_pack(&commits, &edge, &to).map(|()| edge)
        })
        .await?;
        if !edge.is_empty() {
            // The host's own history may be cut short too.
            let mut shallow =
                std::fs::read(tree.host.common_dir().join("shallow")).unwrap_or_default();
            shallow.extend(edge.iter().flat_map(|it| format!("{it}\n").into_bytes()));
            channel.write_file(&tree.git_dir.join("shallow"), &shallow[..]).await?;
        }
        let inside = tree.git_dir.join("objects/pack/pack-seed.pack");
        let sent = self.provider.upload(&self.dir.id, &path, &inside, "the repository").await;
        std::fs::remove_file(&path).on_path("remove", &path).and(sent)?;
        let mut index =
            tree.git(channel).command(&["-c", "core.bigFileThreshold=16m", "index-pack"]);
        index.argv.push(inside.into());
        let finished = channel.output(index, b"").await?;
        (finished.status == 0)
            .then_some(())
            .ok_or_else(|| tree::failure(&["index-pack"], finished.status, &finished.stderr))
    }
}

pub async fn check_out(channel: &Channel, tree: &Tree) -> Result<()> {
    let on_every_core = ["-c", "checkout.workers=0", "read-tree", "--reset", "-u", "HEAD"];
    tree.git(channel).run(&on_every_core).await.map(drop)
}

async fn require_git(channel: &Channel, tree: &Tree) -> Result<()> {
    tree.git(channel).succeeds(&["version"]).await?.then_some(()).ok_or_else(no_git)
}

pub fn no_git() -> Error {
    Error::environment("git does not run in the sandbox, and work leaves a sandbox through git")
        .hint("use an image that has git, such as the one from `git pcc sandbox image`")
}
