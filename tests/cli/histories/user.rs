//! Takes the steps of the user and the teammate with plain git, and tells the model what each one meant.
//! A step that makes no sense in the present state, such as a revert before any landing, is passed over.

use super::history::History;
use super::model::{Fate, Line, Session};
use super::oracle::Mark;
use super::steps::{Location, MAIN, Name, REVIEW, SLOTS, TEAMMATE, UserStep, folder};

/// A new line that has not been written yet.
struct NewLine {
    mark: Mark,
    /// The shell command that writes it.
    write: String,
    /// The file that it goes to.
    file: String,
}

impl History {
    /// Takes a step, and counts it. Each method below returns the name under which its step is
    /// counted, or `None` if the step does not apply.
    pub fn take_user_step(&mut self, step: UserStep) {
        let kind = match step {
            UserStep::Commit(name, _)
            | UserStep::Amend(name)
            | UserStep::MergeByHand(name)
            | UserStep::LeaveUncommitted(name)
            | UserStep::WriteIgnoredFile(name)
                if !self.now.files.contains_key(name) =>
            {
                None
            }
            UserStep::AddForeignWorktree => self.add_foreign_worktree(),
            UserStep::Commit(name, location) => self.commit(name, location),
            UserStep::Amend(name) => self.amend(name),
            UserStep::MergeByHand(name) => self.merge_by_hand(name),
            UserStep::LeaveUncommitted(name) => self.leave_uncommitted(name),
            UserStep::WriteIgnoredFile(name) => self.write_ignored_file(name),
            UserStep::DeleteLandedLine => self.delete_landed_line(),
            UserStep::RevertLanding => self.revert_landing(),
            UserStep::TeammatePushes => self.teammate_pushes(),
            UserStep::Fetch => self.fetch(),
            UserStep::PullWithRebase => self.pull_with_rebase(),
            UserStep::Push => self.push(),
        };
        match kind {
            Some(kind) => self.count(format!("user: {kind}")),
            None => self.count("user: a step that did not apply"),
        }
    }

