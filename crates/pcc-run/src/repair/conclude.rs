//! Judges what the agent of a repair has left, and finishes the rebase or the merge for one that only edited files.
//! It never commits a conflict marker, nor a conflict that the agent has not touched.

use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::terminal::excerpt;
use pcc_core::{Oid, Outcome, RunReport, lossy_path};
use pcc_git::{GITLINK, TreeEntry, Unmerged, is_listed_as_folder, path_list};
use pcc_sandbox::Channel;
use tokio::time::timeout;

use super::markers::find_file_with_markers;
use super::{CatchUp, GIT_TIMEOUT, git_without_editor, unmerged_files};
use crate::events::EventSink;
use crate::request::{Repair, RepairStart};
use crate::run::{Run, SandboxGit};

/// The files by which git knows that an operation is in progress, each with the command that goes on with it.
const OPERATIONS: [(&str, &[&str]); 6] = [
    (REBASE_FOLDER, &["rebase", "--continue"]),
    ("rebase-apply", &["rebase", "--continue"]),
    ("MERGE_HEAD", &["commit", "--quiet", "--no-edit", "--cleanup=strip"]),
    ("CHERRY_PICK_HEAD", &["cherry-pick", "--continue"]),
    ("REVERT_HEAD", &["revert", "--continue"]),
    ("sequencer", &["cherry-pick", "--continue"]),
];
const REBASE_FOLDER: &str = "rebase-merge";
/// The ref of the tree that git last wrote into the files, conflict markers included. Git has it since 2.34.
const AUTO_MERGE: &str = "AUTO_MERGE";

/// The sandbox of a repair whose agent has ended.
struct Conclusion<'a> {
    run: &'a Run,
    git: SandboxGit<'a>,
    onto: &'a Oid,
    catch_up: CatchUp,
    must_change_clean_result: bool,
}

impl Run {
    /// Finishes a repair if that can be done, and returns whether it was. If not, the report says why. The gateway
    /// must be served meanwhile, for the merge driver.
    pub(crate) async fn conclude_repair(
        &self,
        channel: &Channel,
        repair: &Repair,
        catch_up: CatchUp,
        report: &mut RunReport,
        events: &EventSink,
    ) -> bool {
        // The files show whether a conflict is resolved, and a script often ends with a git command that had nothing
        // left to do. In any other repair, only the agent can say that its work is done.
        let is_judged_by_files = report.outcome == Outcome::Failed
            && report.interruption.is_none()
            && catch_up == CatchUp::StoppedAtConflict
            && repair.start != RepairStart::Redo;
        if report.outcome != Outcome::Success && !is_judged_by_files {
            return false;
        }

        let git = git_without_editor(self, channel);
        let conclusion = Conclusion {
            run: self,
            git,
            onto: &repair.onto,
            catch_up,
            must_change_clean_result: repair.must_change_clean_result,
        };
        let concluded = timeout(GIT_TIMEOUT, conclusion.finish()).await;
        let concluded = concluded.context("git took too long to finish it").flatten();
        if let Err(error) = concluded.and_then(|()| self.folder.repair_finished().create()) {
            let earlier = report.detail.take().map(|detail| detail + "\n").unwrap_or_default();
            report.outcome = Outcome::Failed;
            report.detail = Some(earlier + &error.message);
            return false;
        }
        if let Some(detail) = report.detail.take() {
            events.warn(format!("{detail}, but every conflict is resolved"));
        }
        report.outcome = Outcome::Success;
        report.hint = None;
        true
    }
}

