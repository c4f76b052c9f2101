//! Tests the help, and the man page with the real git and man.

use crate::support::{Finished, Terminal, World, assert_has};

const PAGE: &str = "share/man/man1/git-pcc.1";

#[test]
fn help_groups_the_commands_and_gives_each_an_example() {
    let world = World::empty();
    let help = world.help_of("");
    assert_has(&help, "Start work:\n  start ");
    assert_has(&help, "Bring the work together:\n  rebase ");
    assert!(!help.contains('\x1b') && !help.contains("sandbox-run"), "{help}");
    assert_eq!(world.pcc(&["help"]).exits(0).stdout, help);
    for command in world.commands() {
        let examples = world.examples_of(&command);
        assert!(!examples.is_empty(), "{command}");
        assert!(examples.iter().all(|words| words.join(" ").starts_with(&command)), "{command}");
    }
    world.pcc(&["land", "--help"]).exits(0).says("git pcc land --all");
    world.pcc(&["--version"]).exits(0).says(env!("CARGO_PKG_VERSION"));
    let mut narrow = Terminal::run(world.command("git").args(["pcc", "-h"]), 24, 60);
    assert_eq!(narrow.finish(), 0);
    assert!(narrow.text().lines().all(|line| line.len() <= 60), "{}", narrow.text());
}

#[test]
fn with_no_command_it_shows_the_status() {
    let world = World::new();
    world.session("login", "");
    world.pcc(&[""; 0]).exits(0).says("pcc/login");
    let report = world.pcc_in(&world.home, &["-C", "repo", "--json"]).exits(0).json();
    assert_eq!(report["sessions"][1]["name"], "login");
    world.pcc_in(&world.home, &[]).refuses("not a git repository").says("git pcc -h");
}

/// Makes a world with `man` and its formatters on PATH, behind these folders.
fn with_man(folders: impl Fn(&World) -> String) -> Option<World> {
    let mut world = World::new();
    world.add_programs(&["man"])?;
    world.set("PATH", format!("{}:/usr/bin:/bin", folders(&world)));
    world.set("MANWIDTH", "200");
    Some(world)
}

#[test]
fn git_opens_the_man_page_that_install_puts_in_place() {
    let world = or_leave_out!(with_man(|world| world.root.join("bin").display().to_string()));
    assert_ne!(world.pcc(&["--help"]).says("No manual entry for git-pcc").code, 0);
    assert!(!world.pcc(&["install"]).exits(0).says(PAGE).stderr.contains("warning"));
    let page = world.pcc(&["--help"]).exits(0).says("GIT-PCC(1)").says("-x, --exclusive");
    for command in world.commands() {
        assert_has(&page.stdout, &format!("   git pcc {command}\n"));
    }
    assert_has(&page.stdout, "$ git pcc land --all --check 'cargo test'\n");
    assert_eq!(world.git(&["help", "pcc"]), page.stdout.trim_end());
    if cfg!(target_os = "linux") {
        let strict = Finished::of(world.command("man").args(["--warnings=w", "git-pcc"]));
        assert_eq!(strict.exits(0).stderr, "");
    }
    world.write(world.root.join(PAGE), "an older release's");
    world.pcc(&["install", "--status", "--man"]).says("not installed");
    world.pcc(&["install"]).exits(0);
    assert_eq!(world.pcc(&["--help"]).stdout, page.stdout);
    world.pcc(&["uninstall"]).exits(0);
    world.pcc(&["--help"]).says("No manual entry for git-pcc");
    assert!(!world.root.join("share").exists());
}

#[test]
fn the_page_stays_until_the_last_repository_lets_it_go() {
    let world = World::new();
    let other = world.home.join("other");
    let page = world.root.join(PAGE);
    world.shell(
        &world.home,
        "git clone -q repo other; git -C repo pcc install; git -C other pcc install",
    );
    world.pcc(&["uninstall"]).exits(0).says("stays for your other repositories");
    assert!(page.exists());
    world.pcc_in(&other, &["uninstall"]).exits(0);
    assert!(!page.exists());
    world.pcc_in(&world.home, &["install", "--man"]).exits(0);
    world.pcc(&["uninstall"]).exits(0);
    assert!(page.exists());
    world.pcc(&["uninstall", "--man"]).exits(0);
    assert!(!page.exists());
}

#[test]
fn where_the_programs_folder_is_closed_the_page_goes_to_the_home_folder() {
    let folders = |world: &World| format!("{0}/bin:{0}/home/.local/bin", world.root.display());
    let mut world = or_leave_out!(with_man(folders));
    world.write(world.root.join("share"), "a file in the way");
    assert_eq!(world.pcc(&["install", "--man"]).exits(0).says(".local/share/man").stderr, "");
    world.pcc(&["--help"]).exits(0).says("GIT-PCC(1)");
    world.pcc(&["uninstall", "--man"]).exits(0);

    world.set("MANPATH", "/usr/share/man");
    world.pcc(&["install", "--man"]).exits(0).says("add that to MANPATH");
    world.pcc(&["--help"]).says("No manual entry");
    world.set("MANPATH", world.home.join(".local/share/man"));
    world.pcc(&["--help"]).exits(0).says("GIT-PCC(1)");
}
