//! Keeps the last few checkpoints of each run, out of reach of pushes and of other sandboxes.
//!
//! While a run lasts, their objects lie in its own folder, where nothing else writes, so that older ones can be
//! deleted at once. When it ends they move into the snapshot store.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use pcc_core::error::{OrLog, Result};
use pcc_core::{KeptRef, Oid, RunId, RunReport, SessionName};
use pcc_git::{IncomingPack, Repo};
use pcc_store::RunDir;
use serde::{Deserialize, Serialize};

use super::snapshots;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::manifest::{MANIFEST, Manifest};
use crate::state::sessions::Session;

/// How many checkpoints a run keeps.
const MAX_KEPT: usize = 3;
/// How many packs may arrive before they are compacted. Each checkpoint adds one, and git opens them all.
const MAX_PACKS: usize = 16;
/// The last part of the name of the ref that has an ended run's last checkpoint.
const LATEST_REF_NAME: &str = "checkpoint";
/// The file, in a run's folder, that has a [`Series`] for the repository and for each submodule, under their numbers.
const SERIES_FILE: &str = "checkpoints.json";
/// The number of the repository itself. Its submodules have the following ones.
const TOP_REPOSITORY: usize = 0;

/// The checkpoints of one repository in a sandbox.
#[derive(Default, Serialize, Deserialize)]
struct Series {
    /// The checkpoints, newest first.
    commits: Vec<Oid>,
    /// How many packs have arrived since the older checkpoints were last deleted.
    new_packs: usize,
    /// How many bytes the packs took right after that.
    compacted_bytes: u64,
}

fn load_series(dir: &RunDir) -> Result<BTreeMap<usize, Series>> {
    Ok(dir.load(SERIES_FILE)?.unwrap_or_default())
}

/// Returns the folder with the objects of the checkpoints of the repository that has this number.
fn objects_dir(dir: &RunDir, number: usize) -> PathBuf {
    dir.path().join(format!("checkpoints/{number}"))
}

