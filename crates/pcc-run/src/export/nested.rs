//! Keeps the history of the repositories that an agent has made or cloned inside its workspace.

use std::collections::HashSet;
use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, lossy_path};
use pcc_git::IncomingPack;
use pcc_repo::state::manifest::ImportedWork;

use super::Export;
use super::files::{ClassifiedFiles, FileToKeep};
use super::find_work::FoundWork;
use super::side_work::{self, SideWork, ids};
use crate::run::{SandboxGit, SandboxRepo, max_import_bytes};

/// The most that is imported of one nested repository.
/// A larger history, such as that of another project's clone, would swell the user's repository for good.
const MAX_IMPORTED_BYTES: u64 = 32 << 20;

/// By how many seconds a sandbox's clock may be behind the host's.
const CLOCK_SKEW: i64 = 600;

impl Export<'_> {
    /// Imports the work in each nested repository whose files are on the branch. For an ignored one, or one that
    /// cannot be imported, it returns a git bundle that is to be kept as a file.
    pub(super) async fn keep_nested_repositories(
        &self,
        all_found: &[(&SandboxRepo, FoundWork)],
        classified: &ClassifiedFiles,
        imported: &mut ImportedWork,
    ) -> Result<Vec<FileToKeep>> {
        let mut bundles = Vec::new();
        for folder in &classified.repositories {
            let is_already_exported = |(_, found_work): &(&SandboxRepo, FoundWork)| {
                found_work.checkouts.iter().any(|(checkout, _)| checkout == folder)
            };
            if all_found.iter().any(is_already_exported) {
                continue;
            }
            let work = self.run.layout.workspace.join(folder);
            let git = SandboxGit::new(self.channel, &work, &work.join(".git"));
            // The `.git` file of a worktree or a submodule may point nowhere.
            if !git.succeeds(&["rev-parse", "--git-dir"]).await? {
                continue;
            }
            let (side, fetched) =
                work_in_nested_repository(&git, self.run.manifest.report.started_at).await?;
            if side.is_empty() {
                continue;
            }
            let is_committed = self
                .workspace
                .inside(folder)
                .iter()
                .any(|entry| classified.committed.contains(&entry.path));
            if is_committed {
                match self.import_nested(&git, folder, side.clone(), imported).await {
                    Ok(()) => continue,
                    Err(error) => {
                        tracing::debug!(%error, "keeping a nested repository as a bundle")
                    }
                }
            }
            bundles.push(self.bundle(&git, folder, &side, &fetched, bundles.len()).await?);
        }
        Ok(bundles)
    }

    async fn import_nested(
        &self,
        git: &SandboxGit<'_>,
        folder: &Path,
        side: Vec<SideWork>,
        imported: &mut ImportedWork,
    ) -> Result<()> {
        let sandbox_repo = &self.run.repos[0];
        let max_bytes = max_import_bytes(&self.run.project)?.min(MAX_IMPORTED_BYTES);
        let first = imported.kept.len();
        let incoming = IncomingPack { max_bytes, ..IncomingPack::default() };
        self.import_and_keep(git, sandbox_repo, side, incoming, &mut imported.kept).await?;
        for kept in &mut imported.kept[first..] {
            kept.what += &format!(" of the nested repository {}", folder.display());
            kept.folder = Some(lossy_path(folder));
        }
        Ok(())
    }

    /// Writes `FOLDER.bundle`, from which `git fetch` takes the work into a clone that has the `fetched` commits.
    async fn bundle(
        &self,
        git: &SandboxGit<'_>,
        folder: &Path,
        side: &[SideWork],
        fetched: &[Oid],
        number: usize,
    ) -> Result<FileToKeep> {
        let mut revisions = String::new();
        for (index, work) in side.iter().enumerate() {
            let mut reference = work.reference.clone();
            if reference.is_empty() {
                // A bundle holds only what has a ref.
                reference =
                    BranchName::from_short(format!("pcc-kept/{}", index + 1)).to_ref().to_string();
                git.run(&["update-ref", &reference, work.id.as_str()]).await?;
            }
            revisions += &format!("{reference}\n");
        }
        revisions += &pcc_git::revision_range([], fetched);
        let source = self.run.layout.git_dir.join(format!("pcc-nested-{number}.bundle"));
        let args = ["bundle", "create", "--quiet"];
        let mut create = git.command(&args);
        create.argv.extend([source.clone().into(), "--stdin".into()]);
        git.run_command(&args, create, revisions.as_bytes()).await?;
        let size = self.channel.walk(&source, 0).await?.first().map_or(0, |file| file.size);
        let path = folder.with_added_extension("bundle");
        Ok(FileToKeep { source, path, size, is_link: false, is_executable: false })
    }
}

/// Returns the work in a nested repository, and the tips of what it has fetched from elsewhere.
async fn work_in_nested_repository(
    git: &SandboxGit<'_>,
    run_began: Timestamp,
) -> Result<(Vec<SideWork>, Vec<Oid>)> {
    let remotes = git.run(&["for-each-ref", pcc_git::REF_FORMAT, "refs/remotes"]).await?;
    let mut fetched: Vec<_> =
        pcc_git::parse_refs(&remotes)?.into_iter().map(|(_, tip)| tip).collect();
    let mut side = side_work::list(git).await?;
    // This fails in a repository that has no commit yet.
    if let Ok(head) = git.id(&["rev-parse", "--verify", "HEAD^{commit}"]).await {
        side.push(SideWork::new("the HEAD", head));
    }
    if git.succeeds(&["config", "--get-regexp", r"^remote\..*\.url$"]).await? {
        // Tags from before the run came with the clone, which has no remote-tracking branch if it was made at a tag.
        let format = "--format=%(creatordate:unix) %(refname)";
        let tags = git.run(&["for-each-ref", format, "refs/tags"]).await?;
        let tags = String::from_utf8_lossy(&tags);
        let is_old = |time: &str| {
            time.parse().is_ok_and(|seconds: i64| seconds < run_began.as_second() - CLOCK_SKEW)
        };
        let dated = tags.lines().filter_map(|line| line.split_once(' '));
        let old: HashSet<&str> =
            dated.filter(|(time, _)| is_old(time)).map(|(_, name)| name).collect();
        fetched
            .extend(side.extract_if(.., |work| old.contains(&*work.reference)).map(|tag| tag.id));
    }
    if !side.is_empty() {
        let new = git.commits_beyond(&ids(&side), &fetched).await?;
        side.retain(|work| work.is_tag() || new.contains(&work.id));
    }
    let mut seen = HashSet::new();
    side.retain(|work| seen.insert(work.id.clone()) || !work.reference.is_empty());
    Ok((side, fetched))
}
