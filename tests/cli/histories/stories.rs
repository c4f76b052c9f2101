//! Turns a seed into a list of steps. Purely random steps would seldom reach a dangerous state in a short history, so
//! each history follows one story that does, with random choices in it and random steps mixed into it.

use fastrand::Rng;

use super::steps::{Command, Location, MAIN, Method, Name, REVIEW, SLOTS, Step, UserStep};

const ANN: Name = "ann";
const BOB: Name = "bob";
const CY: Name = "cy";

const STORIES: [fn(&mut Story); 13] = [
    Story::merge_resolved_by_hand,
    Story::equal_patches,
    Story::more_work_after_a_landing,
    Story::deletion_after_a_squash,
    Story::reverted_landing,
    Story::pull_over_an_unpushed_landing,
    Story::stack,
    Story::upstream_that_moves,
    Story::foreign_worktree,
    Story::undo_beside_later_work,
    Story::cleanup_and_back,
    Story::batch_with_a_bad_session,
    Story::anything,
];

/// Returns the steps of a seed. Any change to the order of random draws here changes what every
/// seed means.
pub fn steps(seed: u64) -> Vec<Step> {
    let mut story = Story { rng: Rng::with_seed(seed), steps: Vec::new(), sessions: Vec::new() };
    story.start(ANN);
    STORIES[(seed % STORIES.len() as u64) as usize](&mut story);
    story.any_command();
    story.perhaps(50, |story| {
        story.any_user_step();
        story.any_user_step();
        let session = story.any_session();
        story.land(session);
    });
    story.steps
}

/// A list of steps that is being built.
struct Story {
    rng: Rng,
    steps: Vec<Step>,
    sessions: Vec<Name>,
}

/// The stories.
impl Story {
    fn merge_resolved_by_hand(&mut self) {
        let slot = Location::Slot(self.rng.usize(..SLOTS));
        self.user(UserStep::Commit(ANN, slot));
        self.user(UserStep::Commit(MAIN, slot));
        self.user(UserStep::MergeByHand(ANN));
        self.perhaps(40, |story| story.commit(ANN));
        self.perhaps(85, |story| story.user(UserStep::Commit(MAIN, Location::OwnFile)));
        self.perhaps(35, |story| story.rebase(ANN));
        self.land(ANN);
    }

    fn equal_patches(&mut self) {
        self.start(BOB);
        self.user(UserStep::Commit(ANN, Location::Block));
        self.user(UserStep::Commit(BOB, Location::Block));
        self.perhaps(50, |story| story.commit(BOB));
        self.perhaps(50, |story| story.commit(MAIN));
        self.land(ANN);
        self.perhaps(25, |story| story.rebase(BOB));
        self.land(BOB);
    }

    fn more_work_after_a_landing(&mut self) {
        self.perhaps(60, |story| story.commit(ANN));
        self.perhaps(70, |story| story.commit(MAIN));
        self.land(ANN);
        self.perhaps(70, |story| story.user(UserStep::DeleteLandedLine));
        self.perhaps(20, |story| story.user(UserStep::Amend(ANN)));
        self.commit(ANN);
        self.perhaps(25, |story| story.rebase(ANN));
        self.land(ANN);
    }

    /// Git's own merge would bring the deleted line back here, since nothing in the history shows the squash.
    fn deletion_after_a_squash(&mut self) {
        self.commit(ANN);
        self.command(Command::Land {
            name: Some(ANN),
            method: Method::Squash,
            push: false,
            rejects: None,
        });
        self.user(UserStep::DeleteLandedLine);
        self.commit(ANN);
        self.land(ANN);
    }

    fn reverted_landing(&mut self) {
        self.perhaps(60, |story| story.commit(ANN));
        self.perhaps(60, |story| story.commit(MAIN));
        self.land(ANN);
        self.user(UserStep::RevertLanding);
        self.perhaps(50, |story| story.commit(ANN));
        self.perhaps(25, |story| story.command(Command::Cleanup));
        self.perhaps(25, |story| story.rebase(ANN));
        self.land(ANN);
    }

