//! Tests what surrounds a lock file's tool: its template, its network, what may come back, and what happens without it.

use super::project::{Project, Tool};
use super::{assert_conflict, assert_resolved};
use crate::support::{World, assert_has};

/// Makes two sessions that each add a crate. If `upgrades`, the first one also upgrades another.
fn two_sessions(upgrades: bool) -> Option<Project> {
    let project = Project::with("native", &[Tool::Cargo])?;
    project.registry.publish(&["base 1.0.0", "kiwi 1.0.0", "lime 1.0.0"]);
    project.begin(Tool::Cargo, "base");
    project.registry.publish(&["base 1.1.0"]);
    project.session(
        "first",
        Tool::Cargo,
        &[if upgrades { "base>=1.1.0" } else { "base" }, "base kiwi"],
    );
    project.session("second", Tool::Cargo, &["base lime"]);
    Some(project)
}

/// Saves a template `kit` whose set-up installs a script as `cargo`, and takes the real one off PATH.
fn replace_cargo(world: &mut World, script: &str) {
    world.set("PATH", world.root.join("bin"));
    let install = format!(
        "mkdir ~/bin; cat > ~/bin/cargo <<'END'\n#!/bin/sh\n[ $1 != --version ] || exit 0\n{script}\nEND\nchmod +x ~/bin/cargo"
    );
    let create = ["templates", "create", "kit", "--force", "--env=PATH=$HOME/bin:$PATH"];
    let set_up = ["--setup=echo damaged > Cargo.lock; false", "--setup", &install];
    world.pcc(&[&create[..], &set_up].concat()).exits(0);
}

#[test]
fn a_template_gives_its_hosts_and_its_set_up_is_not_run_on_the_stale_file() {
    let Project { world, registry, .. } = or_leave_out!(two_sessions(true));
    let set_up =
        format!("curl {}/set-up; cargo update --workspace --locked", registry.server.url());
    let host = registry.server.address();
    world.pcc(&["templates", "create", "kit", "--allow-host", &host, "--setup", &set_up]).exits(0);
    let landing = world.pcc(&["land", "first", "second", "--json", "--template=kit"]);
    assert_resolved(landing, &["Cargo.lock regenerated"]);
    assert!(registry.server.requests().iter().all(|request| request.path != "/set-up"));
}

#[test]
fn a_lock_file_over_the_limit_stays_a_conflict() {
    let project = or_leave_out!(two_sessions(false));
    let pad = "yes '# padding' | head -c 34000000 >> Cargo.lock; git commit -qam Pad";
    project.world.shell(&project.world.worktree("second"), pad);
    assert_conflict(project.land(&[]), &["the session's version is larger than 32 MiB"]);
}

#[test]
fn the_check_judges_the_regenerated_file() {
    let project = or_leave_out!(two_sessions(true));
    let landing = project.land(&["--check", "cargo update --workspace --locked"]);
    assert_eq!(landing.json()["sessions"][1]["check"]["passed"], true);
    assert_resolved(landing, &["Cargo.lock regenerated"]);
}

#[test]
fn a_set_up_may_install_the_tool_and_only_a_sound_lock_file_comes_back() {
    let mut project = or_leave_out!(two_sessions(false));
    project.world.set("TOKEN", "made-up-token-value");
    let rewrite = "head -n -4 Cargo.lock > new; mv new Cargo.lock";
    for (script, reason) in [
        ("true".to_owned(), "cargo did not write it"),
        ("echo no solution >&2; exit 101".to_owned(), "cargo failed: no solution"),
        ("ln -sf Cargo.toml Cargo.lock".to_owned(), "is not a regular file"),
        ("truncate -s 33M Cargo.lock".to_owned(), "over the size limit"),
        ("echo '[' > Cargo.lock".to_owned(), "cannot be read"),
        (format!("{rewrite}; echo \"# $TOKEN\" >> Cargo.lock"), "holds the secret TOKEN"),
        (format!("{rewrite}; echo \"# $HTTP_PROXY\" >> Cargo.lock"), "names a proxy"),
        (
            format!("{rewrite}; sed -i 's/^version = 4/version = 5/' Cargo.lock"),
            "change its format",
        ),
    ] {
        replace_cargo(&mut project.world, &script);
        let landing = project.land(&["--template=kit", "--secret=TOKEN"]);
        assert!(!landing.all().contains("made-up-token-value"));
        assert_conflict(landing, &[reason]);
    }

    replace_cargo(&mut project.world, &format!("{rewrite}; echo other | tee README.md stray"));
    let before = project.world.git(&["rev-parse", "main"]);
    assert_resolved(project.land(&["--template=kit"]), &["Cargo.lock regenerated"]);
    assert_eq!(
        project.world.git(&["diff", "--name-only", &before, "main"]),
        "Cargo.lock\nCargo.toml"
    );
    project.world.assert_no_sandbox();
}

#[test]
fn without_the_tool_or_its_registry_only_additions_are_combined() {
    for upgrades in [false, true] {
        for lacks_the_tool in [false, true] {
            let Project { mut world, .. } = or_leave_out!(two_sessions(upgrades));
            // No sandbox may reach this host, so its name is never even looked up.
            let source = "source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+http://registry.invalid/'\n";
            world.commit(".cargo/config.toml", source);
            world.pcc(&["templates", "create", "kit", "--env=CARGO_NET_RETRY=0"]).exits(0);
            let mut reason =
                ["not allowed to reach registry.invalid", "--allow-host registry.invalid"];
            if lacks_the_tool {
                world.set("PATH", world.root.join("bin"));
                reason = ["the sandbox has no working cargo", "--docker-image"];
            }

            let landing = world.pcc(&["land", "first", "second", "--json", "--template=kit"]);
            if upgrades {
                assert_conflict(landing, &[reason[0], reason[1], "changed or removed"]);
            } else {
                assert_resolved(landing, &["Cargo.lock safe"]);
                assert_has(&world.read("Cargo.lock"), " \"base\",\n \"kiwi\",\n \"lime\",\n");
            }
        }
    }
}

#[test]
fn a_lock_file_that_one_side_has_deleted_stays_a_conflict() {
    let project = or_leave_out!(two_sessions(false));
    project
        .world
        .shell(&project.world.worktree("second"), "git rm -q Cargo.lock; git commit -qm Unlock");
    assert_conflict(project.land(&[]), &["Cargo.lock"]);
    assert_has(&project.world.read("Cargo.lock"), "kiwi");
}
