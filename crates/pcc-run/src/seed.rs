//! Gives a new sandbox its own repository, with the session's branch checked out.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use futures_util::future::try_join_all;
use pcc_core::config::{self, Source};
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::blocking;
use pcc_core::{Oid, lossy_path};
use pcc_git::Repo;
use pcc_git::private::{self, FILE_SYSTEM_SETTINGS, GitDirSpec, Head};
use pcc_sandbox::{Channel, Program};

use crate::tree::{self, Lending, Tree};
use crate::{EventSink, Run, history_cache};

/// In a sandbox's git directory: the refs that it began with, as `packed-refs` lists them.
pub const GIVEN_REFS: &str = "pcc-given-refs";
/// How many commits a remote sandbox may get beyond `remote.history`, to reach a merge base or a tag.
const REACH: usize = 1000;

type Refs = Vec<(String, Oid)>;
/// Settings of the section `core`, with their values.
type Settings = Vec<(&'static str, String)>;

/// Writes the git directory of one repository in a sandbox.
struct Seeder<'a> {
    run: &'a Run,
    channel: &'a Channel,
    tree: &'a Tree,
    file_system: &'a Settings,
}

impl Run {
    /// Creates the folders that a local sandbox reads its history from. They must exist before it does.
    pub fn create_history_folders(&self) -> Result<()> {
        for tree in &self.trees {
            if let Lending::History(folder) = &tree.lending {
                history_cache::create_object_folder(folder)?;
            }
        }
        Ok(())
    }

    pub async fn seed(&self, channel: &Channel, feed: &EventSink) -> Result<()> {
        let config = private::sandbox_global_config(&self.manifest.identity);
        let config_file = self.layout.home.join(".gitconfig");
        let (file_system, tags, ()) = tokio::try_join!(
            self.try_the_file_system(channel),
            try_join_all(self.trees.iter().map(|tree| self.lend(tree))),
            channel.write_file(&config_file, config.as_bytes()),
        )?;
        for (tree, tags) in self.trees.iter().zip(tags) {
            let seeder = Seeder { run: self, channel, tree, file_system: &file_system };
            if !tree.borrowed.is_empty() {
                seeder.write_git_dir(&tree.borrowed, tags).await?;
                if check_out(channel, tree).await.is_ok() {
                    continue;
                }
                feed.note(
                    "the sandbox cannot read the repository's objects, so it gets a copy of them",
                );
            }
            seeder.send_history().await?;
            check_out(channel, tree).await?;
        }
        Ok(())
    }

    /// Has the sandbox's own git find out what its file system can do. The host's may differ: on a Mac, names that
    /// differ only in case are one file.
    async fn try_the_file_system(&self, channel: &Channel) -> Result<Settings> {
        let probe = self.layout.git_dir.join("pcc-probe");
        let args = ["git", "init", "--quiet", "--bare", "--template="].map(Path::new);
        let init = Program::of(args.into_iter().chain([&*probe]));
        let finished =
            channel.output(Program { cwd: self.layout.home.clone(), ..init }, b"").await?;
        if finished.status != 0 {
            let runs = channel.output(Program::of(["git", "version"]), b"").await?.status == 0;
            let failure = || tree::failure(&["init"], finished.status, &finished.stderr);
            return Err(if runs { failure() } else { no_git() });
        }
        let mut config = Vec::new();
        channel.read_file(&probe.join("config"), &mut config, 1 << 16).await?;
        let setting = |line: &str| {
            let (key, value) = line.trim().split_once(" = ")?;
            Some((FILE_SYSTEM_SETTINGS.into_iter().find(|known| *known == key)?, value.to_owned()))
        };
        Ok(String::from_utf8_lossy(&config).lines().filter_map(setting).collect())
    }

    /// Gets ready the objects that a local sandbox reads on the host, and returns the tags among them.
    async fn lend(&self, tree: &Tree) -> Result<Refs> {
        let repo = tree.host.clone();
        match &tree.lending {
            Lending::Nothing => Ok(Vec::new()),
            Lending::AllObjects(_) => blocking(move || repo.refs("refs/tags")).await,
            Lending::History(folder) => {
                let state = self.project.state.clone();
                let folder = folder.clone();
                let path = tree.path.clone();
                let tips = tree.known.clone();
                blocking(move || history_cache::lend(&state, &repo, &path, &tips, &folder)).await
            }
        }
    }
}