    fn pull_over_an_unpushed_landing(&mut self) {
        self.perhaps(50, |story| story.commit(ANN));
        self.perhaps(50, |story| story.commit(MAIN));
        let method = self.method();
        self.command(Command::Land { name: Some(ANN), method, push: false, rejects: None });
        let next = if self.rng.bool() { ANN } else { BOB };
        self.start(next);
        self.user(UserStep::TeammatePushes);
        self.user(UserStep::PullWithRebase);
        self.perhaps(60, |story| story.user(UserStep::DeleteLandedLine));
        self.commit(next);
        self.land(next);
    }

    fn stack(&mut self) {
        self.sessions.push(CY);
        self.command(Command::New { name: CY, parent: Some(ANN) });
        self.commit(CY);
        self.perhaps(40, |story| story.user(UserStep::Amend(ANN)));
        self.perhaps(50, |story| story.commit(MAIN));
        self.perhaps(25, |story| story.rebase(CY));
        let method = if self.rng.bool() { Method::Squash } else { self.method() };
        self.command(Command::Land { name: Some(ANN), method, push: false, rejects: None });
        self.perhaps(30, |story| story.user(UserStep::DeleteLandedLine));
        self.land(CY);
    }

    fn upstream_that_moves(&mut self) {
        self.user(UserStep::TeammatePushes);
        self.perhaps(75, |story| story.user(UserStep::Fetch));
        self.perhaps(50, |story| story.rebase(ANN));
        self.perhaps(35, |story| story.commit(MAIN));
        self.perhaps(25, |story| story.user(UserStep::TeammatePushes));
        let method = self.method();
        let push = self.rng.bool();
        self.command(Command::Land { name: Some(ANN), method, push, rejects: None });
        self.perhaps(30, |story| story.command(Command::Undo));
    }

    fn foreign_worktree(&mut self) {
        self.sessions.push(REVIEW);
        self.user(UserStep::AddForeignWorktree);
        self.commit(REVIEW);
        self.commit(MAIN);
        self.perhaps(50, |story| story.command(Command::Rebase { name: None }));
        let method = self.method();
        self.command(Command::Land { name: None, method, push: false, rejects: None });
        self.perhaps(30, |story| story.land(REVIEW));
        self.perhaps(50, |story| story.command(Command::Cleanup));
    }

    fn undo_beside_later_work(&mut self) {
        self.commit(MAIN);
        self.perhaps(40, |story| story.user(UserStep::LeaveUncommitted(ANN)));
        if self.rng.bool() {
            self.rebase(ANN);
        } else {
            self.start(BOB);
            self.land(BOB);
        }
        self.perhaps(30, |story| story.commit(ANN));
        self.perhaps(30, |story| story.user(UserStep::LeaveUncommitted(ANN)));
        let editor = if self.rng.bool() { Some(ANN) } else { None };
        self.steps.push(Step::Command { command: Command::Undo, editor });
        self.perhaps(50, |story| story.land(ANN));
    }

    fn cleanup_and_back(&mut self) {
        self.perhaps(60, |story| story.user(UserStep::WriteIgnoredFile(ANN)));
        self.perhaps(50, |story| story.commit(MAIN));
        self.land(ANN);
        self.perhaps(15, |story| story.commit(ANN));
        self.perhaps(15, |story| story.user(UserStep::LeaveUncommitted(ANN)));
        self.command(Command::Cleanup);
        self.perhaps(70, |story| story.command(Command::Undo));
    }

    fn batch_with_a_bad_session(&mut self) {
        self.start(BOB);
        self.sessions.push(CY);
        let parent = if self.rng.bool() { Some(ANN) } else { None };
        self.command(Command::New { name: CY, parent });
        self.commit(CY);
        self.perhaps(50, |story| story.commit(MAIN));
        let method = self.method();
        let rejects = Some([ANN, BOB, CY][self.rng.usize(..3)]);
        self.command(Command::Land { name: None, method, push: false, rejects });
        self.perhaps(40, |story| story.command(Command::Undo));
        self.perhaps(60, |story| {
            story.command(Command::Land { name: None, method, push: false, rejects: None });
        });
    }

