//! What must hold after each kill.

use std::collections::BTreeSet;
use std::path::Path;

use super::model::{LINE, Model, NOTES, SESSIONS};
use super::steps::Call;
use crate::support::{Finished, rows};

/// Errors that say what is so, rather than that something is broken.
const REFUSALS: &[&str] = &[
    "has other commits on top",
    "its folder is gone",
    " exists, in ",
    "there is no session",
    "saves the session as it is and goes back anyway",
];

impl Model {
    fn ask(&self, args: &[&str]) -> Finished {
        let args = args.iter().map(|it| it.to_string()).collect();
        self.call(&Call { folder: self.world.repo.clone(), args }, None)
    }

    #[track_caller]
    fn must(&self, args: &[&str]) -> Finished {
        let ended = self.ask(args);
        self.require(ended.code == 0, || format!("{args:?} fails"));
        ended
    }

    fn lines_of(&self, script: &str) -> BTreeSet<String> {
        let said =
            self.world.shell(&self.world.repo, &format!("set +e; exec 2>&1; {script}; true"));
        said.lines().map(str::to_owned).collect()
    }

    #[track_caller]
    fn finds_nothing(&self, what: &str, script: &str) {
        let found = self.lines_of(script);
        self.require(found.is_empty(), || format!("{what}: {found:#?}"));
    }

    pub fn check(&self, killed: &[Call]) {
        self.record("== checks".to_owned());
        // A run's files stay in its own folder until then.
        if self.world.repo.join(".git/pcc/runs").read_dir().is_ok_and(|mut it| it.next().is_some())
        {
            self.must(&["cleanup"]);
        }
        self.must(&["status", "--json"]);
        self.check_claims();
        self.check_nothing_is_half_done();
        self.check_nothing_is_lost();
        for call in killed {
            let ended = self.call(call, None);
            let is_refused = REFUSALS.iter().any(|it| ended.stderr.contains(it));
            self.require(ended.code < 2 || is_refused, || "it fails when tried again".to_owned());
        }
    }

    fn check_claims(&self) {
        let claims = self.must(&["claims", "--json"]).json();
        let held = rows(&claims["claims"], &["mode", "session", "path"]);
        let held: Vec<_> =
            held.iter().filter_map(|it| it.strip_prefix("exclusive ")?.split_once(' ')).collect();
        let clash = |(one, outer): &(&str, &str)| {
            held.iter().any(|(other, inner)| other != one && Path::new(inner).starts_with(outer))
        };
        self.require(!held.iter().any(clash), || format!("two hold one claim: {held:?}"));
    }

    fn check_nothing_is_half_done(&self) {
        self.finds_nothing("git fsck", "git fsck --no-dangling --no-progress");
        for name in ["state.db", "ledger.db"] {
            let file = self.world.repo.join(".git/pcc").join(name);
            if file.exists() {
                let database = rusqlite::Connection::open(file).unwrap();
                let said = database.query_row("PRAGMA integrity_check", [], |row| row.get(0));
                self.require(said == Ok("ok".to_owned()), || format!("{name}: {said:?}"));
            }
        }
        self.finds_nothing(
            "left behind",
            "find .git -path .git/pcc -prune -o -name '*.lock' -print
            ls .git/pcc/underway 2>/dev/null; ls -d ../repo.pcc/.pcc-* 2>/dev/null",
        );
        // Since nobody deletes a file, one that is missing is a checkout that stopped halfway.
        self.finds_nothing(
            "files are missing",
            r#"git worktree list --porcelain | sed -n 's/^worktree //p' | while read -r folder; do
                git --no-optional-locks -C "$folder" status --porcelain | grep -E '^(D | D|[AM]D)' | sed "s|^|$folder: |"
            done"#,
        );
    }

    fn check_nothing_is_lost(&self) {
        let in_each_repository =
            "for dir in .git .git/pcc-snapshots; do [ -e $dir/HEAD ] || continue";
        let reachable = self
            .lines_of(&format!("{in_each_repository}; git --git-dir=$dir rev-list --all; done"));
        let lost: Vec<_> = self.commits.lock().unwrap().difference(&reachable).cloned().collect();
        self.require(lost.is_empty(), || format!("LOST commits {lost:?}"));
        let found = self.lines_of(&format!(
            "{{ {in_each_repository}; git --git-dir=$dir rev-list --all --objects --no-object-names --filter=object:type=blob --filter-provided-objects |
                git --git-dir=$dir cat-file --batch; done; grep -rh --exclude-dir=.git . ~/repo ~/repo.pcc; }} | grep -aoE '{LINE}[0-9]{{5}}'"
        ));
        let lost: Vec<_> = self.lines.lock().unwrap().difference(&found).cloned().collect();
        self.require(lost.is_empty(), || format!("LOST lines {lost:?}"));
    }

    /// Every session can still be removed, and new work still lands.
    pub fn wind_up(&self) {
        self.commit(&self.world.repo);
        for name in SESSIONS {
            if self.world.names().iter().any(|it| it == name) {
                self.must(&["remove", "--force", name]);
            }
        }
        self.must(&["new", "last"]);
        self.world
            .shell(&self.world.worktree("last"), "touch last; git add .; git commit -qm Last");
        self.must(&["land", "last"]);
        self.world.collect_garbage();
        self.check(&[]);
        assert_eq!(self.world.repo.join("notes").read_dir().unwrap().count(), NOTES);
    }
}