impl Conclusion<'_> {
    /// Takes git through every operation that is in progress, and fails unless the result is fit for the branch.
    async fn finish(&self) -> Result<()> {
        let git = &self.git;
        let mut tree = self.stage_resolved_files().await?;
        if self.git_dir_has(REBASE_FOLDER).await? && self.has_agent_left_the_rebase(&tree).await? {
            self.quit_rebase().await?;
        }
        while let Some(go_on) = self.command_to_go_on().await? {
            if let Err(error) = git.run(go_on).await
                && unmerged_files(git).await?.is_empty()
            {
                return Err(error);
            }
            let resolved = self.stage_resolved_files().await;
            tree = resolved.map_err(|error| error.during("a later commit conflicts too"))?;
        }

        let report = &self.run.manifest.report;
        let target = report.target.as_deref().unwrap_or("the target");
        if !self.is_below_head(self.onto.as_str()).await? {
            return Err(Error::environment(format!("the work is not on top of {target}")));
        }
        if !self.is_below_head(report.branch.to_ref().as_str()).await? {
            return Err(Error::environment("the work is not on the session's branch"));
        }
        if tree == self.run.project.repo.tree_of(self.onto)? {
            return Err(Error::environment(format!("no work is left beyond what {target} has")));
        }
        if self.must_change_clean_result && self.catch_up == CatchUp::Finished(tree) {
            return Err(Error::environment("the agent changed nothing"));
        }
        Ok(())
    }

    /// Stages the files as they are and returns their tree. It fails if a conflict is left in them.
    async fn stage_resolved_files(&self) -> Result<Oid> {
        let git = &self.git;
        let unmerged = unmerged_files(git).await?;
        git.run(&["add", "--update"]).await?;
        // A nested repository is left to the export, which knows how to take its files.
        let mut new_files =
            git.paths(&["ls-files", "--others", "--exclude-standard", "-z"]).await?;
        new_files.retain(|path| !is_listed_as_folder(path));
        let add = ["update-index", "--add", "--replace", "-z", "--stdin"];
        git.run_with_input(&add, &path_list(&new_files)).await?;
        let tree = git.id(&["write-tree"]).await?;

        let sides = [&self.run.manifest.report.start_commit, self.onto];
        if let Some(path) = find_file_with_markers(git, &tree, sides, &self.catch_up).await? {
            return Err(Error::environment(format!("{} has conflict markers", name_of(&path))));
        }
        for file in &unmerged {
            if self.is_untouched(file, &tree).await? {
                let name = name_of(&file.path);
                return Err(Error::environment(format!("the conflict in {name} is not resolved")));
            }
        }
        Ok(tree)
    }

    /// Whether an unmerged file is as git left it. A deleted or binary file has a conflict without any markers.
    async fn is_untouched(&self, file: &Unmerged, tree: &Oid) -> Result<bool> {
        let [_, ours, theirs] = &file.stages;
        // A file that both sides have moved away is settled at the places where they have put it.
        if ours.is_none() && theirs.is_none() {
            return Ok(false);
        }
        let now = self.entry_in(tree.as_str(), &file.path).await?;
        let is_submodule = now.as_ref().is_some_and(|(mode, _)| *mode == GITLINK);
        if !is_submodule && self.resolve(AUTO_MERGE).await?.is_some() {
            return Ok(now == self.entry_in(AUTO_MERGE, &file.path).await?);
        }
        // Without that record, either side's version may be what git left.
        let mut sides = ours.iter().chain(theirs);
        Ok(sides.any(|side| now.as_ref().is_some_and(|(_, id)| *id == side.id)))
    }

    /// Whether the agent has dropped the rebase without aborting it, so that its remaining commits must not be picked.
    /// It has if it switched to a branch, or reset to the target and wrote its work again.
    async fn has_agent_left_the_rebase(&self, tree: &Oid) -> Result<bool> {
        let git = &self.git;
        if git.succeeds(&["symbolic-ref", "--quiet", "HEAD"]).await? {
            return Ok(true);
        }
        let log = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--"];
        let log = git.run(&log).await?;
        let log = String::from_utf8_lossy(&log);
        let newest_first = log.lines().filter_map(|line| line.split_once(' '));
        for (commit, reason) in newest_first {
            let is_at_target = commit == self.onto.as_str();
            if reason.starts_with("rebase") {
                return Ok(is_at_target && self.was_reset_at_first_commit(tree).await?);
            }
            if is_at_target && (reason.starts_with("reset:") || reason.starts_with("checkout:")) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the work was written again after a reset that did not move HEAD, of which the reflog has no record.
    async fn was_reset_at_first_commit(&self, tree: &Oid) -> Result<bool> {
        // A reset sets the one ref and deletes the other. So does a stash, but applying it brings the second back.
        if self.resolve("ORIG_HEAD").await?.as_ref() != Some(self.onto)
            || self.resolve(AUTO_MERGE).await?.is_some()
        {
            return Ok(false);
        }
        let Some(stopped_at) = self.resolve("REBASE_HEAD").await? else { return Ok(false) };
        // An agent that wrote nothing to a file of the later commits has only redone the first.
        let branch = self.run.manifest.report.branch.to_ref();
        let of_later_commits = self.changed_paths(stopped_at.as_str(), branch.as_str()).await?;
        let written = self.changed_paths(self.onto.as_str(), tree.as_str()).await?;
        Ok(of_later_commits.iter().all(|path| written.contains(path)))
    }

    /// Ends the rebase where it is, and puts the session's branch there.
    async fn quit_rebase(&self) -> Result<()> {
        let branch = self.run.manifest.report.branch.to_ref();
        self.git.run(&["rebase", "--quit"]).await?;
        self.git.run(&["update-ref", branch.as_str(), "HEAD"]).await?;
        self.git.run(&["symbolic-ref", "HEAD", branch.as_str()]).await.map(drop)
    }

    async fn command_to_go_on(&self) -> Result<Option<&'static [&'static str]>> {
        let entries = self.git.channel.walk(&self.run.layout.git_dir, 1).await?;
        let exists = |name: &str| entries.iter().any(|entry| entry.path == Path::new(name));
        Ok(OPERATIONS.into_iter().find(|(name, _)| exists(name)).map(|(_, command)| command))
    }

    async fn git_dir_has(&self, name: &str) -> Result<bool> {
        Ok(!self.git.channel.walk(&self.run.layout.git_dir.join(name), 0).await?.is_empty())
    }

    async fn is_below_head(&self, revision: &str) -> Result<bool> {
        self.git.succeeds(&["merge-base", "--is-ancestor", revision, "HEAD"]).await
    }

    async fn resolve(&self, name: &str) -> Result<Option<Oid>> {
        let rev_parse = self.git.command(&["rev-parse", "--quiet", "--verify", name]);
        Ok(Oid::from_output(&self.git.channel.output(rev_parse, b"").await?.stdout).ok())
    }

    /// Returns the mode and the id that a tree has at a path.
    async fn entry_in(&self, tree: &str, path: &Path) -> Result<Option<(u32, Oid)>> {
        let args = ["--literal-pathspecs", "ls-tree", "-z", tree, "--"];
        let mut list = self.git.command(&args);
        list.argv.push(path.into());
        let listing = self.git.run_command(&args, list, b"").await?;
        Ok(TreeEntry::parse_list(&listing).next().map(|entry| (entry.mode, entry.id)))
    }

    async fn changed_paths(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        self.git.paths(&["diff-tree", "-r", "--name-only", "-z", from, to]).await
    }
}

fn name_of(path: &Path) -> String {
    excerpt(&lossy_path(path), 200)
}
