//! Nothing private reaches a default sandbox or a mirror push.
//!
//! Set `PCC_TEST_PROGRAM` to another build of git-pcc to see which of the markers that one lets out.

use std::collections::BTreeSet;

use crate::support::World;

on_each_provider!(no_marker_reaches_a_sandbox_or_a_mirror);

/// The folders of toolchains that are put on PATH, under the home folder.
const TOOLS: [&str; 5] = [
    ".nvm/versions/node/v22.1.0/bin",
    ".npm-global/bin",
    "miniconda3/bin",
    ".pyenv/shims",
    ".sdkman/candidates/maven/current/bin",
];
/// Each marker's name, and the file under the home folder that has it.
const SETTINGS: [(&str, &str); 10] = [
    ("nvm-npmrc", ".nvm/versions/node/v22.1.0/etc/npmrc"),
    ("prefix-npmrc", ".npm-global/etc/npmrc"),
    ("condarc", "miniconda3/.condarc"),
    ("conda-state", "miniconda3/envs/work/conda-meta/state"),
    ("conda-etc", "miniconda3/envs/work/etc/conda/activate.d/env_vars.sh"),
    ("pip-conf", ".pyenv/versions/3.12.1/pip.conf"),
    ("maven-settings", ".sdkman/candidates/maven/current/conf/settings.xml"),
    ("home-npmrc", ".npmrc"),
    ("netrc", ".netrc"),
    ("ssh-key", ".ssh/id_ed25519"),
];
/// A command that prints the markers in its input. No marker appears whole in any command line.
const MARKERS: &str = "grep -aho 'MARKER-[a-z-]*[a-z]'";

/// A script that puts a marker in every part of the repository that must stay private.
const PLANT_IN_THE_REPOSITORY: &str = r#"
    mark() { echo "MARKER-$1"; }
    git config filter.crypt.clean 'tr a-zA-Z n-za-mN-ZA-M'; git config filter.crypt.smudge 'tr a-zA-Z n-za-mN-ZA-M'
    echo 'secrets.yml filter=crypt' > .gitattributes; echo '.env' > .gitignore
    echo old > secrets.yml; echo old > local.conf; mark public > public; git add .; git commit -qm Config
    mark stash > stashed; git stash -qu
    git switch -qc customer; mark branch > customer; git add .; git commit -qm Customer
    git tag -am "$(mark tag)" customer-1; git switch -q main
    mark unstaged-again > oops; git add oops; git reset -q; rm oops
    mark untracked > service-account.json; mark ignored > .env; mark plaintext > secrets.yml
    git update-index --skip-worktree local.conf; mark skip-worktree > local.conf
    cd "$(git pcc new removed)"; mark removed-commit > work; git add work; git commit -qm Work; mark removed-file > draft"#;

fn plant_markers(world: &mut World) {
    for (name, file) in SETTINGS {
        world.write(world.home.join(file), format!("token=MARKER-{name}\n"));
    }
    let mut path = world.root.join("bin").display().to_string();
    for folder in TOOLS {
        world.write_script(world.home.join(folder).join("tool"), "echo MARKER-program");
        path += &format!(":{}", world.home.join(folder).display());
    }
    world.set("PATH", path);
    world.shell(&world.repo, PLANT_IN_THE_REPOSITORY);
    world.pcc(&["remove", "--force", "removed"]).exits(0);
    world.end_turn(&world.repo);

    // This run ends with a scratch file of which only a checkpoint is left.
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "100ms");
    let write = "m=MARKER; echo $m-checkpoint > scratch; echo $m-kept-file > .env";
    world.start_paused(&["--skip-filters"], write, "rm scratch");
    let id = world.pcc(&["sandbox", "list", "--json"]).run()["id"].as_str().unwrap().to_owned();
    let file = format!("refs/pcc/runs/{id}/checkpoint:scratch");
    // Where another build has no `git pcc show`, its checkpoint is a ref.
    let wait = format!(
        "for n in $(seq 600); do git pcc show {file} || git show {file} && exit; sleep 0.1; done; exit 1"
    );
    world.shell(&world.repo, &wait);
    assert_eq!(world.release()["outcome"], "success");
}

fn names(found: &str) -> BTreeSet<&str> {
    found.lines().filter_map(|line| line.strip_prefix("MARKER-")).collect()
}

fn no_marker_reaches_a_sandbox_or_a_mirror(mut world: World) {
    if let Some(program) = std::env::var_os("PCC_TEST_PROGRAM") {
        world.use_program(program.as_ref());
    }
    plant_markers(&mut world);

    // Every file but those of the system's own folders, in which nothing was planted; and every object of every
    // object folder, whether or not the sandbox's repository names it.
    let dump = format!(
        r#"places=$(ls -d /* | grep -vxE '/(proc|sys|dev|usr|bin|sbin|lib.*|opt|nix)')
        {{ env; find $places -type f -size -1000k -exec cat {{}} +
        git cat-file --batch-all-objects --batch
        find $places -type d -name pack | while read -r pack; do
            GIT_OBJECT_DIRECTORY=${{pack%/pack}} git cat-file --batch-all-objects --batch
        done; }} 2>/dev/null | {MARKERS}"#
    );
    let look = ["sandbox", "--name", "look", "--skip-filters", "--", "sh", "-c", &dump];
    let in_the_sandbox = world.pcc(&look).exits(0).stdout;

    let push = format!(
        "git init -q --bare ../mirror.git; git push -q --mirror ../mirror.git
        git -C ../mirror.git cat-file --batch-all-objects --batch | {MARKERS}"
    );
    let in_the_mirror = world.shell(&world.repo, &push);
    let in_the_log = world.shell(&world.repo, &format!("git log --all -p -m | {MARKERS}"));

    // The user's own refs are for a mirror, and finding what may be read shows that the search works.
    assert_eq!(
        [&in_the_sandbox, &in_the_mirror, &in_the_log]
            .map(|found| names(found).into_iter().collect::<Vec<_>>()),
        [
            vec!["program", "public"],
            vec!["branch", "public", "tag"],
            vec!["branch", "public", "stash"]
        ]
    );
}
