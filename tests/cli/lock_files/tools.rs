//! Runs the real package managers on conflicted lock files. The expected file is mostly the one that the same tool
//! writes when the two changes are made one after the other, before newer versions are published.

use super::project::{Project, Tool};
use super::{assert_conflict, assert_resolved};
use crate::support::assert_has;

/// Returns the lock file that the tool makes of the session `first`, for other requirements.
fn after_first(project: &Project, tool: Tool, requirements: &'static str) -> String {
    let copy = project.world.home.join("copy");
    project.world.git(&["clone", "-q", "-b", "pcc/first", ".", copy.to_str().unwrap()]);
    project.require(tool, &copy, requirements)
}

/// The first session upgrades `base` in the lock file alone, adds `kiwi`, and removes the only user of `seed`. The
/// second adds `lime`, which needs `seed` too.
fn keeps_the_pins_of_both_sides(provider: &'static str, tool: Tool) {
    let project = or_leave_out!(Project::with(provider, &[tool]));
    let Project { world, registry, .. } = &project;
    registry.publish(&["base 1.0.0", "nuts 1.0.0", "pear 1.0.0 seed", "seed 1.0.0"]);
    project.begin(tool, "base nuts pear");
    registry.publish(&[
        "base 1.1.0",
        "kiwi 1.0.0 leaf",
        "leaf 1.0.0",
        "lime 1.0.0 base seed twig",
        "twig 1.0.0",
    ]);
    project.session("first", tool, &["base>=1.1.0 kiwi nuts", "base kiwi nuts"]);
    project.session("second", tool, &["base lime nuts pear"]);
    let wanted = after_first(&project, tool, "base kiwi lime nuts");

    registry.publish(&[
        "base 1.9.0",
        "kiwi 1.9.0",
        "leaf 1.9.0",
        "lime 1.9.0",
        "seed 1.9.0",
        "twig 1.9.0",
    ]);
    assert_resolved(project.land(&[]), &[&format!("{} regenerated", tool.lock_file())]);
    assert_eq!(world.read(tool.lock_file()), wanted);
    assert!(
        registry.server.requests().iter().all(|request| !request.path.contains("script-has-run"))
    );
    assert_eq!(
        world.git(&["ls-tree", "-r", "--name-only", "main"]),
        world.git(&["ls-tree", "-r", "--name-only", "main~2"])
    );
    world.assert_no_sandbox();
}

macro_rules! for_tools {
    ($($name:ident: $provider:literal $tool:ident),* $(,)?) => {
        mod keeps_the_pins_of_both_sides {$(
            #[test]
            fn $name() {
                super::keeps_the_pins_of_both_sides($provider, super::Tool::$tool);
            }
        )*}
    };
}

for_tools! {
    cargo: "native" Cargo,
    cargo_on_docker: "docker" Cargo,
    npm: "native" Npm,
    pnpm: "native" Pnpm,
    poetry: "native" Poetry,
    uv: "native" Uv,
    yarn1: "native" Yarn1,
    yarn4: "native" Yarn4,
}

#[test]
fn go_writes_the_checksums_and_leaves_go_mod_as_it_was_merged() {
    // With an unused requirement, `go mod tidy` would edit go.mod.
    for unused in ["", "\nrequire example.test/nuts v1.0.0\n"] {
        let project = or_leave_out!(Project::with("native", &[Tool::Go]));
        let Project { world, registry, .. } = &project;
        registry.publish(&["base 1.0.0 seed", "kiwi 1.0.0 seed>=1.1.0", "lime 1.0.0 seed>=1.2.0"]);
        registry.publish(&[
            "nuts 1.0.0",
            "pear 1.0.0",
            "seed 1.0.0",
            "seed 1.1.0",
            "seed 1.2.0",
            "seed 1.9.0",
        ]);
        project.begin(Tool::Go, "base pear");
        // Both sides replace the checksum of `seed`. Lines that are only added are merged without Go.
        let first = project.session("first", Tool::Go, &["base kiwi pear"]);
        project.session("second", Tool::Go, &["base lime pear"]);
        let wanted = after_first(&project, Tool::Go, "base kiwi lime pear");
        project.shell(&first, &format!("printf '{unused}' >> go.mod; go mod download"));
        world.shell(&first, "git commit -qa --amend --no-edit");

        let proxy = format!("--env=GOPROXY={}/go", registry.server.url());
        world.pcc(&["templates", "create", "kit", &proxy, "--env=GOSUMDB=off"]).exits(0);
        assert_resolved(project.land(&["--template=kit"]), &["go.sum regenerated"]);
        assert_eq!(world.read("go.mod").contains("nuts"), !unused.is_empty());
        let sums = world.read("go.sum");
        assert!(wanted.lines().all(|line| sums.contains(line)), "{sums}");
        assert_eq!(sums == wanted, unused.is_empty(), "{sums}");
        project.shell(&world.repo, "go list -deps ./...");
    }
}

