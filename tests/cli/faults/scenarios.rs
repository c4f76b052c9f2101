//! The scenarios that faults are injected into: each command that changes something, with work
//! around it that could be lost.

/// A git-pcc command, and the state of the repository in which it runs.
pub struct Scenario {
    pub name: &'static str,
    /// The shell scripts that prepare the repository, after [`COMMON`].
    pub setup: &'static [&'static str],
    /// The folder that the command runs in, relative to the home folder.
    pub folder: &'static str,
    pub args: &'static [&'static str],
}

/// The setup that every scenario starts with. The data files take several disk blocks each, and lie
/// on both sides of `src/` in git's order.
pub const COMMON: &str = r"
    mkdir src
    printf 'import os\n\n\ndef run():\n    return 1\n' > src/app.py
    seq 4000 > data; seq 5000 > src/data; seq 3000 > table
    git add -A; git commit -qm Begin
    git pcc new job";

/// Commits work in the session `job`.
const COMMITTED: &str = r"(
    cd ../repo.pcc/job
    sed -i '1a import json' src/app.py; seq 9000 > data; seq 9500 > src/data; seq 50 > src/added
    git add -A; git commit -qm Work)";

/// Leaves staged, unstaged and untracked work in the session `job`.
const UNCOMMITTED: &str = r"(
    cd ../repo.pcc/job
    echo staged >> README.md; git add README.md; echo unstaged >> README.md
    seq 7 7 20000 > src/untracked)";

/// Adds a commit to `main` that only a structural merge can combine with [`COMMITTED`].
const MAIN_MOVED: &str = r"
    sed -i '1a import sys' src/app.py; seq 8000 > table; seq 8500 > src/more; seq 7000 > list
    git add -A; git commit -qm Move; echo mine > notes";

/// Leaves the session `job` in a merge that has stopped on a conflict.
const STOPPED: &str = "! git -C ../repo.pcc/job merge main";

/// Writes the base and the two sides for `merge-file`.
const THREE_FILES: &str = r"
    seq -f 'n%g = 1' 400 >> src/app.py; cp src/app.py src/base.py
    sed '1a import json' src/base.py > src/ours.py
    { sed '1a import sys' src/base.py; seq -f 'm%g = 1' 1500; } > src/theirs.py";

const JOB_FOLDER: &str = "repo.pcc/job";
const SANDBOX_SCRIPT: &str = "seq 6000 > data; seq 6500 > src/data; seq 60 > src/made";

pub const SANDBOX: Scenario = Scenario {
    name: "sandbox",
    setup: &[UNCOMMITTED],
    folder: "repo",
    args: &["sandbox", "--name", "job", "--", "sh", "-ec", SANDBOX_SCRIPT],
};

pub const CHECKED_LANDING: Scenario = Scenario {
    name: "land with a check",
    setup: &[COMMITTED, MAIN_MOVED],
    folder: "repo",
    args: &["land", "job", "--check", "grep -q json src/app.py"],
};

const fn in_main_checkout(
    name: &'static str,
    setup: &'static [&'static str],
    args: &'static [&'static str],
) -> Scenario {
    Scenario { name, setup, folder: "repo", args }
}

pub const ALL: &[Scenario] = &[
    in_main_checkout("new", &[], &["new", "other"]),
    Scenario { name: "claim", setup: &[], folder: JOB_FOLDER, args: &["claim", "src/app.py::run"] },
    SANDBOX,
    in_main_checkout("rebase", &[COMMITTED, UNCOMMITTED, MAIN_MOVED], &["rebase", "job"]),
    in_main_checkout("land", &[COMMITTED, UNCOMMITTED, MAIN_MOVED], &["land", "job"]),
    CHECKED_LANDING,
    in_main_checkout("remove", &[COMMITTED, UNCOMMITTED], &["remove", "--force", "job"]),
    in_main_checkout("cleanup", &[COMMITTED, "git merge -q pcc/job"], &["cleanup"]),
    in_main_checkout(
        "undo a removal",
        &[COMMITTED, UNCOMMITTED, "git pcc remove --force job"],
        &["undo"],
    ),
    in_main_checkout(
        "undo a rebase",
        &[COMMITTED, UNCOMMITTED, MAIN_MOVED, "git pcc rebase job"],
        &["undo"],
    ),
    in_main_checkout("undo a landing", &[COMMITTED, MAIN_MOVED, "git pcc land job"], &["undo"]),
    Scenario {
        name: "conflicts",
        setup: &[COMMITTED, MAIN_MOVED, STOPPED, "echo mine > ../repo.pcc/job/notes"],
        folder: JOB_FOLDER,
        args: &["conflicts", "--apply"],
    },
    in_main_checkout(
        "merge-file",
        &[THREE_FILES],
        &["merge-file", "src/base.py", "src/ours.py", "src/theirs.py", "--path", "app.py"],
    ),
    in_main_checkout("install", &[], &["install", "--hooks", "--mcp"]),
];
