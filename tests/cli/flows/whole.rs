//! Goes through a day's work, from `install` to `uninstall`.

use std::path::{Path, PathBuf};

use super::Kind;
use crate::support::{World, assert_has, eventually, rows, tree};

/// A script that commits the first files. `docs/` is what a sparse checkout leaves out. The files
/// are checked out again to get git's line ends.
pub const FIRST_FILES: &str = r"
    mkdir src docs
    printf 'import os\n\n\ndef fee():\n    return 1\n' > src/app.py
    printf 'one\n' > 'src/né e.txt'; printf 'guide\n' > docs/guide.txt; printf '.env\n' > .gitignore
    git add -A; git commit -qm Begin; rm -r src docs; git checkout -q .";

const SETTINGS: &str =
    "cat .git/config .git/info/exclude; ls -A . .git/hooks; cat .git/info/attributes || true";

struct Day<'a> {
    world: &'a World,
    kind: Kind,
}

pub fn flow(world: &World, kind: Kind) {
    let day = Day { world, kind };
    let settings = world.shell(&world.repo, SETTINGS);
    world.pcc(&["install", "--hooks", "--mcp"]).exits(0);
    let [ann, bob] = day.start_two_sessions();
    day.claim_and_forecast(&ann, &bob);
    day.work_in_a_sandbox();
    day.merge_by_structure();
    day.rebase_with_uncommitted_work(&ann);
    day.land();
    day.resolve_a_conflict(&bob);
    day.remove_and_undo(&ann);
    day.clean_up(&ann);
    world.pcc(&["uninstall"]).exits(0);
    assert_eq!(world.shell(&world.repo, SETTINGS), settings);
    world.git(&["fsck", "--strict", "--no-dangling"]);
}

