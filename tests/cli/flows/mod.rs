//! Tests the whole workflow in each kind of repository, with each git, and as a user who is not
//! root.

mod whole;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::faults::is_long;
use crate::support::World;
use crate::support::needs::{self, need};

type Version = (u32, u32);

const OLDEST: Version = (2, 39);
const FIRST_WITH_REFTABLE: Version = (2, 45);

/// Returns one git of each version on PATH, oldest first.
fn gits() -> BTreeMap<Version, PathBuf> {
    let with_version = |git: PathBuf| {
        let said = Command::new(&git).arg("version").env_clear().output().ok()?.stdout;
        let said = String::from_utf8(said).ok()?;
        let mut numbers = said.strip_prefix("git version ")?.split('.').map(str::parse);
        Some(((numbers.next()?.ok()?, numbers.next()?.ok()?), git))
    };
    let path = std::env::var_os("PATH").unwrap();
    let all = std::env::split_paths(&path).filter_map(|dir| with_version(dir.join("git")));
    all.filter(|(version, _)| *version >= OLDEST).collect()
}

#[derive(Clone, Copy, Default)]
struct Kind {
    provider: Option<&'static str>,
    not_root: bool,
    odd_path: bool,
    autocrlf: bool,
    sparse: bool,
    submodule: bool,
    reftable: bool,
    sha_256: bool,
}

impl Kind {
    fn world(self, git: &Path) -> World {
        let mut world = World::empty().using(self.provider.unwrap_or("native"));
        std::fs::remove_file(world.root.join("bin/git")).unwrap();
        std::os::unix::fs::symlink(git, world.root.join("bin/git")).unwrap();
        if self.odd_path {
            world.repo = world.home.join("Zoë's 项目/my répo");
            std::fs::create_dir_all(&world.repo).unwrap();
        }
        let world = if self.not_root { world.without_root() } else { world };
        let format = if self.sha_256 { "--object-format=sha256" } else { "" };
        let refs = if self.reftable { "--ref-format=reftable" } else { "" };
        let steps = [
            (self.autocrlf, "git config --global core.autocrlf true"),
            (true, &format!("git init -q -b main {format} {refs}")),
            (true, whole::FIRST_FILES),
            (
                self.submodule,
                &format!(
                    "git init -q {format} ~/library; git -C ~/library commit -q --allow-empty -m Library
                    git config --global protocol.file.allow always
                    git submodule add -q ~/library library; git commit -qm 'Add a submodule'"
                ),
            ),
            (self.sparse, "git sparse-checkout set --sparse-index src"),
        ];
        for (_, script) in steps.iter().filter(|(applies, _)| *applies) {
            world.shell(&world.repo, script);
        }
        world
    }

    fn run_with<'a>(self, gits: impl IntoIterator<Item = (&'a Version, &'a PathBuf)>) {
        if needs::provider(self.provider.unwrap_or("native")) {
            for ((major, minor), git) in gits {
                println!("with git {major}.{minor}");
                whole::flow(&self.world(git), self);
            }
        }
    }

    /// Runs the flow with the newest git, or in the long form with each. The oldest git has a test
    /// of its own, which combines the kinds of repository.
    fn run(self) {
        let least = if self.reftable { FIRST_WITH_REFTABLE } else { OLDEST };
        let gits = gits();
        if need(
            gits.range(least..).next().is_some(),
            &format!("git {}.{} or later", least.0, least.1),
        ) {
            self.run_with(gits.range(least..).rev().take(if is_long() { usize::MAX } else { 1 }));
        }
    }
}

#[test]
fn with_each_git() {
    Kind::default().run_with(&gits());
}

#[test]
fn everything_at_once_with_the_oldest_git() {
    let gits = gits();
    let kind = Kind {
        not_root: true,
        odd_path: true,
        autocrlf: true,
        sparse: true,
        submodule: true,
        sha_256: true,
        ..Kind::default()
    };
    if need(gits.contains_key(&OLDEST), "git 2.39 on PATH, as Debian 12 has it") {
        kind.run_with(gits.get_key_value(&OLDEST));
    }
}

#[test]
fn not_root() {
    Kind { not_root: true, ..Kind::default() }.run();
}

#[test]
fn not_root_in_an_odd_path_on_docker() {
    Kind { provider: Some("docker"), not_root: true, odd_path: true, ..Kind::default() }.run();
}

#[test]
fn spaces_and_other_letters_in_the_path() {
    Kind { odd_path: true, ..Kind::default() }.run();
}

#[test]
fn autocrlf() {
    Kind { autocrlf: true, ..Kind::default() }.run();
}

#[test]
fn sparse_checkout() {
    Kind { sparse: true, ..Kind::default() }.run();
}

#[test]
fn submodule() {
    Kind { submodule: true, ..Kind::default() }.run();
}

#[test]
fn reftable() {
    Kind { reftable: true, ..Kind::default() }.run();
}

#[test]
fn sha_256() {
    Kind { sha_256: true, ..Kind::default() }.run();
}