#[test]
fn dependencies_that_the_tool_rejects_stay_a_conflict() {
    for tool in [Tool::Cargo, Tool::Uv] {
        let project = or_leave_out!(Project::with("native", &[tool]));
        project.registry.publish(&[
            "base 1.0.0",
            "kiwi 1.0.0 seed<1.1.0",
            "lime 1.0.0 seed>=1.1.0",
        ]);
        project.registry.publish(&["seed 1.0.0", "seed 1.1.0"]);
        project.begin(tool, "base");
        project.session("first", tool, &["base kiwi"]);
        project.session("second", tool, &["base lime"]);
        assert_conflict(
            project.land(&[]),
            &["was not regenerated", "failed: ", "seed", "rebase the session"],
        );
        assert!(!project.world.read(tool.lock_file()).contains("lime"));
    }
}

#[test]
fn an_upgrade_that_the_other_side_rules_out_stays_a_conflict() {
    for tool in [Tool::Cargo, Tool::Uv] {
        let project = or_leave_out!(Project::with("native", &[tool]));
        project.registry.publish(&["base 1.0.0", "kiwi 1.0.0", "lime 1.0.0 base<1.1.0"]);
        project.begin(tool, "base");
        project.registry.publish(&["base 1.1.0"]);
        project.session("first", tool, &["base>=1.1.0", "base kiwi"]);
        project.session("second", tool, &["base lime"]);
        let cause = match tool {
            Tool::Cargo => "failed to select a version for `base`",
            _ => {
                "the target has moved base to 1.1.0, and the merged dependencies would make it 1.0.0"
            }
        };
        assert_conflict(project.land(&[]), &[cause]);
    }
}

#[test]
fn of_two_pins_the_higher_is_kept_unless_only_the_lower_fits() {
    for tool in [Tool::Cargo, Tool::Uv] {
        let project = or_leave_out!(Project::with("native", &[tool]));
        let Project { world, registry, .. } = &project;
        registry.publish(&["base 1.0.0", "kiwi 1.0.0 leaf seed", "lime 1.0.0 leaf seed<1.5.0"]);
        registry.publish(&["leaf 1.0.0", "seed 1.0.0"]);
        project.begin(tool, "base");
        project.session("first", tool, &["base lime"]);
        registry.publish(&["leaf 1.1.0", "seed 1.4.0", "seed 1.5.0"]);
        project.session("second", tool, &["base kiwi"]);
        registry.publish(&["leaf 1.9.0"]);

        project.land(&[]).exits(0);
        assert_has(&world.read(tool.lock_file()), "name = \"leaf\"\nversion = \"1.1.0\"");
        assert_has(&world.read(tool.lock_file()), "name = \"seed\"\nversion = \"1.0.0\"");
    }
}

#[test]
fn npm_keeps_two_versions_that_were_in_one_folder_and_reaches_a_private_registry() {
    let project = or_leave_out!(Project::with("native", &[Tool::Npm]));
    let Project { world, registry, .. } = &project;
    registry.publish(&["base 1.0.0", "kiwi 1.0.0 seed>=2.0.0<3.0.0", "seed 1.0.0", "seed 2.0.0"]);
    project.begin(Tool::Npm, "base");
    project.session("first", Tool::Npm, &["base seed"]);
    project.session("second", Tool::Npm, &["base kiwi"]);
    let wanted = after_first(&project, Tool::Npm, "base kiwi seed");
    registry.publish(&["seed 1.9.0", "seed 2.9.0"]);

    world.shell(&world.repo, "git rm -q .npmrc; git commit -qm 'Leave the registry to each user'");
    let url = format!("{}/npm", registry.server.url());
    let landing = world.pcc(&["land", "first", "second", "--json", "--npm-registry", &url]);
    assert_resolved(landing, &["package-lock.json regenerated"]);
    assert_eq!(world.read("package-lock.json"), wanted);
}

#[test]
fn several_lock_files_of_workspaces_in_subfolders_keep_their_formats() {
    let project = or_leave_out!(Project::with("native", &[Tool::Cargo, Tool::Npm]));
    let Project { world, registry, .. } = &project;
    registry.publish(&["base 1.0.0", "kiwi 1.0.0", "lime 1.0.0"]);
    let lock = |folder: &std::path::Path, requirements| {
        project.write_manifest(Tool::Cargo, &folder.join("my server/shop"), requirements);
        project.write_manifest(Tool::Npm, &folder.join("web/shop"), requirements);
        project.shell(
            folder,
            r#"cd 'my server'; cp -r shop/.cargo .; echo 'workspace.members = ["shop"]' > Cargo.toml
            cargo update --workspace; sed -i 's/^version = 4$/version = 3/; s/$/\r/; s/\r\r/\r/' Cargo.lock
            cd ../web; mv shop/.npmrc .; echo '{ "workspaces": ["shop"] }' > package.json
            npm install --package-lock-only --lockfile-version=2"#,
        );
        project.commit(folder);
    };
    lock(&world.repo, "base");
    lock(&world.session("first", ":"), "base kiwi");
    lock(&world.session("second", ":"), "base lime");
    world.git(&["clone", "-q", ".", "../copy"]);
    lock(&world.home.join("copy"), "base kiwi lime");

    registry.publish(&["kiwi 1.9.0", "lime 1.9.0"]);
    let landing = project.land(&[]);
    assert_resolved(
        landing,
        &["my server/Cargo.lock regenerated", "web/package-lock.json regenerated"],
    );
    for file in ["my server/Cargo.lock", "web/package-lock.json"] {
        assert_eq!(world.read(file), world.read(world.home.join("copy").join(file)));
    }
}
