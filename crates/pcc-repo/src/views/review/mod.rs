//! All that the user needs to judge a session's work, in one report. `flags` finds what deserves a look, and
//! [`patch`] numbers the lines of its diff.

mod flags;
pub mod patch;

use pcc_core::error::{Error, Result};
use pcc_core::{CheckResult, DiffStat, Event, Oid, RunReport, SessionName, units};
use pcc_store::reviews;
use serde::Serialize;

use super::overview::transcript::Source;
use crate::backlog::view::{Details, View};
use crate::backlog::{Stage, Task};
use crate::integration::approval::{self, Comparison};
use crate::project::Project;
use crate::state::agent_sessions::is_agent_session;
use crate::state::sessions::Session;
use crate::state::tracked_branch::TrackedBranch;
use crate::state::{RepoState, own_check, prompts, runs, work_state};

pub use flags::{Flag, FlagKind};

#[derive(Default, Serialize)]
pub struct Review {
    pub name: String,
    /// The prompt, where it is known.
    pub task: Option<String>,
    /// The closing words of each of its agent's runs, oldest first, with an empty line between them.
    pub summary: Option<String>,
    /// The same words, one item for each run.
    pub closing_words: Vec<String>,
    /// What its agent waits for the user to answer.
    pub question: Option<String>,
    /// The last verdict, which may be of an earlier commit.
    pub check: Option<CheckResult>,
    pub cost_usd: Option<f64>,
    /// What deserves a look, the weightiest first.
    pub flags: Vec<Flag>,
    /// What a second agent has made of it, if one has read it.
    pub reviewer: Option<reviews::Findings>,
    pub approved: bool,
    /// The commit with which it has landed. Such a review has no diff.
    pub landed_as: Option<Oid>,
    pub target: Option<String>,
    pub base: Option<Oid>,
    pub commit: Option<Oid>,
    pub diffstat: DiffStat,
    /// The patch from `base` to `commit`. Like all texts here, it is not cleaned for a terminal.
    pub diff: String,
    /// The patch from what the user last saw to `commit`, if they have seen something else.
    pub since_last_look: Option<String>,
}

impl Review {
    /// Returns a rank by which the riskiest sorts last: first by its flags, and then by its size.
    fn risk(&self) -> (Option<u32>, u32, u64) {
        let weights = self.flags.iter().map(|flag| flag.kind.weight());
        (weights.clone().max(), weights.sum(), self.diffstat.insertions + self.diffstat.deletions)
    }
}

/// A repository and its backlog at one moment, from which reviews are made.
pub struct Reviews<'a> {
    project: &'a Project,
    pub state: RepoState,
    pub tasks: View,
}

impl<'a> Reviews<'a> {
    pub fn load(project: &'a Project) -> Result<Self> {
        let tasks = View::read(project)?;
        let state = RepoState::load(project)?;
        Ok(Self { project, tasks: tasks.observe(project, &state)?, state })
    }

    /// Finds a session by its own name, or by its task's.
    pub fn session(&self, name: &str) -> Result<&Session> {
        let sessions = self.state.sessions();
        let task = self.tasks.backlog.named(name);
        let of_task = task.and_then(|task| sessions.all.iter().find(|own| task.has_session(own)));
        match (of_task, sessions.find(self.project, Some(name)), task) {
            (Some(session), ..) | (_, Ok(session), _) => Ok(session),
            (.., Some(task)) => {
                let problem = if task.stage().has_landed() {
                    "has landed already"
                } else {
                    "has no work yet"
                };
                Err(Error::usage(format!("{name} {problem}"))
                    .hint(format!("see `git pcc task show {name}`")))
            }
            (_, Err(error), None) => Err(error),
        }
    }

    /// Returns the review of a session, or of a task that has landed.
    pub fn named(&self, name: &str) -> Result<Review> {
        match (self.session(name), self.tasks.backlog.named(name)) {
            (Ok(session), _) => self.of_session(session),
            (Err(_), Some(task)) if task.stage().has_landed() => self.of_landed_task(task),
            (Err(error), _) => Err(error),
        }
    }

    /// Returns the reviews of all finished work that is neither approved nor merged, the riskiest first.
    pub fn waiting(&self) -> Result<Vec<Review>> {
        let mut reviews = Vec::new();
        for view in self.state.views() {
            let session = view.session;
            let has_work = view.ahead_behind.unmerged > 0 && !view.ahead_behind.is_merged();
            if has_work && !session.checkout.is_main() && self.is_finished_agent_work(session) {
                reviews.push(self.of_session(session)?);
            }
        }
        reviews.retain(|review| !review.approved);
        reviews.sort_by_key(|review| std::cmp::Reverse(review.risk()));
        Ok(reviews)
    }

