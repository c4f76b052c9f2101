//! Remembers the conflicts that git-pcc has seen, and works out how each ended.

use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{SessionName, lossy_path, name_of};
use pcc_git::{InProgressOp, Operation, WorktreePaths};
use pcc_merge::Strategy;
use pcc_store::{ConflictRecord, OPEN, SessionMeta, StateDir, Store, usage};
use serde::{Deserialize, Serialize};

use super::inspect::Scene;
use super::report::{File, Hunk, Side};
use crate::project::Project;
use crate::state::sessions::{Session, Sessions};

const APPLIED: &str = "applied";
const BY_DRIVER: &str = "by_driver";
const BY_HAND: &str = "by_hand";
const ABANDONED: &str = "abandoned";
/// It is over, and git has no trace of how.
const UNKNOWN: &str = "unknown";
const UNDONE: &str = "undone";

/// Stored, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub at: Timestamp,
    pub session: SessionName,
    /// Absent for the merge driver, which is not told.
    pub stop: Option<InProgressOp>,
    pub ours: Option<String>,
    pub theirs: Option<String>,
    pub path: String,
    pub symbol: Option<String>,
    pub kind: String,
}

#[derive(Serialize)]
pub struct Past {
    #[serde(flatten)]
    pub seen: Seen,
    pub ending: String,
    pub strategy: Option<String>,
    /// For `git pcc undo`.
    pub undo: Option<u64>,
}

pub(super) fn record(
    session: &Session,
    scene: &Scene,
    file: &File,
    hunk: &Hunk,
    settled: Option<(Strategy, u64)>,
) -> ConflictRecord<Seen> {
    let name = |side: &Side| {
        side.branch.clone().or_else(|| Some(side.commit.as_ref()?.short().to_owned()))
    };
    ConflictRecord {
        fingerprint: hunk.fingerprint.clone(),
        report: Seen {
            at: Timestamp::now(),
            session: session.name.clone(),
            stop: Some(scene.stop.clone()),
            ours: name(&scene.sides[0]),
            theirs: name(&scene.sides[1]),
            path: file.path.clone(),
            symbol: hunk.symbol.clone(),
            kind: name_of(hunk.kind),
        },
        ending: if settled.is_some() { APPLIED } else { OPEN }.to_owned(),
        strategy: settled.map(|(strategy, _)| name_of(strategy)),
        operation: settled.map(|(_, operation)| operation),
    }
}

/// Ends the open ones whose file is no longer unmerged, or is among `files` and no longer has them.
pub(super) fn reconcile(
    project: &Project,
    store: &Store,
    session: &Session,
    scene: Option<&Scene>,
    files: &[File],
) -> Result<()> {
    let mut over = store.open_conflicts::<Seen>(&session.checkout.id)?;
    let mut outcomes: Vec<(InProgressOp, Option<bool>)> = Vec::new();
    for record in &mut over {
        let (Seen { path, stop: Some(stop), .. }, fingerprint) =
            (&record.report, &record.fingerprint)
        else {
            continue;
        };
        let ending = match scene.filter(|scene| scene.stop == *stop) {
            Some(scene) => {
                let is_gone = |file: &File| {
                    file.path == *path
                        && file.hunks.iter().all(|hunk| hunk.fingerprint != *fingerprint)
                };
                let is_unmerged = scene.unmerged.iter().any(|file| lossy_path(&file.path) == *path);
                if is_unmerged && !files.iter().any(is_gone) { OPEN } else { BY_HAND }
            }
            None => {
                let known = outcomes.iter().find(|(it, _)| it == stop).map(|(_, outcome)| *outcome);
                let outcome =
                    known.unwrap_or_else(|| project.repo.was_committed(&session.checkout, stop));
                outcomes.push((stop.clone(), outcome));
                outcome.map_or(
                    UNKNOWN,
                    |was_committed| if was_committed { BY_HAND } else { ABANDONED },
                )
            }
        };
        record.ending = ending.to_owned();
    }
    over.retain(|record| record.ending != OPEN);
    store.save_conflicts(&session.checkout.id, &over)
}

pub fn note_undone(project: &Project, operation: u64) -> Result<()> {
    Store::open_existing(&project.state)?
        .map_or(Ok(()), |store| store.end_conflicts_of(operation, UNDONE))
}

/// Notes what the merge driver resolved in the checkout around the current folder. Starts no git.
pub fn note_by_driver(path: &Path, strategies: &[String]) -> Option<()> {
    let place = WorktreePaths::discover(Path::new("."))?;
    let folder = if place.id().is_empty() { "main".to_owned() } else { place.id() };
    let report = Seen {
        at: Timestamp::now(),
        session: SessionMeta::load(&place.git_dir)
            .map_or_else(|| SessionName::from_folder(&folder), |origin| origin.name),
        stop: None,
        ours: None,
        theirs: None,
        path: lossy_path(path),
        symbol: None,
        kind: name_of(pcc_merge::advice::ConflictKind::Content),
    };
    let record = ConflictRecord {
        fingerprint: String::new(),
        report,
        ending: BY_DRIVER.to_owned(),
        strategy: Some(strategies.join(", ")),
        operation: None,
    };
    usage::note(&place.common_dir, usage::Event::ConflictsResolved { count: 1 });
    Store::open(&StateDir::of(&place.common_dir)).ok()?.save_conflicts(&place.id(), &[record]).ok()
}

/// Of the whole repository, newest first. With paths, only at or under those.
pub fn history(project: &Project, paths: &[impl AsRef<Path>], most: usize) -> Result<Vec<Past>> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };
    let roster = Sessions::load(project)?;
    for session in roster.all.iter().filter(|it| it.checkout.is_present) {
        if !store.open_conflicts::<Seen>(&session.checkout.id)?.is_empty() {
            let repo = session.repo(project);
            reconcile(
                project,
                &store,
                session,
                Scene::load(project, &repo, &session.checkout, None)?.as_ref(),
                &[],
            )?;
        }
    }
    let past = |record: ConflictRecord<Seen>| {
        let is_orphaned = record.ending == OPEN && roster.named(&record.report.session).is_none();
        let ending = if is_orphaned { ABANDONED.to_owned() } else { record.ending };
        Past { seen: record.report, ending, strategy: record.strategy, undo: record.operation }
    };
    let is_wanted = |it: &Past| {
        paths.is_empty() || paths.iter().any(|path| Path::new(&it.seen.path).starts_with(path))
    };
    Ok(store.conflicts()?.into_iter().map(past).filter(is_wanted).take(most).collect())
}

impl Seen {
    pub fn operation(&self) -> Option<Operation> {
        self.stop.as_ref().map(|stop| stop.operation)
    }
}