fn size_of_packs(objects: &Path) -> u64 {
    let Ok(files) = std::fs::read_dir(objects.join("pack")) else { return 0 };
    files.flatten().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

/// Returns the newest checkpoint of an unfinished run.
pub fn latest(dir: &RunDir) -> Option<Oid> {
    let series = load_series(dir).ok()?.remove(&TOP_REPOSITORY)?;
    series.commits.into_iter().next()
}

/// Finds a checkpoint of an unfinished run by the name that its ref is going to have. Returns it with a view of the
/// repository that can read it.
pub fn find_unfinished(project: &Project, reference: &str) -> Result<Option<(Repo, Oid)>> {
    for dir in project.state.run_dirs() {
        let latest = dir.id.reference(LATEST_REF_NAME);
        if reference.starts_with(&latest)
            && let Some(series) = load_series(&dir)?.remove(&TOP_REPOSITORY)
        {
            let mut named = with_ref_names(&latest, series.commits).into_iter();
            let Some((_, commit)) = named.find(|(name, _)| name == reference) else { break };
            let view = project.repo.with_extra_object_dirs(&[objects_dir(&dir, TOP_REPOSITORY)])?;
            return Ok(Some((view, commit)));
        }
    }
    Ok(None)
}

/// Imports a checkpoint of the repository with this number. `initial_commits` are those that the sandbox began with.
pub fn add(
    dir: &RunDir,
    number: usize,
    repo: &Repo,
    initial_commits: &[Oid],
    pack: &Path,
    incoming: &IncomingPack,
) -> Result<()> {
    let objects = objects_dir(dir, number);
    let view = repo.with_new_objects_in(&objects)?;
    view.import_pack(pack, incoming)?;

    let mut all = load_series(dir)?;
    let series = all.entry(number).or_default();
    series.commits.splice(..0, incoming.commits.iter().cloned());
    series.commits.truncate(MAX_KEPT);
    series.new_packs += 1;
    // Waiting until the size has doubled keeps a large file that never changes from being copied each time.
    let needs_compaction =
        series.new_packs > MAX_PACKS || size_of_packs(&objects) > 2 * series.compacted_bytes;
    let kept = series.commits.clone();
    dir.save(SERIES_FILE, &all)?;
    if !needs_compaction {
        return Ok(());
    }

    view.prune_all_except(&kept, initial_commits)?;
    all.insert(
        number,
        Series { commits: kept, new_packs: 0, compacted_bytes: size_of_packs(&objects) },
    );
    dir.save(SERIES_FILE, &all)
}

/// Whether a ref is that of a run's last checkpoint.
pub(crate) fn is_latest_ref(name: &str) -> bool {
    matches!(name.split('/').collect::<Vec<_>>()[..], ["refs", "pcc", "runs", _, LATEST_REF_NAME])
}

/// Names checkpoints, the newest of which comes first: it gets the ref `latest`, the one before `latest.1`, and so on.
pub(crate) fn with_ref_names(latest: &str, commits: Vec<Oid>) -> Vec<(String, Oid)> {
    let name = |age| if age == 0 { latest.to_owned() } else { format!("{latest}.{age}") };
    commits.into_iter().enumerate().map(|(age, commit)| (name(age), commit)).collect()
}

/// Copies a run's checkpoints from its folder into the snapshot store.
pub fn archive(project: &Project, dir: &RunDir) -> Result<()> {
    let all = load_series(dir)?;
    if all.is_empty() {
        return Ok(());
    }
    let Some(manifest) = dir.load::<Manifest>(MANIFEST)? else { return Ok(()) };
    let repos = manifest.repositories(&project.repo)?;
    for (number, series) in all {
        let Some(source) = repos.get(number) else { continue };
        let view = source.repo.with_new_objects_in(&objects_dir(dir, number))?;
        let refs = with_ref_names(&dir.id.reference(LATEST_REF_NAME), series.commits);
        source.repo.snapshot_store()?.copy_from(&view, &refs, &source.given_commits)?;
    }
    Ok(())
}

/// Returns the last checkpoint that the store of a repository or submodule has of a run.
pub fn last_archived(repo: &Repo, run: &RunId) -> Result<Option<Oid>> {
    if !repo.has_snapshot_store() {
        return Ok(None);
    }
    repo.snapshot_store()?.resolve(&run.reference(LATEST_REF_NAME))
}

/// Archives the checkpoints of a run whose work could not be imported, and names the last one, if there is one.
pub fn archive_after_failed_import(project: &Project, run: &RunId) -> Vec<KeptRef> {
    let last = archive(project, &project.state.run_dir(run))
        .and_then(|()| last_archived(&project.repo, run))
        .or_trace("the last checkpoint is only in the run's folder");
    if last.flatten().is_none() {
        return Vec::new();
    }
    vec![KeptRef::new(
        "the last checkpoint, which `git pcc show` reads",
        run.reference(LATEST_REF_NAME),
    )]
}

/// Deletes the checkpoints of these runs, except for one that a run's summary has listed as kept.
pub fn delete_for_runs(project: &Project, runs: &[RunReport]) -> Result<()> {
    let is_deleted = |name: &String| {
        runs.iter().any(|run| {
            name.starts_with(&run.id.reference(LATEST_REF_NAME))
                && run.kept.iter().all(|kept| kept.reference != *name)
        })
    };
    for store in snapshots::all_stores(project)? {
        let names = store.refs("refs/pcc/runs")?.into_iter().map(|(name, _)| name);
        store.delete_refs(&names.filter(is_deleted).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// The newest checkpoint of each session that has an unfinished run.
pub struct LatestCheckpoints {
    /// The project, with a repository that can read those commits.
    pub project: Project,
    commits: HashMap<SessionName, Oid>,
}

impl LatestCheckpoints {
    pub fn load(project: &Project, agents: &LiveAgents, sessions: &[Session]) -> Result<Self> {
        let mut commits = HashMap::new();
        let mut object_dirs = Vec::new();
        for session in sessions {
            let Some(run) = agents.unfinished_run(session) else { continue };
            let dir = project.state.run_dir(&run.report.id);
            if let Some(commit) = latest(&dir) {
                commits.insert(session.name.clone(), commit);
                object_dirs.push(objects_dir(&dir, TOP_REPOSITORY));
            }
        }
        let mut project = project.clone();
        if !object_dirs.is_empty() {
            project.repo = project.repo.with_extra_object_dirs(&object_dirs)?;
        }
        Ok(Self { project, commits })
    }

    /// Returns the newest checkpoint of a session's unfinished run.
    pub fn checkpoint(&self, session: &Session) -> Option<&Oid> {
        self.commits.get(&session.name)
    }
}