impl Day<'_> {
    /// Converts a text to the line ends of this repository's checkouts.
    fn text(&self, text: &str) -> String {
        text.replace('\n', if self.kind.autocrlf { "\r\n" } else { "\n" })
    }

    /// Writes a file through the shell, so that it belongs to the user that the world runs as.
    fn write(&self, folder: &Path, path: &str, text: &str) {
        self.world.shell(folder, &format!("printf %s '{}' > '{path}'", self.text(text)));
    }

    fn commit_app(&self, folder: &Path, imports: &[&str], fee: u32) {
        self.write(folder, "src/app.py", &app(imports, fee));
        self.world.git_in(folder, &["commit", "-qam", &format!("Import {imports:?}")]);
    }

    #[track_caller]
    fn assert_app(&self, folder: &Path, imports: &[&str], fee: u32) {
        assert_eq!(self.world.read(folder.join("src/app.py")), self.text(&app(imports, fee)));
        assert_eq!(folder.join("docs").exists(), !self.kind.sparse);
    }

    fn status(&self, folder: &Path) -> String {
        self.world.git_in(folder, &["-c", "core.quotePath=false", "status", "--porcelain"])
    }

    fn start_two_sessions(&self) -> [PathBuf; 2] {
        let [ann, bob] = ["ann", "bob"].map(|name| self.world.session(name, "true"));
        assert_eq!(ann, self.world.worktree("ann"));
        self.assert_app(&ann, &["os"], 1);
        if self.kind.submodule {
            self.world.git_in(&ann, &["submodule", "update", "-q", "--init"]);
        }
        self.commit_app(&ann, &["os", "re"], 2);
        self.commit_app(&bob, &["os"], 3);
        [ann, bob]
    }

    fn claim_and_forecast(&self, ann: &Path, bob: &Path) {
        let world = self.world;
        world.pcc_in(ann, &["claim", "--exclusive", "src/app.py::fee"]).exits(0);
        world.pcc_in(bob, &["claim", "--exclusive", "src/app.py"]).exits(1).says("ann");
        let forecast = world.pcc(&["forecast", "--json"]).json();
        let found = rows(&forecast["conflicts"], &["between", "path", "symbol"]);
        assert_eq!(found, ["[ann,bob] src/app.py fee"]);
    }

    fn work_in_a_sandbox(&self) {
        let script = r"sed -i '1{p;s/os/sys/}' src/app.py; git commit -qam 'Import sys'
            sed -i s/guide/manual/ docs/guide.txt";
        self.world.sh(&[], script).exits(0).says("2 commits on pcc/job");
        let folder = self.world.worktree("job");
        self.assert_app(&folder, &["os", "sys"], 1);
        assert_eq!(self.world.show("pcc/job:docs/guide.txt"), "manual");
        assert_eq!(self.status(&folder), "");
    }

    /// Merges with plain git, which calls git-pcc as its merge driver.
    fn merge_by_structure(&self) {
        let main = &self.world.repo;
        self.commit_app(main, &["os", "pwd"], 1);
        self.world.git(&["merge", "-q", "--no-edit", "pcc/job"]);
        self.assert_app(main, &["os", "pwd", "sys"], 1);
        self.world.assert_row("job", serde_json::json!({ "merged": true }));
    }

    fn rebase_with_uncommitted_work(&self, ann: &Path) {
        self.write(ann, "src/né e.txt", "one\nstaged\n");
        self.world.git_in(ann, &["add", "src"]);
        self.write(ann, "src/né e.txt", "one\nstaged\nunstaged\n");
        self.write(ann, "src/untracked", "new\n");
        self.write(ann, ".env", "ignored\n");
        self.world.pcc(&["rebase", "ann"]).exits(0);
        assert_eq!(
            self.world.git(&["rev-parse", "pcc/ann^"]),
            self.world.git(&["rev-parse", "main"])
        );
        self.assert_uncommitted_work(ann);
    }

    #[track_caller]
    fn assert_uncommitted_work(&self, ann: &Path) {
        self.assert_app(ann, &["os", "pwd", "re", "sys"], 2);
        assert_eq!(self.status(ann), "MM \"src/né e.txt\"\n?? src/untracked");
        assert_eq!(self.world.git_in(ann, &["show", ":src/né e.txt"]), "one\nstaged");
        assert_eq!(self.world.read(ann.join("src/né e.txt")), self.text("one\nstaged\nunstaged\n"));
    }

    fn land(&self) {
        let world = self.world;
        let before = self.world.git(&["rev-parse", "main"]);
        world.pcc(&["land", "ann", "--check", "grep 'return 1' src/app.py"]).exits(1);
        assert_eq!(world.git(&["rev-parse", "main"]), before);
        let check = "grep 'return 2' src/app.py && grep manual docs/guide.txt";
        world.pcc(&["land", "ann", "--squash", "--check", check]).exits(0);
        self.assert_app(&world.repo, &["os", "pwd", "re", "sys"], 2);
        assert_eq!(self.status(&world.repo), "");
        assert_eq!(world.pcc(&["claims", "--json"]).json()["claims"], serde_json::json!([]));
    }

    fn resolve_a_conflict(&self, bob: &Path) {
        let world = self.world;
        self.write(bob, "src/né e.txt", "one\nwaiting\n");
        world.pcc_in(bob, &["rebase"]).exits(1);
        let report = world.pcc_in(bob, &["conflicts", "--json"]).exits(1).json();
        assert_eq!(rows(&report["files"], &["path"]), ["src/app.py"]);
        let hunk = &report["files"][0]["hunks"][0];
        assert_eq!(hunk["symbol"], "fee");
        let keeps_bobs =
            |suggestion: &&serde_json::Value| suggestion["text"] == self.text("    return 3\n");
        let suggestion = hunk["suggestions"].as_array().unwrap().iter().find(keeps_bobs);
        let id = suggestion.unwrap_or_else(|| panic!("{hunk:#}"))["id"].as_str().unwrap();
        world.pcc_in(bob, &["conflicts", "--apply", id, "--continue"]).exits(0);
        self.assert_app(bob, &["os", "pwd", "re", "sys"], 3);
        assert_eq!(world.git(&["rev-parse", "pcc/bob^"]), world.git(&["rev-parse", "main"]));
        assert_eq!(self.status(bob), " M \"src/né e.txt\"");
        assert_eq!(world.read(bob.join("src/né e.txt")), self.text("one\nwaiting\n"));
    }

    fn remove_and_undo(&self, ann: &Path) {
        let world = self.world;
        let files = tree(ann, false);
        world.pcc(&["remove", "ann"]).exits(1).says("src/untracked");
        world.pcc(&["remove", "--force", "ann"]).exits(0);
        assert!(!ann.exists());
        world.pcc(&["undo"]).exits(0);
        assert_eq!(tree(ann, false), files);
        self.assert_uncommitted_work(ann);
        if self.kind.submodule {
            assert_has(&world.git_in(&ann.join("library"), &["log", "--format=%s"]), "Library");
        }
    }

    fn clean_up(&self, ann: &Path) {
        let world = self.world;
        world.shell(ann, "git reset -q --hard; git clean -qfx");
        // A hook's work in the background counts as a program that runs there.
        eventually("the merged sessions are gone", || {
            world.pcc(&["cleanup"]).exits(0);
            world.names() == ["main", "bob"]
        });
        assert_eq!(world.git(&["branch", "--format=%(refname:short)"]), "main\npcc/bob");
        world.assert_no_sandbox();
    }
}

fn app(imports: &[&str], fee: u32) -> String {
    let imports: String = imports.iter().map(|name| format!("import {name}\n")).collect();
    format!("{imports}\n\ndef fee():\n    return {fee}\n")
}
