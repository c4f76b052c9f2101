//! A sandbox that uses the host's tools gets their programs and libraries, and none of their settings.

use std::os::unix::fs::symlink;

use crate::support::World;

on_each_provider!(
    every_toolchain_runs_and_shows_no_settings,
    the_same_holds_for_a_user_who_is_not_root,
    settings_that_are_shared_by_name_are_shown,
);

const MARK: &str = "PLANTED";

/// Folders of tools below the home folder. The `bin` of each is put on PATH.
const INSTALLATIONS: [&str; 18] = [
    ".asdf/installs/golang/1.22/go",
    ".asdf/installs/nodejs/22.1.0",
    ".conda/envs/work",
    ".ghcup",
    ".local/share/fnm/node-versions/v22/installation",
    ".local/share/mise/installs/python/3.12",
    ".local/share/pipx/venvs/tool",
    ".local/share/uv/tools/tool",
    ".npm-global",
    ".nvm/versions/node/v22.1.0",
    ".pyenv/versions/3.12.1",
    ".rbenv/versions/3.3.0",
    ".rustup/toolchains/stable",
    ".sdkman/candidates/maven/3.9.6",
    ".volta/tools/image/node/22.1.0",
    "micromamba/envs/work",
    "miniconda3",
    "miniconda3/envs/work",
];

/// Files of settings, each of which is put in every installation.
const SETTINGS: [&str; 11] = [
    ".condarc",
    ".git/config",
    ".npmrc",
    "conf/settings.xml",
    "etc/conda/activate.d/env_vars.sh",
    "etc/npmrc",
    "gradle.properties",
    "init.d/repositories.gradle",
    "lib/node_modules/npm/npmrc",
    "pip.conf",
    "ssl/private/site.key",
];

const ELSEWHERE: [&str; 27] = [
    ".asdf/.git/config",
    ".asdf/plugins/tool/.git/config",
    ".cargo/bin/notes.txt",
    ".cargo/credentials.toml",
    ".ghcup/config.yaml",
    ".local/bin/.env",
    ".local/bin/deploy-env.sh",
    ".local/bin/keys/id",
    ".local/share/mise/downloads/tool/.netrc",
    ".local/share/mise/plugins/tool/.git/config",
    ".local/share/pipx/venvs/tool/pipx_metadata.json",
    ".local/share/uv/tools/tool/uv-receipt.toml",
    ".pyenv/.git/config",
    ".pyenv/plugins/tool/.git/config",
    ".pyenv/versions/3.12.1/envs/work/pip.conf",
    ".pyenv/versions/3.12.1/notes.txt",
    ".pyenv/versions/3.12.1/bin/postactivate",
    ".pyenv/versions/3.12.1/lib/python3.12/site-packages/a.dist-info/direct_url.json",
    "miniconda3/envs/work/share/jupyter/kernels/a/kernel.json",
    ".rbenv/vars",
    ".rustup/notes.txt",
    ".volta/hooks.json",
    "Documents/diary",
    "miniconda3/conda-meta/history",
    "miniconda3/envs/work/conda-meta/state",
    "miniconda3/pkgs/urls.txt",
    "tools/script",
];

fn every_toolchain_runs_and_shows_no_settings(mut world: World) {
    install_fake_tools(&mut world);
    assert_only_tools_are_visible(&world);
}

fn the_same_holds_for_a_user_who_is_not_root(mut world: World) {
    install_fake_tools(&mut world);
    assert_only_tools_are_visible(&world.without_root());
}

fn install_fake_tools(world: &mut World) {
    let home = world.home.clone();
    let mut path = vec![world.root.join("bin"), home.join(".local/bin"), home.join(".cargo/bin")];
    for (number, installation) in INSTALLATIONS.map(|folder| home.join(folder)).iter().enumerate() {
        let library = if installation.ends_with(".ghcup") { "share" } else { "lib" };
        world.write(installation.join(library).join("words"), format!("tool {number} ran\n"));
        world.write_script(
            installation.join(format!("bin/tool{number}")),
            &format!("cat \"${{0%/bin/*}}/{library}/words\""),
        );
        for file in SETTINGS {
            world.write(installation.join(file), MARK);
        }
        path.push(installation.join("bin"));
    }
    for file in ELSEWHERE {
        world.write(home.join(file), MARK);
    }
    world.write(home.join(".rustup/update-hashes/stable"), "0123");
    world.write_script(home.join(".local/bin/mine"), "echo my script ran");
    let link = |target: &str, name: &str| symlink(home.join(target), home.join(name)).unwrap();
    link(".sdkman/candidates/maven/3.9.6", ".sdkman/candidates/maven/current");
    link(".local/share/uv/tools/tool/bin/tool7", ".local/bin/linked");
    // None of these may lead the sandbox to the user's own files.
    link("tools/script", ".local/bin/script");
    link("Documents", ".pyenv/versions/3.12.1/share");
    link("Documents", ".nvm/versions/node/mine");
    world.set("PATH", std::env::join_paths(path).unwrap());
}

fn assert_only_tools_are_visible(world: &World) {
    let tools: String = (0..INSTALLATIONS.len()).map(|number| format!("tool{number}\n")).collect();
    let home = world.home.display();
    let script = format!(
        "{tools}mine; test -x {home}/.local/bin/linked; test -x {home}/.sdkman/candidates/maven/current/bin/tool13
        test -f {home}/miniconda3/conda-meta/history; test -d {home}/.rustup/update-hashes
        grep -Rls {MARK} {home} || echo nothing found"
    );
    let ran: String =
        (0..INSTALLATIONS.len()).map(|number| format!("tool {number} ran\n")).collect();
    assert_eq!(world.sh(&[], &script).exits(0).stdout, ran + "my script ran\nnothing found\n");
}

fn settings_that_are_shared_by_name_are_shown(mut world: World) {
    install_fake_tools(&mut world);
    let files = [
        ".pyenv/versions/3.12.1/pip.conf",
        ".local/bin/deploy-env.sh",
        ".npm-global/conf/settings.xml",
    ];
    for shared in [files[0], files[1], ".npm-global/conf"] {
        world.git(&["config", "--add", "pcc.sandbox.share", &format!("~/{shared}")]);
    }
    let script = format!("cd {}; grep -rls {MARK} . | sort", world.home.display());
    assert_eq!(
        world.sh(&[], &script).exits(0).stdout,
        format!("./{}\n./{}\n./{}\n", files[1], files[2], files[0])
    );
}
