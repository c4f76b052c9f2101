//! Explains the conflicts of a stopped merge, rebase, cherry-pick or stash pop, and settles those that it is
//! told to. All is saved for `undo` before anything is written.

mod apply;
mod coming;
pub mod history;
mod inspect;
pub mod question;
mod report;
mod whole;

use std::path::PathBuf;

use pcc_core::error::{Error, Result};
use pcc_core::process::in_parallel;
use pcc_core::{StoredPath, lossy_path};
use pcc_store::Store;

use crate::oplog::{self, Kind};
use crate::project::Project;
use crate::state::ahead_behind;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::intent::Autostash;
use apply::{Picker, Plan};
use inspect::Scene;

pub use apply::{Choice, Chooser, Take};
pub use coming::or_forecast;
pub use inspect::is_an_id;
pub use report::{Applied, File, Hunk, Report, Side, Suggestion};

#[derive(Clone)]
pub struct Request {
    /// From the root of the worktree. Without any, all.
    pub paths: Vec<PathBuf>,
    pub ids: Vec<String>,
    pub take: Take,
    pub dry_run: bool,
    /// Whether git is to go on once nothing is unmerged.
    pub go_on: bool,
    /// Whether the user is at a terminal.
    pub is_attended: bool,
    /// An operation that has saved the session already, and of which this is a part.
    pub saved_as: Option<u64>,
}

impl Request {
    pub fn listing(paths: Vec<PathBuf>) -> Self {
        Self {
            paths,
            ids: Vec::new(),
            take: Take::Nothing,
            dry_run: false,
            go_on: false,
            is_attended: false,
            saved_as: None,
        }
    }
}

fn target(project: &Project, session: &Session) -> Option<String> {
    ahead_behind::target(project, &project.repo.branches().ok()?, session)
}

/// For the session of the current folder.
pub fn conflicts(project: &Project, request: &Request, chooser: Option<Chooser>) -> Result<Report> {
    let mut report =
        Report { dry_run: request.dry_run, undo: request.saved_as, ..Report::default() };
    let settled = settle(project, request, chooser, &mut report);
    if let Some(number) = report.undo {
        let noted = Sessions::load(project)
            .and_then(|roster| oplog::note_result(project, number, roster.find(project, None)?));
        if let Err(error) = noted {
            let cause = error.sentence();
            report
                .warnings
                .push(format!("only `git pcc undo {number}` can take this back: {cause}"));
        }
    }
    settled.map(|()| report)
}

fn settle(
    project: &Project,
    request: &Request,
    chooser: Option<Chooser>,
    report: &mut Report,
) -> Result<()> {
    let mut picker = Picker { take: request.take, ids: request.ids.clone(), chooser };
    let mut may_change = true;
    let mut last_stop = None;
    loop {
        let roster = Sessions::load(project)?;
        let session = roster.find(project, None)?;
        let repo = session.repo(project);
        let target = target(project, session);
        let scene = Scene::load(project, &repo, &session.checkout, target.as_deref())?;
        let opened = scene
            .as_ref()
            .map(|scene| scene.open(&request.paths, report.began_with.is_none()))
            .transpose()?
            .unwrap_or_default();
        report.files = scene
            .iter()
            .flat_map(|scene| in_parallel(&opened, |open| scene.explain(open)))
            .collect();
        report.operation = scene.as_ref().map(|scene| scene.stop.operation);
        [report.ours, report.theirs] =
            [0, 1].map(|side| scene.as_ref().map(|scene| scene.sides[side].clone()));
        report.began_with =
            report.began_with.take().or(report.operation.zip(report.theirs.clone()));
        report.unmerged = scene.as_ref().map_or(0, |scene| scene.unmerged.len());
        let step = Step { project, session, dry_run: request.dry_run };
        step.remember(scene.as_ref(), report);
        let Some(scene) = scene else { return unknown_ids(&picker) };

        // Git may have stopped for a conflict, which is no failure, or for `edit` or `break`, which is the user's turn.
        let has_gone_on = last_stop.take().map(|last| last != scene.stop);
        if has_gone_on == Some(true) && report.unmerged > 0 {
            (report.failure, may_change) = (None, true);
        } else if has_gone_on.is_some() {
            return Ok(());
        }
        if std::mem::take(&mut may_change) {
            let plan = |(open, file): (_, &File)| picker.plan(&scene, report, open, file.clone());
            let plans: Vec<Plan> = opened
                .iter()
                .zip(&report.files)
                .map(plan)
                .filter(|it| !it.picks.is_empty())
                .collect();
            unknown_ids(&picker)?;
            step.carry_out(&scene, &plans, report)?;
            if !plans.is_empty() && !request.dry_run {
                continue;
            }
        }
        let is_ready = request.go_on && !request.dry_run && report.unmerged == 0;
        let Some(command) = scene.stop.operation.command().filter(|_| is_ready) else {
            return Ok(());
        };
        let saved_as = step.save(&[], report)?;
        let go_on = || repo.continue_operation(&session.checkout, command, request.is_attended);
        report.failure = Autostash::around(project, session, saved_as, go_on)?;
        report.continued += 1;
        last_stop = Some(scene.stop);
    }
}