    fn anything(&mut self) {
        self.start(BOB);
        for _ in 0..3 {
            self.any_user_step();
            self.any_user_step();
            self.any_command();
        }
    }
}

/// What the stories are made of.
impl Story {
    /// Calls `add` with a probability of so many percent.
    fn perhaps(&mut self, percent: u8, add: impl FnOnce(&mut Self)) {
        if self.rng.u8(..100) < percent {
            add(self);
        }
    }

    /// Adds a step of the user's, and sometimes a random one after it.
    fn user(&mut self, step: UserStep) {
        self.steps.push(Step::User(step));
        self.perhaps(25, Self::any_user_step);
    }

    /// Adds a command of git-pcc's, during which an editor sometimes saves a file.
    fn command(&mut self, command: Command) {
        let has_editor = !matches!(command, Command::New { .. }) && self.rng.u8(..100) < 15;
        let editor = if has_editor { Some(self.any_checkout()) } else { None };
        self.steps.push(Step::Command { command, editor });
    }

    /// Makes a session with one commit, unless the story has it already.
    fn start(&mut self, name: Name) {
        if !self.sessions.contains(&name) {
            self.sessions.push(name);
            self.command(Command::New { name, parent: None });
            self.commit(name);
        }
    }

    fn commit(&mut self, name: Name) {
        let location = match self.rng.u8(..10) {
            0..4 => Location::Slot(self.rng.usize(..SLOTS)),
            4..7 => Location::OwnFile,
            7..9 => Location::NewFile,
            _ => Location::Block,
        };
        self.user(UserStep::Commit(name, location));
    }

    fn land(&mut self, name: Name) {
        let name = self.name_or_all(name);
        let method = self.method();
        let push = self.rng.u8(..100) < 15;
        self.command(Command::Land { name, method, push, rejects: None });
    }

    fn rebase(&mut self, name: Name) {
        let name = self.name_or_all(name);
        self.command(Command::Rebase { name });
    }

    /// Returns the name, or sometimes `None`, which stands for `--all`.
    fn name_or_all(&mut self, name: Name) -> Option<Name> {
        if self.rng.u8(..100) < 70 { Some(name) } else { None }
    }

    fn method(&mut self) -> Method {
        [Method::Rebase, Method::Rebase, Method::Squash, Method::Merge][self.rng.usize(..4)]
    }

    fn any_session(&mut self) -> Name {
        self.sessions[self.rng.usize(..self.sessions.len())]
    }

    fn any_checkout(&mut self) -> Name {
        if self.rng.u8(..4) == 0 { MAIN } else { self.any_session() }
    }

    fn any_user_step(&mut self) {
        let session = self.any_session();
        let checkout = self.any_checkout();
        let step = match self.rng.u8(..20) {
            0..4 => return self.commit(checkout),
            4..6 => UserStep::Amend(session),
            6..8 => UserStep::MergeByHand(session),
            8..11 => UserStep::LeaveUncommitted(checkout),
            11 => UserStep::WriteIgnoredFile(checkout),
            12 => UserStep::DeleteLandedLine,
            13 => UserStep::RevertLanding,
            14..16 => UserStep::TeammatePushes,
            16..18 => UserStep::Fetch,
            18 => UserStep::PullWithRebase,
            _ => UserStep::Push,
        };
        self.steps.push(Step::User(step));
    }

    fn any_command(&mut self) {
        let session = self.any_session();
        match self.rng.u8(..10) {
            0..3 => self.land(session),
            3..5 => self.rebase(session),
            5..7 => self.command(Command::Undo),
            _ => self.command(Command::Cleanup),
        }
    }
}