    fn add_foreign_worktree(&mut self) -> Option<&'static str> {
        self.model.sessions.insert(REVIEW, Session::default());
        self.shell(format!("cd ~/repo; git worktree add -q -b {REVIEW} ~/{}", folder(REVIEW)));
        Some("foreign worktree")
    }

    /// Makes up a line for this location, and adds it to the model.
    fn new_line(&mut self, owner: Name, location: Location) -> NewLine {
        let block = self.model.lines.keys().filter(|mark| mark.starts_with("block-")).count();
        if matches!(location, Location::Block) && block < SLOTS {
            let mark = format!("block-{block}");
            self.model.lines.insert(mark.clone(), Line { owner, fate: Fate::Wanted });
            let write = format!("enable_block {block}");
            return NewLine { mark, write, file: "blocks.txt".to_owned() };
        }
        let mark = self.model.new_mark(owner, Fate::Wanted);
        let file = match location {
            Location::Slot(_) => "slots.txt".to_owned(),
            Location::OwnFile => format!("{owner}.txt"),
            Location::NewFile | Location::Block => format!("{mark}.txt"),
        };
        let write = match location {
            Location::Slot(slot) => format!("add_to_slot {slot} {mark}"),
            _ => format!("echo {mark} >>{file}"),
        };
        NewLine { mark, write, file }
    }

    fn any_location(&mut self) -> Location {
        [Location::Slot(self.rng.usize(..SLOTS)), Location::OwnFile, Location::NewFile]
            [self.rng.usize(..3)]
    }

    fn commit(&mut self, name: Name, location: Location) -> Option<&'static str> {
        let NewLine { mark, write, file } = self.new_line(name, location);
        self.shell(format!("cd ~/{}; {write}; commit {file} '{name}: {mark}'", folder(name)));
        Some(if file == "blocks.txt" { "equal patch" } else { "commit" })
    }

    /// Adds a line to the session's last commit, and half of the time takes that commit's own line out.
    fn amend(&mut self, name: Name) -> Option<&'static str> {
        let tip = self.now.tip(name)?;
        let commit = &self.oracle.commits[tip];
        let old = commit.subject.strip_prefix(&format!("{name}: "))?.to_owned();
        if commit.parents.len() > 1 || !self.oracle.marks(tip).has(&old) {
            return None;
        }
        let mut delete = String::new();
        if old.starts_with("mark-") && self.rng.bool() {
            delete = format!("delete_line {old}; ");
            self.model.set_fate(&old, Fate::Withdrawn);
        }
        let location = self.any_location();
        let NewLine { mark, write, file } = self.new_line(name, location);
        let folder = folder(name);
        self.shell(format!(
            "cd ~/{folder}; {delete}{write}; commit {file} '{name}: {mark}' --amend"
        ));
        self.model.note_rewrite(name);
        Some("amend")
    }

    /// Merges main into the session, and adds a line that only the merge commit has.
    fn merge_by_hand(&mut self, name: Name) -> Option<&'static str> {
        if self.oracle.is_ancestor(self.now.main(), self.now.tip(name)?)
            || self.has_edited_slots(name)
        {
            return None;
        }
        let location = self.any_location();
        let NewLine { mark, write, file } = self.new_line(name, location);
        let commit = format!("commit {file} '{name}: {mark}'");
        let before =
            self.shell(format!("cd ~/{}; merge_main_by_hand; {write}; {commit}", folder(name)));

        let merged = self.oracle.marks(self.now.tip(name)?);
        // A merge of main brings main's reverts with it.
        for mark in self.oracle.marks(before.tip(name)?).beyond(merged) {
            if self.model.wanted(name).any(|wanted| *wanted == mark) {
                self.model.set_fate(&mark, Fate::Undecided);
            }
        }
        self.model.note_rewrite(name);
        let session = self.model.session(name);
        session.has_merged_by_hand = true;
        session.adopted.extend(merged.beyond(self.oracle.marks(self.now.main())));
        Some("merge by hand")
    }

    /// Returns whether `slots.txt`, the only file that both commits and uncommitted edits change,
    /// has an uncommitted edit.
    pub fn has_edited_slots(&self, name: Name) -> bool {
        let text = self.world.read(format!("../{}/slots.txt", folder(name)));
        let uncommitted = self.oracle.uncommitted(&self.now, name);
        text.lines().any(|line| uncommitted.contains(line))
    }

    fn leave_uncommitted(&mut self, name: Name) -> Option<&'static str> {
        let mark = self.model.new_mark(name, Fate::Wanted);
        let write = match self.rng.u8(..3) {
            // In the main checkout, such an edit would stand in the way of most landings.
            0 if name != MAIN => format!("add_to_slot {} {mark}", self.rng.usize(..SLOTS)),
            1 => format!("echo {mark} >>notes.txt"),
            _ => format!("echo {mark} >{mark}.txt"),
        };
        self.shell(format!("cd ~/{}; {write}", folder(name)));
        Some("uncommitted line")
    }

    fn write_ignored_file(&mut self, name: Name) -> Option<&'static str> {
        let mark = self.model.new_mark(name, Fate::Ignored);
        self.shell(format!("cd ~/{}; echo {mark} >{mark}.ignored", folder(name)));
        Some("ignored file")
    }

    fn delete_landed_line(&mut self) -> Option<&'static str> {
        let on_main = self.oracle.marks(self.now.main());
        let of_sessions = self.model.sessions.keys().flat_map(|name| self.model.wanted(name));
        let landed = of_sessions.filter(|mark| mark.starts_with("mark-") && on_main.has(mark));
        let mark = self.rng.choice(landed.collect::<Vec<_>>())?.clone();
        self.shell(format!("cd ~/repo; delete_line {mark}; git commit -qm 'Delete {mark}'"));
        self.model.set_fate(&mark, Fate::Deleted);
        self.model.note_removal_from_main(&mark);
        Some("landed line deleted on main")
    }

    /// Reverts the last landing that is on main and has not been reverted.
    fn revert_landing(&mut self) -> Option<&'static str> {
        let index = self.model.landings.iter().rposition(|landing| {
            !landing.is_reverted && self.oracle.is_ancestor(&landing.to, self.now.main())
        })?;
        let landing = &self.model.landings[index];
        let from = &landing.from;
        let to = &landing.to;
        // A replay has other commit IDs, so the commits are named by their distance from main.
        let mut distance = 0;
        let mut commit = self.now.main();
        while commit != to {
            commit = self.oracle.commits[commit].parents.first()?;
            distance += 1;
        }
        let parents = &self.oracle.commits[to].parents;
        let range = self.oracle.range(from, to);
        let commits = if range.iter().all(|commit| commit.parents.len() == 1) {
            format!("main~{}..main~{distance}", distance + range.len())
        } else {
            format!("-m {} main~{distance}", parents.iter().position(|id| id == from)? + 1)
        };
        // A single revert that changes nothing fails, and leaves nothing to abort.
        let abort = "git revert --abort || git diff --quiet HEAD";
        let before = self.shell(format!("cd ~/repo; git revert --no-edit {commits} || {abort}"));
        if before.main() == self.now.main() {
            return Some("revert that conflicted or was empty, and was aborted");
        }

        let landing = &mut self.model.landings[index];
        landing.is_reverted = true;
        let session = landing.session;
        let is_still_its_work = landing.is_still_its_work;
        let removed = self.oracle.marks(before.main()).beyond(self.oracle.marks(self.now.main()));
        for (mark, line) in &mut self.model.lines {
            let is_unmerged_again = line.owner == session && is_still_its_work;
            match line.fate {
                Fate::Wanted if removed.contains(mark) && !is_unmerged_again => {
                    line.fate = Fate::Undecided
                }
                // "Landing again brings all its lines back" and "a deleted line stays deleted" both apply to it.
                Fate::Deleted if line.owner == session => line.fate = Fate::Undecided,
                _ => {}
            }
        }
        for mark in &removed {
            self.model.note_removal_from_main(mark);
        }
        Some("revert of a landing")
    }

    fn teammate_pushes(&mut self) -> Option<&'static str> {
        let mark = self.model.new_mark(TEAMMATE, Fate::Wanted);
        self.shell(format!("teammate_pushes {mark}"));
        self.model.teammate_commits.insert(mark, self.now.remote_main().to_owned());
        Some("teammate's push")
    }

    fn fetch(&mut self) -> Option<&'static str> {
        if self.now.upstream() == self.now.remote_main() {
            return None;
        }
        self.shell("cd ~/repo; git fetch -q".to_owned());
        Some("fetch")
    }

    fn pull_with_rebase(&mut self) -> Option<&'static str> {
        if self.oracle.is_ancestor(self.now.remote_main(), self.now.main()) {
            return None;
        }
        let before = self
            .shell("cd ~/repo; git pull -q --rebase --autostash || git rebase --abort".to_owned());
        if before.main() == self.now.main() {
            return Some("pull that conflicted, and was aborted");
        }
        // git's rebase drops what only a merge commit holds, and a patch that is equal to one of the upstream's.
        for mark in self.oracle.marks(before.main()).beyond(self.oracle.marks(self.now.main())) {
            self.model.set_fate(&mark, Fate::Undecided);
            for session in self.model.sessions.values_mut() {
                session.adopted.insert(mark.clone());
            }
        }
        let was_behind = self.oracle.is_ancestor(before.main(), self.now.main());
        Some(if was_behind { "pull that fast-forwarded" } else { "pull that rebased main" })
    }

    fn push(&mut self) -> Option<&'static str> {
        let main = self.now.main();
        let remote = self.now.remote_main();
        if main == remote || !self.oracle.is_ancestor(remote, main) {
            return None;
        }
        self.shell("cd ~/repo; git push -q".to_owned());
        Some("push")
    }
}