fn unknown_ids(picker: &Picker) -> Result<()> {
    picker.ids.first().map_or(Ok(()), |id| {
        Err(Error::usage(format!(
            "no file is named {id:?}, and no suggestion that can be applied has that id"
        ))
        .hint(
            "an id changes with its hunk, and a hunk takes one suggestion; see `git pcc conflicts`",
        ))
    })
}

struct Step<'a> {
    project: &'a Project,
    session: &'a Session,
    dry_run: bool,
}

impl Step<'_> {
    /// The history is no reason to fail.
    fn with_history(
        &self,
        is_worth_making: bool,
        report: &mut Report,
        work: impl FnOnce(&Store, &Report) -> Result<()>,
    ) {
        let state = &self.project.state;
        let open = || {
            if is_worth_making { Store::open(state).map(Some) } else { Store::open_existing(state) }
        };
        let done = if self.dry_run {
            Ok(())
        } else {
            open().and_then(|store| store.map_or(Ok(()), |store| work(&store, report)))
        };
        let warning =
            done.err().map(|error| format!("the history is not kept: {}", error.sentence()));
        report.warnings.extend(warning.filter(|it| !report.warnings.contains(it)));
    }

    fn remember(&self, scene: Option<&Scene>, report: &mut Report) {
        self.with_history(!report.files.is_empty(), report, |store, report| {
            history::reconcile(self.project, store, self.session, scene, &report.files)?;
            let hunks = report
                .files
                .iter()
                .flat_map(|file| file.hunks.iter().map(move |hunk| (file, hunk)));
            let records = hunks.filter_map(|(file, hunk)| {
                Some(history::record(self.session, scene?, file, hunk, None))
            });
            store.save_conflicts(&self.session.checkout.id, &Vec::from_iter(records))
        });
    }

    /// Once for the whole command, since nobody can edit between its steps.
    fn save(&self, plans: &[Plan], report: &mut Report) -> Result<u64> {
        if let Some(number) = report.undo {
            return Ok(number);
        }
        let paths =
            plans.iter().flat_map(Plan::paths).map(|path| StoredPath(path.to_owned())).collect();
        let turn = self.project.turn()?;
        let number = oplog::next_number(self.project, &turn)?;
        oplog::whole(self.project, Kind::Resolve, self.session, paths)?.save(
            self.project,
            number,
            &[],
            &turn,
        )?;
        Ok(*report.undo.insert(number))
    }

    fn carry_out(&self, scene: &Scene, plans: &[Plan], report: &mut Report) -> Result<()> {
        if !self.dry_run && !plans.is_empty() {
            let number = self.save(plans, report)?;
            plans.iter().try_for_each(|plan| plan.check_unchanged(scene))?;
            let hint =
                format!("correct that and run this again, or go back with `git pcc undo {number}`");
            plans
                .iter()
                .try_for_each(|plan| plan.carry_out(scene))
                .map_err(|error| error.hint(hint))?;
            let count = plans.iter().map(|plan| plan.picks.len()).sum();
            self.project.count(pcc_store::usage::Event::ConflictsResolved { count });
            self.with_history(true, report, |store, _| {
                let picks =
                    plans.iter().flat_map(|plan| plan.picks.iter().map(move |pick| (plan, pick)));
                let records = picks.map(|(plan, (hunk, it))| {
                    history::record(
                        self.session,
                        scene,
                        &plan.found,
                        hunk,
                        Some((it.strategy, number)),
                    )
                });
                store.save_conflicts(&self.session.checkout.id, &Vec::from_iter(records))
            });
        }
        for plan in plans {
            report.applied.extend(plan.picks.iter().cloned().map(|(hunk, suggestion)| Applied {
                path: plan.found.path.clone(),
                line: hunk.line,
                symbol: hunk.symbol,
                suggestion,
            }));
            report.staged.extend(plan.staged().map(lossy_path));
            report.warnings.extend(plan.warning.clone());
        }
        Ok(())
    }
}
