//! Each command that changes things, with work around it that could be lost.

pub struct Scene {
    pub name: &'static str,
    /// Shell lines that follow [`COMMON`].
    pub setup: &'static [&'static str],
    /// Under the home folder.
    pub folder: &'static str,
    pub args: &'static [&'static str],
}

/// The data files take several blocks each, and lie on both sides of `src/` in git's order.
pub const COMMON: &str = r"
    mkdir src
    printf 'import os\n\n\ndef run():\n    return 1\n' > src/app.py
    seq 4000 > data; seq 5000 > src/data; seq 3000 > table
    git add -A; git commit -qm Begin
    git pcc new job";

const COMMITTED: &str = r"(
    cd ../repo.pcc/job
    sed -i '1a import json' src/app.py; seq 9000 > data; seq 9500 > src/data; seq 50 > src/added
    git add -A; git commit -qm Work)";

const UNCOMMITTED: &str = r"(
    cd ../repo.pcc/job
    echo staged >> README.md; git add README.md; echo unstaged >> README.md
    seq 7 7 20000 > src/untracked)";

const MAIN_MOVED: &str = r"
    sed -i '1a import sys' src/app.py; seq 8000 > table; seq 8500 > src/more; seq 7000 > list
    git add -A; git commit -qm Move; echo mine > notes";

const STOPPED: &str = "! git -C ../repo.pcc/job merge main";

const THREE_FILES: &str = r"
    seq -f 'n%g = 1' 400 >> src/app.py; cp src/app.py src/base.py
    sed '1a import json' src/base.py > src/ours.py
    { sed '1a import sys' src/base.py; seq -f 'm%g = 1' 1500; } > src/theirs.py";

const JOB: &str = "repo.pcc/job";
const WORK: &str = "seq 6000 > data; seq 6500 > src/data; seq 60 > src/made";

pub const SANDBOX: Scene = Scene {
    name: "sandbox",
    setup: &[UNCOMMITTED],
    folder: "repo",
    args: &["sandbox", "--name", "job", "--", "sh", "-ec", WORK],
};

pub const CHECKED_LANDING: Scene = Scene {
    name: "land with a check",
    setup: &[COMMITTED, MAIN_MOVED],
    folder: "repo",
    args: &["land", "job", "--check", "grep -q json src/app.py"],
};

const fn at_home(
    name: &'static str,
    setup: &'static [&'static str],
    args: &'static [&'static str],
) -> Scene {
    Scene { name, setup, folder: "repo", args }
}

pub const ALL: &[Scene] = &[
    at_home("new", &[], &["new", "other"]),
    Scene { name: "claim", setup: &[], folder: JOB, args: &["claim", "src/app.py::run"] },
    SANDBOX,
    at_home("rebase", &[COMMITTED, UNCOMMITTED, MAIN_MOVED], &["rebase", "job"]),
    at_home("land", &[COMMITTED, UNCOMMITTED, MAIN_MOVED], &["land", "job"]),
    CHECKED_LANDING,
    at_home("remove", &[COMMITTED, UNCOMMITTED], &["remove", "--force", "job"]),
    at_home("cleanup", &[COMMITTED, "git merge -q pcc/job"], &["cleanup"]),
    at_home("undo a removal", &[COMMITTED, UNCOMMITTED, "git pcc remove --force job"], &["undo"]),
    at_home(
        "undo a rebase",
        &[COMMITTED, UNCOMMITTED, MAIN_MOVED, "git pcc rebase job"],
        &["undo"],
    ),
    at_home("undo a landing", &[COMMITTED, MAIN_MOVED, "git pcc land job"], &["undo"]),
    Scene {
        name: "conflicts",
        setup: &[COMMITTED, MAIN_MOVED, STOPPED, "echo mine > ../repo.pcc/job/notes"],
        folder: JOB,
        args: &["conflicts", "--apply"],
    },
    at_home(
        "merge-file",
        &[THREE_FILES],
        &["merge-file", "src/base.py", "src/ours.py", "src/theirs.py", "--path", "app.py"],
    ),
    at_home("install", &[], &["install", "--hooks", "--mcp"]),
];
