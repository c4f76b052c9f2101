//! The checks that must pass after each round of kills.

use std::collections::BTreeSet;
use std::path::Path;

use super::model::{LINE_PREFIX, Model, NOTE_FILES, SESSIONS};
use super::steps::Call;
use crate::support::{Finished, rows};

/// Parts of the errors with which a repeated command may rightly refuse. Any other error means that
/// something is broken.
const REFUSALS: &[&str] = &[
    "has other commits on top",
    "its folder is gone",
    " exists, in ",
    "there is no session",
    " has landed",
    " is taken",
    "saves the session as it is and goes back anyway",
];

/// The beginning of a shell loop over the repository and the snapshot store.
const IN_EACH_REPOSITORY: &str =
    "for dir in .git .git/pcc-snapshots; do [ -e $dir/HEAD ] || continue";

impl Model {
    pub fn run_pcc(&self, args: &[&str]) -> Finished {
        let args = args.iter().map(|arg| arg.to_string()).collect();
        self.call(&Call { folder: self.world.repo.clone(), args }, None)
    }

    #[track_caller]
    pub fn require_success(&self, args: &[&str]) -> Finished {
        let finished = self.run_pcc(args);
        self.require(finished.code == 0, || format!("{args:?} fails"));
        finished
    }

    /// Runs a shell script, which may fail, and returns the lines of its stdout and stderr.
    fn output_lines(&self, script: &str) -> BTreeSet<String> {
        let output =
            self.world.shell(&self.world.repo, &format!("set +e; exec 2>&1; {script}; true"));
        output.lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn require_no_output(&self, what: &str, script: &str) {
        let found = self.output_lines(script);
        self.require(found.is_empty(), || format!("{what}: {found:#?}"));
    }

    /// Checks that the repository has recovered, and that these killed commands can be run again.
    pub fn check(&self, killed: &[&Call]) {
        self.record("== checks".to_owned());
        // The files of a killed run stay in its own folder until `cleanup` recovers them.
        if self
            .world
            .repo
            .join(".git/pcc/runs")
            .read_dir()
            .is_ok_and(|mut runs| runs.next().is_some())
        {
            self.require_success(&["cleanup"]);
        }
        self.require_success(&["status", "--json"]);
        self.check_claims();
        self.check_tasks();
        self.check_nothing_is_half_done();
        self.check_nothing_is_lost();

        for call in killed {
            let finished = self.call(call, None);
            let is_refused = REFUSALS.iter().any(|refusal| finished.stderr.contains(refusal));
            self.require(finished.code < 2 || is_refused, || {
                "it fails when tried again".to_owned()
            });
        }
    }

    /// Checks that no two sessions hold overlapping exclusive claims.
    fn check_claims(&self) {
        let claims = self.require_success(&["claims", "--json"]).json();
        let held = rows(&claims["claims"], &["mode", "session", "path"]);
        let held: Vec<_> = held
            .iter()
            .filter_map(|claim| claim.strip_prefix("exclusive ")?.split_once(' '))
            .collect();
        let overlaps = |(session, path): &(&str, &str)| {
            held.iter().any(|(other_session, other_path)| {
                other_session != session && Path::new(other_path).starts_with(path)
            })
        };
        self.require(!held.iter().any(overlaps), || format!("two hold one claim: {held:?}"));
    }

    /// Checks that git's objects and the databases are intact, and that no lock, intent or partial
    /// checkout is left.
    fn check_nothing_is_half_done(&self) {
        self.require_no_output(
            "git fsck",
            &format!("{IN_EACH_REPOSITORY}; git --git-dir=$dir fsck --no-dangling --no-progress 2>&1 | grep -v ^notice:; done"),
        );
        for name in ["state.db", "ledger.db"] {
            let file = self.world.repo.join(".git/pcc").join(name);
            if file.exists() {
                let database = rusqlite::Connection::open(file).unwrap();
                let output = database.query_row("PRAGMA integrity_check", [], |row| row.get(0));
                self.require(output == Ok("ok".to_owned()), || format!("{name}: {output:?}"));
            }
        }
        self.require_no_output(
            "left behind",
            "find .git \\( -path .git/pcc -o -path .git/pcc-backlog \\) -prune -o -name '*.lock' -print
            ls .git/pcc/underway 2>/dev/null; ls -d ../repo.pcc/.pcc-* 2>/dev/null",
        );
        // Workers never delete a file, so a missing one means that a checkout stopped halfway.
        let mut missing = self.output_lines(
            r#"git worktree list --porcelain | sed -n 's/^worktree //p' | while read -r folder; do
                git --no-optional-locks -C "$folder" status --porcelain | grep -E '^(D | D|[AM]D)' | sed "s|^|$folder: |"
            done"#,
        );
        let taken_along = self.files_taken_along.lock().unwrap().clone();
        missing.retain(|line| !taken_along.iter().any(|name| line.ends_with(name)));
        self.require(missing.is_empty(), || format!("files are missing: {missing:#?}"));
    }

    /// Checks that every commit is reachable, and that every line is in a reachable blob or a file.
    fn check_nothing_is_lost(&self) {
        let reachable = self.output_lines(&format!(
            "{IN_EACH_REPOSITORY}; git --git-dir=$dir rev-list --all; done"
        ));
        let lost: Vec<_> = self.commits.lock().unwrap().difference(&reachable).cloned().collect();
        self.require(lost.is_empty(), || format!("LOST commits {lost:?}"));

        let found = self.output_lines(&format!(
            "{{ {IN_EACH_REPOSITORY}; git --git-dir=$dir rev-list --all --objects --no-object-names --filter=object:type=blob --filter-provided-objects |
                git --git-dir=$dir cat-file --batch; done; grep -rh --exclude-dir=.git . ~/repo ~/repo.pcc; }} | grep -aoE '{LINE_PREFIX}[0-9]{{5}}'"
        ));
        let lost: Vec<_> = self.lines.lock().unwrap().difference(&found).cloned().collect();
        self.require(lost.is_empty(), || format!("LOST lines {lost:?}"));
    }

    /// Checks that every session can still be removed, and that new work still lands.
    pub fn check_still_usable(&self) {
        self.commit(&self.world.repo);
        self.check_backlog_ends();
        for name in SESSIONS {
            if self.world.names().iter().any(|session| session == name) {
                self.require_success(&["remove", "--force", name]);
            }
        }
        self.require_success(&["new", "last"]);
        self.world
            .shell(&self.world.worktree("last"), "touch last; git add .; git commit -qm Last");
        self.require_success(&["land", "last"]);
        self.world.collect_garbage();
        self.check(&[]);
        assert_eq!(self.world.repo.join("notes").read_dir().unwrap().count(), NOTE_FILES);
    }
}