    fn is_finished_agent_work(&self, session: &Session) -> bool {
        let agents = self.state.agents();
        let tracked = TrackedBranch::for_session(self.project, self.state.branches(), session);
        let may_change = self.tasks.backlog.of_session(session).is_some_and(|task| {
            task.stage().needs_an_agent()
                || matches!(task.stage(), Stage::ToCheck | Stage::Cancelled(_))
        });
        !may_change
            && !agents.is_mid_turn(session)
            && is_agent_session(self.project, agents, session, &tracked)
    }

    pub fn of_session(&self, session: &Session) -> Result<Review> {
        let project = self.project;
        let work = approval::own_work(project, self.state.branches(), session)?;
        let present = approval::change_of(&work);
        let comparison = Comparison { project, session, present: &present };
        let record = reviews::load(&session.checkout.git_dir)?;
        let runs = runs::of_session(project, session)?;
        let task = self.tasks.backlog.of_session(session);
        let own_check = own_check::load(project, session)?;
        let tracked = TrackedBranch::for_session(project, self.state.branches(), session);

        let mut review = Review {
            name: session.name.to_string(),
            check: own_check.verdict.clone(),
            reviewer: record.findings.clone(),
            approved: record.approved.as_ref().is_some_and(|change| comparison.is_same(change)),
            target: tracked.target.map(|target| target.short().to_owned()),
            base: Some(work.base.clone()),
            commit: Some(work.tip.clone()),
            diffstat: project.repo.diffstat(&work.base, &work.tip)?,
            diff: project.repo.patch(&work.base, &work.tip)?,
            since_last_look: comparison.since_last_look(&record),
            ..Review::default()
        };
        review.add_closing_words(&runs, self.last_words_of_local_agent(session));
        match task {
            Some(task) => review.add_task(self.tasks.details_of(task)),
            None => {
                review.task = prompts::first_prompt(project, &runs);
                let question =
                    runs.last().and_then(|run| work_state::open_question(project, session, run));
                review.question = question.map(str::to_owned);
                let local_cost = self.state.agents().cost(project, session);
                review.cost_usd =
                    units::total_cost(runs.iter().map(|run| run.cost_usd).chain([local_cost]));
            }
        }

        let commands = own_check::usual_commands(project, &own_check);
        let subject =
            flags::Subject { comparison, work: &work, runs: &runs, task, record: &record };
        review.flags = subject.find_flags(&review, &commands)?;
        Ok(review)
    }

    fn of_landed_task(&self, task: &Task) -> Result<Review> {
        let names: Vec<&SessionName> = task.session().into_iter().collect();
        let found = runs::of_sessions(self.project, &names)?.into_iter().map(|run| run.report);
        let runs: Vec<_> = found.filter(|run| task.progress.runs.contains(&run.id)).collect();
        let mut review = Review {
            name: task.spec.name.to_string(),
            landed_as: task.progress.commit.clone(),
            target: task.spec.target.as_ref().map(|target| target.short().to_owned()),
            flags: flags::of_warnings(&task.progress.warnings),
            ..Review::default()
        };
        review.add_closing_words(&runs, None);
        review.add_task(self.tasks.details_of(task));
        Ok(review)
    }

    fn last_words_of_local_agent(&self, session: &Session) -> Option<String> {
        let (_, transcript) = self.state.agents().last_conversation(session)?;
        let folder = session.checkout.path.clone();
        match (Source::LocalAgent { file: transcript.0, folder }).last_steps(1).pop()?.event {
            Event::Said { text } => Some(text),
            _ => None,
        }
    }
}

impl Review {
    /// A caveat in the first run's words still holds after a repair, so the words of every run are kept.
    fn add_closing_words(&mut self, runs: &[RunReport], of_local_agent: Option<String>) {
        let finished =
            runs.iter().filter(|run| run.interruption.is_none() && !run.is_failed_repair());
        self.closing_words = finished.filter_map(|run| run.closing_words.clone()).collect();
        self.closing_words.extend(of_local_agent);
        self.closing_words.dedup();
        if !self.closing_words.is_empty() {
            self.summary = Some(self.closing_words.join("\n\n"));
        }
    }

    fn add_task(&mut self, Details { row, prompt, check, .. }: Details) {
        self.task = Some(prompt);
        self.question = row.question;
        self.check = self.check.take().or(check);
        self.cost_usd = row.cost_usd;
    }
}
