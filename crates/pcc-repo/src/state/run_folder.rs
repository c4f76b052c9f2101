//! Reads and writes the marker files in the folder of an unfinished run, and decodes the run's state from them.
//! Any process can use them to reach or finish the run, even without the database.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{Outcome, RunId, RunReport, files};
use pcc_store::{RunDir, StateDir};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::manifest::{ImportedWork, MANIFEST, Manifest, WalkAwayJob};

/// How a run stands, as far as this machine's files tell. No provider is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    /// The folder has no readable manifest. It is gone, is being created or removed, or belongs to a check.
    Absent,
    /// A supervisor is still creating and provisioning the sandbox.
    Starting,
    /// A process is supervising, following or finishing the run.
    Running,
    /// The user has paused the sandbox.
    Paused,
    /// The run was started with `--walk-away`, and goes on in its sandbox with no process following it.
    WalkedAway,
    /// The provider has said that a walk-away run has ended, and its work has not been imported yet.
    AwaitingCollection,
    /// The supervisor has died, and `cleanup` has not finished the run yet.
    Orphaned,
    /// The run has ended, and its files are kept because its work could not be imported.
    ImportFailed,
}

/// How far a run has come, whoever owns its folder. It tells recovery where to take over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStage {
    /// The sandbox is not fully seeded. Its files are not work yet, and would read as deletions.
    Provisioning,
    /// The sandbox may hold work, and nobody has recorded how its program ended.
    Started,
    /// The program runs as a job that needs no supervisor, and nobody has recorded how it ended.
    WalkedAway,
    /// The program's ending is on record, and its work is still only in the sandbox.
    Ended,
    /// The work is in the host's repository, so the sandbox is no longer needed.
    Imported,
}

/// Everything that a run's folder says about the run at one moment.
pub struct RunFolderContents {
    pub manifest: Manifest,
    pub report: RunReport,
    pub state: RunState,
}

/// The folder of one unfinished run, `pcc/runs/ID/`. It need not exist.
#[derive(Clone, Debug)]
pub struct RunFolder {
    dir: RunDir,
    /// The file that a remote provider creates, beside its record of the sandbox, when the user pauses it.
    pause_marker: PathBuf,
}

impl RunFolder {
    pub fn of(state_dir: &StateDir, id: &RunId) -> Self {
        let pause_marker = state_dir.remote_dir().join(format!("{id}.paused"));
        Self { dir: state_dir.run_dir(id), pause_marker }
    }

    /// Lists the folders of the runs that have not been cleared away.
    pub fn all(state_dir: &StateDir) -> Vec<Self> {
        state_dir.run_dirs().iter().map(|dir| Self::of(state_dir, &dir.id)).collect()
    }

    pub fn id(&self) -> &RunId {
        &self.dir.id
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// The untyped directory, which has the owner's lock and heartbeat.
    pub fn dir(&self) -> &RunDir {
        &self.dir
    }

    pub fn state(&self) -> RunState {
        self.read().map_or(RunState::Absent, |contents| contents.state)
    }

    /// Reads the manifest, the report so far and the state together. Returns `None` without a readable manifest.
    pub fn read(&self) -> Option<RunFolderContents> {
        // The lock is tested first, because a finishing run removes its manifest before it releases its lock.
        let is_owned = self.dir.is_owned();
        let manifest = self.manifest().load().ok()??;
        let report = self.report_so_far(&manifest);

        let state = if is_owned {
            if self.is_paused() {
                RunState::Paused
            } else if self.started().exists() {
                RunState::Running
            } else {
                RunState::Starting
            }
        } else if report.outcome == Outcome::ImportFailed {
            RunState::ImportFailed
        } else if report.outcome != Outcome::Running || !self.is_walk_away() {
            RunState::Orphaned
        } else if self.seen_to_end().exists() {
            RunState::AwaitingCollection
        } else {
            RunState::WalkedAway
        };
        Some(RunFolderContents { manifest, report, state })
    }

    pub fn stage(&self) -> RunStage {
        if !self.started().exists() {
            RunStage::Provisioning
        } else if self.imported_work().exists() {
            RunStage::Imported
        } else if self.ending().exists() {
            RunStage::Ended
        } else if self.is_walk_away() {
            RunStage::WalkedAway
        } else {
            RunStage::Started
        }
    }

    /// Whether the run was started with `--walk-away`. This stays true after it has ended.
    pub fn is_walk_away(&self) -> bool {
        self.walk_away_job().exists()
    }

    /// Whether the user, rather than the provider, has paused the sandbox.
    pub fn is_paused(&self) -> bool {
        self.pause_marker.exists()
    }

    /// Whether some process has found out that the program has ended.
    pub fn is_known_to_have_ended(&self) -> bool {
        self.seen_to_end().exists() || self.ending().exists()
    }

    /// Returns the recorded ending, or else the first report with the duration and the cost so far.
    pub fn report_so_far(&self, manifest: &Manifest) -> RunReport {
        if let Ok(Some(ending)) = self.ending().load() {
            return ending;
        }
        let started_at = manifest.report.started_at;
        let elapsed = started_at.duration_until(self.dir.last_heartbeat().unwrap_or(started_at));
        RunReport {
            cost_usd: self.model_cost().load().ok().flatten(),
            duration_ms: elapsed.as_millis().try_into().unwrap_or(0),
            ..manifest.report.clone()
        }
    }

    /// Deletes the folder. The manifest goes first, so that a half-deleted folder is not taken for a run.
    pub fn remove(&self) -> Result<()> {
        self.dir.remove(MANIFEST)
    }

    pub fn manifest(&self) -> JsonFile<'_, Manifest> {
        self.json_file(MANIFEST)
    }