impl Seeder<'_> {
    async fn write_git_dir(&self, borrowed: &[PathBuf], tags: Refs) -> Result<()> {
        let Self { run, channel, tree, .. } = *self;
        let start = &tree.known[0];
        let branch = &run.manifest.report.branch;
        let mut given = tags;
        let (head, own_ref) = if tree.is_submodule() {
            let pointer = [b"gitdir: ", tree.git_dir.as_os_str().as_bytes(), b"\n"].concat();
            channel.write_file(&tree.work.join(".git"), &pointer[..]).await?;
            (Head::Detached(start), "refs/pcc/start".to_owned())
        } else {
            given.extend(run.manifest.target.iter().chain(&run.manifest.upstream).cloned());
            (Head::Branch(branch), format!("refs/heads/{branch}"))
        };
        let mut settings = self.file_system.clone();
        // Claude Code makes worktrees of its own only where a git directory names the folder that it belongs to.
        settings.push(("worktree", lossy_path(tree.work.components().as_path())));
        let later = run.trees[tree.number + 1..].iter();
        let submodules =
            later.filter_map(|inner| inner.path.strip_prefix(&tree.path).ok()).collect();
        let refs = [(own_ref, start.clone())];
        let mut files = tree.host.private_git_dir_files(GitDirSpec {
            head,
            refs: &refs,
            alternates: borrowed,
            settings,
            submodules,
        });
        let listed = pcc_git::lines(given.iter().map(|(name, id)| format!("{id} {name}")));
        files.extend(["packed-refs", GIVEN_REFS].map(|name| (name.into(), listed.clone().into())));
        let writes = files.iter().map(|(path, bytes)| async {
            channel.write_file(&tree.git_dir.join(&**path), &bytes[..]).await
        });
        try_join_all(writes).await.map(drop)
    }

    /// Writes the git directory of a sandbox that reads nothing on the host, and sends it a pack.
    async fn send_history(&self) -> Result<()> {
        let Self { run, channel, tree, .. } = *self;
        let path = run.dir.path().join("seed.pack");
        let depth = match run.provider.as_remote() {
            Some(_) => run.manifest.options.remote.history,
            None => i32::MAX.unsigned_abs(),
        };
        // A depth that the user has chosen is a limit.
        let is_chosen = run.project.settings.lookup(config::REMOTE_HISTORY).0 != Source::Default;
        let reach = if is_chosen { 0 } else { REACH };
        let repo = tree.host.clone();
        let tips = tree.known.clone();
        let pack = path.clone();
        let (tags, edge) =
            blocking(move || pack_history(&repo, &tips, depth, reach, &pack)).await?;

        self.write_git_dir(&[], tags).await?;
        if !edge.is_empty() {
            // The host's own history may be cut short too.
            let shallow = [tree.host.shallow_list(), pcc_git::lines(&edge).into()].concat();
            channel.write_file(&tree.git_dir.join("shallow"), &shallow[..]).await?;
        }
        let inside = tree.git_dir.join("objects/pack/pack-seed.pack");
        let sent = run.provider.upload(&run.dir.id, &path, &inside, "the repository").await;
        std::fs::remove_file(&path).on_path("remove", &path).and(sent)?;
        let args = ["-c", "core.bigFileThreshold=16m", "index-pack"];
        let git = tree.git(channel);
        let mut index = git.command(&args);
        index.argv.push(inside.into());
        git.finish(&args, index, b"").await.map(drop)
    }
}

/// Writes a pack of recent history. Returns the tags in it, and the commits at which it is cut off.
fn pack_history(
    repo: &Repo,
    tips: &[Oid],
    depth: u32,
    reach: usize,
    to: &Path,
) -> Result<(Refs, Vec<Oid>)> {
    let excerpt = repo.choose_shallow_history(tips, depth, reach)?;
    let tags = repo.tags()?.into_iter().filter(|tag| excerpt.commits.contains(&tag.target));
    let tags: Vec<_> = tags.map(|tag| (tag.name, tag.id)).collect();
    // A commit at the edge hides its parents from the walk, even those that are to be sent.
    let wanted = excerpt.commits.iter().chain(tags.iter().map(|(_, id)| id)).cloned();
    repo.write_pack(&Vec::from_iter(wanted), &excerpt.boundary, to)?;
    Ok((tags, excerpt.boundary))
}

pub async fn check_out(channel: &Channel, tree: &Tree) -> Result<()> {
    let on_every_core = ["-c", "checkout.workers=0", "read-tree", "--reset", "-u", "HEAD"];
    tree.git(channel).run(&on_every_core).await.map(drop)
}

pub fn no_git() -> Error {
    Error::environment("git does not run in the sandbox, and work leaves a sandbox through git")
        .hint("use an image that has git, such as the one from `git pcc sandbox image`")
}
