//! Gives a new sandbox its own repository, with the session's branch checked out.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use futures_util::future::try_join_all;
use pcc_core::config::{self, SettingSource};
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::blocking;
use pcc_core::{Oid, lossy_path};
use pcc_git::Repo;
use pcc_git::private::{self, FILE_SYSTEM_SETTINGS, GitDirSpec, Head};
use pcc_sandbox::{Channel, Program};

use super::history_cache;
use crate::events::EventSink;
use crate::run::{Run, SandboxRepo, SharedObjects, git_failure};

/// The file in a sandbox's git directory that has the refs it began with, as `packed-refs` lists them.
pub const GIVEN_REFS: &str = "pcc-given-refs";
/// How many commits a remote sandbox may get beyond `remote.history`, to reach a merge base or a tag.
const MAX_EXTRA_COMMITS: usize = 1000;
/// The depth that git takes to mean all history.
const FULL_DEPTH: u32 = i32::MAX.unsigned_abs();

type Refs = Vec<(String, Oid)>;
/// Settings of the section `core`, with their values.
type Settings = Vec<(&'static str, String)>;

/// Writes the git directory of one repository in a sandbox.
struct Seeder<'a> {
    run: &'a Run,
    channel: &'a Channel,
    sandbox_repo: &'a SandboxRepo,
    file_system: &'a Settings,
}

impl Run {
    /// Creates the folders that a local sandbox reads its history from. They must exist before it does.
    pub fn create_history_folders(&self) -> Result<()> {
        for sandbox_repo in &self.repos {
            if let SharedObjects::History(folder) = &sandbox_repo.shared_objects {
                history_cache::create_object_folder(folder)?;
            }
        }
        Ok(())
    }

    /// Writes a git directory for the repository and each submodule, and checks their files out.
    pub async fn seed(&self, channel: &Channel, events: &EventSink) -> Result<()> {
        let config = private::sandbox_global_config(&self.manifest.identity);
        let config_file = self.layout.home.join(".gitconfig");
        let (file_system, tags, ()) = tokio::try_join!(
            self.probe_file_system(channel),
            try_join_all(self.repos.iter().map(|sandbox_repo| self.share_objects(sandbox_repo))),
            channel.write_file(&config_file, config.as_bytes()),
        )?;
        for (sandbox_repo, tags) in self.repos.iter().zip(tags) {
            let seeder = Seeder { run: self, channel, sandbox_repo, file_system: &file_system };
            if self.manifest.uses_lfs {
                self.supply_lfs_objects(channel, sandbox_repo).await?;
            }
            if !sandbox_repo.borrowed.is_empty() {
                seeder.write_git_dir(&sandbox_repo.borrowed, tags).await?;
                if check_out(channel, sandbox_repo).await.is_ok() {
                    continue;
                }
                events.note(
                    "the sandbox cannot read the repository's objects, so it gets a copy of them",
                );
            }
            seeder.send_history().await?;
            check_out(channel, sandbox_repo).await?;
        }
        Ok(())
    }