    /// The marker that is created once the sandbox is fully seeded.
    pub fn started(&self) -> Marker<'_> {
        self.marker("started")
    }

    /// The marker with which another process asks the supervisor to stop the run.
    pub fn stop_request(&self) -> Marker<'_> {
        self.marker("stop")
    }

    /// What a process needs to follow a walk-away run.
    pub fn walk_away_job(&self) -> JsonFile<'_, WalkAwayJob> {
        self.json_file("away.json")
    }

    /// The marker that is created once a walk-away run's program has started in its sandbox.
    pub fn job_started(&self) -> Marker<'_> {
        self.marker("job-started")
    }

    /// The marker that is created once the provider has said that a walk-away run has ended.
    pub fn seen_to_end(&self) -> Marker<'_> {
        self.marker("seen-to-end")
    }

    /// The marker that is written each time a command fails to collect a walk-away run in passing.
    pub fn collection_failed(&self) -> Marker<'_> {
        self.marker("collection-failed")
    }

    /// The time that `sandbox extend` has added to the run's limit.
    pub fn extension(&self) -> JsonFile<'_, Duration> {
        self.json_file("extension.json")
    }

    /// What has been charged for the sandbox so far, in dollars.
    pub fn sandbox_cost(&self) -> JsonFile<'_, f64> {
        self.json_file("rent.json")
    }

    /// What the model has cost so far, in dollars.
    pub fn model_cost(&self) -> JsonFile<'_, f64> {
        self.json_file("cost.json")
    }

    /// What an agent at the user's terminal waits for them to answer, if anything.
    pub fn question(&self) -> JsonFile<'_, Option<String>> {
        self.json_file("question.json")
    }

    /// The report as it stood when the program ended.
    pub fn ending(&self) -> JsonFile<'_, RunReport> {
        self.json_file("ending.json")
    }

    /// The marker that is created once the sandbox of a repair holds finished work.
    pub fn repair_finished(&self) -> Marker<'_> {
        self.marker("repair-finished")
    }

    /// Whether the last checkpoint may have been taken in the middle of a merge or a rebase.
    pub fn is_checkpoint_unfinished(&self) -> JsonFile<'_, bool> {
        self.json_file("checkpoint-unfinished.json")
    }

    /// When the work was first exported.
    pub fn export_time(&self) -> JsonFile<'_, Timestamp> {
        self.json_file("export-time.json")
    }

    /// The work, once all of it is in the host's repository.
    pub fn imported_work(&self) -> JsonFile<'_, ImportedWork> {
        self.json_file("harvest.json")
    }

    fn marker(&self, name: &'static str) -> Marker<'_> {
        Marker { dir: &self.dir, name }
    }

    fn json_file<T>(&self, name: &'static str) -> JsonFile<'_, T> {
        JsonFile { dir: &self.dir, name, value_type: PhantomData }
    }
}

/// An empty file in a run's folder, whose existence is the information.
pub struct Marker<'a> {
    dir: &'a RunDir,
    name: &'static str,
}

impl Marker<'_> {
    pub fn exists(&self) -> bool {
        self.dir.has_file(self.name)
    }

    pub fn create(&self) -> Result<()> {
        self.dir.create_marker(self.name)
    }

    /// When the marker was last created, if it exists.
    pub fn modified_at(&self) -> Option<Timestamp> {
        files::modified(&self.dir.path().join(self.name))
    }
}

/// A file in a run's folder that holds one `T` as JSON.
pub struct JsonFile<'a, T> {
    dir: &'a RunDir,
    name: &'static str,
    value_type: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> JsonFile<'_, T> {
    pub fn exists(&self) -> bool {
        self.dir.has_file(self.name)
    }

    /// Returns `None` if the file does not exist.
    pub fn load(&self) -> Result<Option<T>> {
        self.dir.load(self.name)
    }

    pub fn save(&self, value: &T) -> Result<()> {
        self.dir.save(self.name, value)
    }
}

