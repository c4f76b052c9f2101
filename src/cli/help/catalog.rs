//! The group of each command, and its examples. Help, the man page and `docs/commands.md` all come from here.

/// A heading in the list of commands.
pub struct Group {
    pub title: &'static str,
    /// Each example is of the command that it names. Commands are listed in the order of their first example.
    pub examples: &'static [&'static str],
}

pub const GROUPS: &[Group] = &[
    Group {
        title: "Start work",
        examples: &[
            "git pcc start",
            "git pcc start login -- --model opus",
            "git pcc start login --sandbox",
            "git pcc new search --base origin/main",
            "git pcc sandbox --name auth --prompt-file PLAN.md",
            "git pcc sandbox --task 'add auth' --task 'add tests' --after add-auth --budget 10",
            "git pcc sandbox --allow-host npm -- npm update",
            "git pcc sandbox --provider e2b --walk-away --prompt-file PLAN.md",
            "git pcc sandbox run --detach --name docs --prompt 'update the docs'",
            "git pcc sandbox resume auth --prompt 'now add tests'",
            "git pcc sandbox list --all",
            "git pcc sandbox logs --follow auth",
            "git pcc sandbox download auth --output ../reports 'coverage/*'",
            "git pcc sandbox kill auth",
            "git pcc sandbox collect auth",
            "git pcc sandbox pause auth",
            "git pcc sandbox unpause auth",
            "git pcc sandbox extend auth --by 30m",
            "git pcc sandbox shell auth -- git status",
            "git pcc sandbox image --build-arg PACKAGES=make",
        ],
    },
    Group {
        title: "See the state of the work",
        examples: &[
            "git pcc status",
            "git pcc status --all --json",
            "git pcc dashboard --bell",
            "git pcc diff login --stat",
            "git pcc diff login -- src/",
            "git pcc path login",
            "git pcc budget",
            "git pcc stats --months 3 --csv",
        ],
    },
    Group {
        title: "Keep agents out of each other's way",
        examples: &[
            "git pcc claim --exclusive src/db.rs::Store::open 'migrations/*.sql' -m 'adding a pool'",
            "git pcc release src/db.rs",
            "git pcc claims --session login",
            "git pcc forecast",
            "git pcc send login 'open() returns a pool now'",
            "git pcc inbox login",
            "git pcc merges --check login",
            "git pcc merges --watch --once",
            "git pcc subscribe login",
        ],
    },
    Group {
        title: "Bring the work together",
        examples: &[
            "git pcc rebase --all",
            "git pcc conflicts",
            "git pcc conflicts --apply --continue",
            "git pcc conflicts --apply 3fa91c2",
            "git pcc compare login search",
            "git pcc land --all --check 'cargo test'",
            "git pcc land login --squash",
            "git pcc pr login --ready",
        ],
    },
    Group {
        title: "Finish and undo",
        examples: &[
            "git pcc stop login",
            "git pcc remove --force login",
            "git pcc cleanup --dry-run",
            "git pcc log login",
            "git pcc show 12 notes.txt",
            "git pcc undo",
            "git pcc undo 12 --dry-run",
        ],
    },
    Group {
        title: "Set up",
        examples: &[
            "git pcc demo",
            "git pcc doctor",
            "git pcc install",
            "git pcc install --alias --shell zsh",
            "git pcc uninstall --dry-run",
            "git pcc config list",
            "git pcc config get worktree.root",
            "git pcc config set worktree.copyFiles .env target/",
            "git pcc config unset worktree.copyFiles",
            "git pcc config approve",
            "git pcc templates list",
            "git pcc templates show node",
            "git pcc templates suggest",
            "git pcc templates create shop --from node --setup 'npm run codegen'",
            "git pcc templates export shop --output shop.toml",
            "git pcc templates delete shop",
            "git pcc templates import shop.toml",
            "git pcc completions bash",
        ],
    },
    Group {
        title: "Called by git and by agents",
        examples: &[
            "git pcc merge-file base.rs ours.rs theirs.rs --path src/db.rs",
            "git pcc mcp",
            "git pcc hook post-commit",
        ],
    },
];