    /// Has the sandbox's own git find out what its file system can do. The host's may differ: on a Mac, names that
    /// differ only in case are one file.
    async fn probe_file_system(&self, channel: &Channel) -> Result<Settings> {
        let probe = self.layout.git_dir.join("pcc-probe");
        let args = ["git", "init", "--quiet", "--bare", "--template="].map(Path::new);
        let init = Program::of(args.into_iter().chain([&*probe]));
        let finished =
            channel.output(Program { cwd: self.layout.home.clone(), ..init }, b"").await?;
        if finished.status != 0 {
            let git_runs = channel.output(Program::of(["git", "version"]), b"").await?.status == 0;
            let failure = || git_failure(&["init"], finished.status, &finished.stderr);
            return Err(if git_runs { failure() } else { git_missing_error() });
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
    async fn share_objects(&self, sandbox_repo: &SandboxRepo) -> Result<Refs> {
        let repo = sandbox_repo.host.clone();
        match &sandbox_repo.shared_objects {
            SharedObjects::Nothing => Ok(Vec::new()),
            SharedObjects::AllObjects(_) => blocking(move || repo.refs("refs/tags")).await,
            SharedObjects::History(folder) => {
                let state = self.project.state.clone();
                let folder = folder.clone();
                let path = sandbox_repo.path.clone();
                let tips = sandbox_repo.given_commits.clone();
                blocking(move || history_cache::link_history(&state, &repo, &path, &tips, &folder))
                    .await
            }
        }
    }
}

impl Seeder<'_> {
    /// Writes the git directory, which reads its objects from the `borrowed` folders.
    async fn write_git_dir(&self, borrowed: &[PathBuf], tags: Refs) -> Result<()> {
        let Self { run, channel, sandbox_repo, .. } = *self;
        let start = sandbox_repo.start_commit();
        let branch = &run.manifest.report.branch;
        let mut given = tags;
        let (head, own_ref) = if sandbox_repo.is_submodule() {
            let pointer =
                [b"gitdir: ", sandbox_repo.git_dir.as_os_str().as_bytes(), b"\n"].concat();
            channel.write_file(&sandbox_repo.work.join(".git"), &pointer[..]).await?;
            (Head::Detached(start), "refs/pcc/start".to_owned())
        } else {
            let targets = run.manifest.target.iter().chain(&run.manifest.upstream);
            given.extend(targets.map(|(name, tip)| (name.to_string(), tip.clone())));
            (Head::Branch(branch), branch.to_ref().to_string())
        };
        let mut settings = self.file_system.clone();
        // Claude Code makes worktrees of its own only where a git directory names the folder that it belongs to.
        settings.push(("worktree", lossy_path(sandbox_repo.work.components().as_path())));
        let later = run.repos[sandbox_repo.number + 1..].iter();
        let submodules =
            later.filter_map(|inner| inner.path.strip_prefix(&sandbox_repo.path).ok()).collect();
        let refs = [(own_ref, start.clone())];
        let mut files = sandbox_repo.host.private_git_dir_files(GitDirSpec {
            head,
            refs: &refs,
            alternates: borrowed,
            settings,
            submodules,
        });
        if run.manifest.uses_lfs
            && let Some((_, config)) = files.iter_mut().find(|(path, _)| path == "config")
        {
            config.extend(run.lfs_config(sandbox_repo).bytes());
        }
        let listed = pcc_git::lines(given.iter().map(|(name, id)| format!("{id} {name}")));
        files.extend(["packed-refs", GIVEN_REFS].map(|name| (name.into(), listed.clone().into())));
        let writes = files.iter().map(|(path, bytes)| async {
            channel.write_file(&sandbox_repo.git_dir.join(&**path), &bytes[..]).await
        });
        try_join_all(writes).await?;
        Ok(())
    }

    /// Writes the git directory of a sandbox that reads nothing on the host, and sends it a pack.
    async fn send_history(&self) -> Result<()> {
        let Self { run, channel, sandbox_repo, .. } = *self;
        let path = run.folder.path().join("seed.pack");
        let is_local = run.provider.capabilities().shares_host_files;
        let depth = if is_local { FULL_DEPTH } else { run.manifest.options.remote.history };
        // A depth that the user has chosen is a limit.
        let is_chosen =
            run.project.settings.lookup(config::REMOTE_HISTORY).0 != SettingSource::Default;
        let extra_commits = if is_chosen { 0 } else { MAX_EXTRA_COMMITS };
        let repo = sandbox_repo.host.clone();
        let tips = sandbox_repo.given_commits.clone();
        let pack = path.clone();
        let (tags, boundary) =
            blocking(move || pack_history(&repo, &tips, depth, extra_commits, &pack)).await?;

        self.write_git_dir(&[], tags).await?;
        if !boundary.is_empty() {
            // The host's own history may be cut short too.
            let shallow =
                [sandbox_repo.host.shallow_list(), pcc_git::lines(&boundary).into()].concat();
            channel.write_file(&sandbox_repo.git_dir.join("shallow"), &shallow[..]).await?;
        }
        let inside = sandbox_repo.git_dir.join("objects/pack/pack-seed.pack");
        let sent = run.provider.upload(run.id(), &path, &inside, "the repository").await;
        std::fs::remove_file(&path).on_path("remove", &path).and(sent)?;
        let args = ["-c", "core.bigFileThreshold=16m", "index-pack"];
        let git = sandbox_repo.git(channel);
        let mut index = git.command(&args);
        index.argv.push(inside.into());
        git.run_command(&args, index, b"").await?;
        Ok(())
    }
}

/// Writes a pack of recent history. Returns the tags in it, and the commits at which it is cut off.
fn pack_history(
    repo: &Repo,
    tips: &[Oid],
    depth: u32,
    extra_commits: usize,
    to: &Path,
) -> Result<(Refs, Vec<Oid>)> {
    let excerpt = repo.choose_shallow_history(tips, depth, extra_commits)?;
    let tags = repo.tags()?.into_iter().filter(|tag| excerpt.commits.contains(&tag.target));
    let tags: Vec<_> = tags.map(|tag| (tag.name, tag.id)).collect();
    // A commit at the edge hides its parents from the walk, even those that are to be sent.
    let wanted = excerpt.commits.iter().chain(tags.iter().map(|(_, id)| id)).cloned();
    repo.write_pack(&wanted.collect::<Vec<_>>(), &excerpt.boundary, to)?;
    Ok((tags, excerpt.boundary))
}

pub async fn check_out(channel: &Channel, sandbox_repo: &SandboxRepo) -> Result<()> {
    let on_every_core = ["-c", "checkout.workers=0", "read-tree", "--reset", "-u", "HEAD"];
    sandbox_repo.git(channel).run(&on_every_core).await?;
    Ok(())
}

pub fn git_missing_error() -> Error {
    Error::environment("git does not run in the sandbox, and work leaves a sandbox through git")
        .hint("use an image that has git, such as the one from `git pcc sandbox image`")
}