#[cfg(test)]
mod tests {
    use pcc_core::{DiffStat, Oid};
    use pcc_store::Lock;
    use serde_json::json;
    use tempfile::TempDir;

    use super::*;

    /// Creates the folder of a run that has only just begun, and returns it with its owner's lock.
    fn begin_run(common_dir: &TempDir) -> (RunFolder, Lock) {
        let id = RunId::random();
        let folder = RunFolder::of(&StateDir::of(common_dir.path()), &id);
        let owner = folder.dir().create().unwrap();
        assert_eq!(folder.state(), RunState::Absent);

        let manifest = json!({
            "report": {
                "id": id, "name": "fix", "branch": "pcc/fix", "provider": "e2b", "task": "Fix it", "dry_run": false,
                "outcome": Outcome::Running, "started_at": "2030-01-01T00:00:00Z", "duration_ms": 0, "resumable": false,
                "start_commit": "1".repeat(40), "commit_count": 0, "commits": [], "diffstat": DiffStat::default(),
                "flagged": [], "kept": [], "refused_hosts": [],
            },
            "worktree": "/work/fix", "submodules": [], "identity": { "name": "Ann", "email": "ann@example.com" },
            "options": {}, "share_objects": false, "lifetime_seconds": 60, "ports": [], "env": [],
        });
        folder.manifest().save(&serde_json::from_value(manifest).unwrap()).unwrap();
        (folder, owner)
    }

    fn walk_away(folder: &RunFolder) {
        folder.started().create().unwrap();
        let minute = Duration::from_secs(60);
        let job = WalkAwayJob {
            timeout: minute,
            checkpoint_interval: minute,
            agent: None,
            earlier_cost: 0.0,
            setup: None,
        };
        folder.walk_away_job().save(&job).unwrap();
    }

    fn end(folder: &RunFolder, outcome: Outcome) {
        let report = folder.read().unwrap().report;
        folder.ending().save(&RunReport { outcome, ..report }).unwrap();
    }

    #[test]
    fn a_supervised_run_is_orphaned_once_its_owner_is_gone() {
        let common_dir = TempDir::new().unwrap();
        let (folder, owner) = begin_run(&common_dir);
        assert_eq!(folder.state(), RunState::Starting);
        folder.started().create().unwrap();
        assert_eq!(folder.state(), RunState::Running);
        drop(owner);
        assert_eq!(folder.state(), RunState::Orphaned);
    }

    #[test]
    fn a_run_is_paused_while_its_provider_has_marked_it() {
        let common_dir = TempDir::new().unwrap();
        let (folder, _owner) = begin_run(&common_dir);
        folder.started().create().unwrap();
        let records = StateDir::of(common_dir.path()).remote_dir();
        std::fs::create_dir_all(&records).unwrap();
        std::fs::write(records.join(format!("{}.paused", folder.id())), "").unwrap();
        assert_eq!(folder.state(), RunState::Paused);
    }

    #[test]
    fn a_walk_away_run_needs_no_owner_until_its_ending_is_recorded() {
        let common_dir = TempDir::new().unwrap();
        let (folder, owner) = begin_run(&common_dir);
        walk_away(&folder);
        drop(owner);
        assert_eq!(folder.state(), RunState::WalkedAway);
        folder.seen_to_end().create().unwrap();
        assert_eq!(folder.state(), RunState::AwaitingCollection);
        end(&folder, Outcome::Success);
        assert_eq!(folder.state(), RunState::Orphaned);
    }

    #[test]
    fn a_run_whose_import_failed_is_not_an_orphan() {
        let common_dir = TempDir::new().unwrap();
        let (folder, owner) = begin_run(&common_dir);
        end(&folder, Outcome::ImportFailed);
        drop(owner);
        assert_eq!(folder.state(), RunState::ImportFailed);
    }

    #[test]
    fn the_stage_is_the_last_step_on_record() {
        let common_dir = TempDir::new().unwrap();
        let (folder, _owner) = begin_run(&common_dir);
        assert_eq!(folder.stage(), RunStage::Provisioning);
        folder.started().create().unwrap();
        assert_eq!(folder.stage(), RunStage::Started);
        walk_away(&folder);
        assert_eq!(folder.stage(), RunStage::WalkedAway);
        end(&folder, Outcome::Success);
        assert_eq!(folder.stage(), RunStage::Ended);
        let tip = Oid::parse(&"2".repeat(40)).unwrap();
        folder.imported_work().save(&ImportedWork::at_tip(tip)).unwrap();
        assert_eq!(folder.stage(), RunStage::Imported);
    }
}
