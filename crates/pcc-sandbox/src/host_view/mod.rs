//! Chooses the parts of the host that a sandbox without an image of its own may read: the programs and libraries of
//! the system and of the user's toolchains. Only listed parts are shown, so the tools' settings, and the rest of
//! the home folder and of `/etc`, stay hidden.

mod names;
mod selection;
mod versions;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pcc_core::process::{env_var, search_path};
use pcc_core::sandbox_options::Options;

use crate::provider::RepoScope;
use crate::storage::{MISE_FILE, Mount, Source};
use selection::{Selection, expand};
pub use versions::{has_tool, host_program_of};

const SYSTEM_ROOTS: [&str; 3] = ["/usr", "/usr/local", "/home/linuxbrew/.linuxbrew"];
const NIX_STORE: &str = "/nix/store";

const STANDARD_PATH: [&str; 6] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"];

/// The mounts and variables that give a sandbox the host's tools.
pub struct HostView {
    /// The mounts, each at the path that it has on the host.
    pub mounts: Vec<Mount>,
    pub env: Vec<(OsString, OsString)>,
}

impl HostView {
    /// Looks through the host's tools. `agent_bin` goes first on the sandbox's PATH.
    pub fn new(scope: &RepoScope, options: &Options, agent_bin: &Path) -> Self {
        let home = std::env::home_dir().unwrap_or_else(|| "/nonexistent".into());
        // Each folder on PATH counts both by the name that it has there and by its real path.
        let mut path = Vec::new();
        let pinned = options.tools.iter().filter_map(|tool| versions::installed(tool, &home));
        for dir in pinned.chain(search_path()) {
            let real = dir.canonicalize();
            path.push(dir);
            path.extend(real);
        }
        let private: Vec<_> = scope
            .hidden_folders
            .iter()
            .chain([&home])
            .filter_map(|dir| dir.canonicalize().ok())
            .collect();

        let mut selection = Selection::new(private.clone());
        select_system(&mut selection, &path, &private);
        let mut env = select_toolchains(&mut selection, &home, &path);
        if env.iter().any(|(name, _)| name == "MISE_DATA_DIR") {
            // A sandbox runs the repository's code anyway, so there is nothing to distrust in its `mise.toml`.
            env.push(("MISE_TRUSTED_CONFIG_PATHS".into(), "/".into()));
            env.push((
                "MISE_GLOBAL_CONFIG_FILE".into(),
                agent_bin.with_file_name(MISE_FILE).into(),
            ));
        }
        let Selection { mut shown, hidden, mut emptied, .. } = selection;

        // What the user shares by name is shown with its settings.
        let shared: Vec<_> =
            options.share.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let mut hidden: Vec<_> =
            hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
        hidden.retain(|path| !shared.iter().any(|dir| path.starts_with(dir)));
        shown.extend(options.share.iter().map(|dir| dir.to_path_buf()));

        let mut mounts = arrange_mounts(shown, [private, hidden].concat());
        emptied.retain(|file| !is_visible(&mounts, file));
        mounts
            .extend(emptied.into_iter().map(|target| Mount { source: Source::EmptyFile, target }));

        path.retain(|dir| is_visible(&mounts, dir));
        path.extend(STANDARD_PATH.map(PathBuf::from));
        let mut visible = vec![agent_bin.to_owned()];
        for dir in path {
            if !visible.contains(&dir) {
                visible.push(dir);
            }
        }
        env.push((
            "PATH".into(),
            std::env::join_paths(visible).unwrap_or_else(|_| STANDARD_PATH.join(":").into()),
        ));
        Self { mounts, env }
    }
}

fn select_system(selection: &mut Selection, path: &[PathBuf], private: &[PathBuf]) {
    for root in SYSTEM_ROOTS {
        selection.add_system(Path::new(root));
    }
    selection.shown.push(NIX_STORE.into());
    selection.shown.extend(expand(Path::new("/etc"), names::ETC));
    selection.hidden.extend(expand(Path::new("/etc"), names::JAVA_LOGINS));

    // The home folder or the repository may lie in /opt. Having a folder on PATH does not make it an installation.
    let is_private = |dir: &Path| {
        dir.canonicalize()
            .is_ok_and(|real| private.iter().any(|private_dir| real.starts_with(private_dir)))
    };
    for dir in path.iter().filter(|dir| dir.is_dir() && !is_private(dir)) {
        let is_in_opt = dir.starts_with("/opt") && dir != Path::new("/opt");
        if is_in_opt {
            selection.add_installation(&dir.iter().take(3).collect::<PathBuf>());
        }
        // A tool on PATH may lie deeper than the search from the top goes.
        let is_real = dir.canonicalize().is_ok_and(|real| real == *dir);
        if (is_in_opt || dir.starts_with("/usr"))
            && is_real
            && dir.ends_with("bin")
            && let Some(installation) = dir.parent()
            && installation != Path::new("/opt")
        {
            selection.hide_settings_in(installation, 1);
        }
    }
}

/// Selects the toolchains in the home folder, and returns the variables by which their version managers find them.
fn select_toolchains(
    selection: &mut Selection,
    home: &Path,
    path: &[PathBuf],
) -> Vec<(OsString, OsString)> {
    let is_on_path = |root: &Path| path.iter().any(|dir| dir.starts_with(root));
    for dir in names::PROGRAM_FOLDERS.iter().map(|dir| home.join(dir)) {
        if is_on_path(&dir) {
            selection.add_programs(&dir, path);
        }
    }
    let mut managers: Vec<_> =
        names::MANAGERS.iter().map(|manager| (home.join(manager.folder), manager)).collect();
    managers.retain(|(root, _)| is_on_path(root));
    managers.extend(names::BEHIND_LINKS.iter().map(|manager| (home.join(manager.folder), manager)));
    let rustup = env_var("RUSTUP_HOME").map_or(home.join(names::RUSTUP.folder), PathBuf::from);
    managers.push((rustup, &names::RUSTUP));

    let mut env = Vec::new();
    for (root, manager) in managers.iter().filter(|(root, _)| root.is_absolute() && root.is_dir()) {
        selection.add_manager(root, manager);
        env.extend(manager.variable.map(|name| (name.into(), root.into())));
    }
    env
}

fn is_visible(mounts: &[Mount], path: &Path) -> bool {
    mounts
        .iter()
        .rfind(|mount| path.starts_with(&mount.target))
        .is_some_and(|mount| !mount.source.hides())
}

/// Orders mounts outermost first, covering each hidden file or folder that a shown folder would reveal.
/// `hidden` has real paths.
fn arrange_mounts(shown: Vec<PathBuf>, hidden: Vec<PathBuf>) -> Vec<Mount> {
    let cover_of = |path: PathBuf| match path.metadata() {
        Ok(found) if found.is_dir() => Some((path, Source::Cover)),
        Ok(found) if found.is_file() && found.len() > 0 => Some((path, Source::EmptyFile)),
        _ => None,
    };
    let covers: Vec<_> = hidden.into_iter().filter_map(cover_of).collect();
    let mut wanted = Vec::new();
    for target in shown {
        let Ok(source) = target.canonicalize() else { continue };
        for (path, cover) in &covers {
            if let Ok(rest) = path.strip_prefix(&source)
                && !rest.as_os_str().is_empty()
            {
                wanted.push(Mount { source: cover.clone(), target: target.join(rest) });
            }
        }
        wanted.push(Mount::read_only(source, target));
    }

    // A mount is needed only if it changes whether its target is visible.
    wanted.sort_by(|one, other| one.target.cmp(&other.target));
    let mut mounts = Vec::new();
    for mount in wanted {
        let is_new = mounts.last().is_none_or(|last: &Mount| last.target != mount.target);
        if is_new && is_visible(&mounts, &mount.target) == mount.source.hides() {
            mounts.push(mount);
        }
    }
    mounts
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Makes the files below a new folder, selects from it, and returns those that a sandbox could read.
    fn readable<'a>(files: &[&'a str], select: fn(&mut Selection, &Path)) -> Vec<&'a str> {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for file in files.iter().map(|file| root.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "text").unwrap();
        }
        let mut selection = Selection::default();
        select(&mut selection, &root);
        let mounts = arrange_mounts(selection.shown, selection.hidden);
        files.iter().copied().filter(|file| is_visible(&mounts, &root.join(file))).collect()
    }

    #[test]
    fn a_system_folder_shows_its_tools_and_none_of_their_settings() {
        let needed = [
            "Cellar/maven/3.9/libexec/bin/mvn",
            "bin/node",
            "cargo/bin/cargo",
            "etc/openssl@3/openssl.cnf",
            "go/bin/go",
            "go/go.env",
            "go/src/log/log.go",
            "lib/node_modules/npm/package.json",
            "nvm/versions/node/v22/bin/node",
            "share/maven/bin/m2.conf",
            "share/maven/conf/logging/simplelogger.properties",
        ];
        let settings = [
            ".condarc",
            "Cellar/maven/3.9/libexec/conf/settings.xml",
            "Homebrew/.git/config",
            "Library/Taps/me/tools/.git/config",
            "cargo/config.toml",
            "cargo/credentials.toml",
            "conda-meta/state",
            "etc/npmrc",
            "lib/node_modules/npm/npmrc",
            "nvm/versions/node/v22/etc/npmrc",
            "pip.conf",
            "share/maven/conf/settings.xml",
            "src/tool/.git/config",
            "ssl/private/site.key",
            "var/postgres/base",
        ];
        assert_eq!(readable(&[&needed[..], &settings].concat(), Selection::add_system), needed);
    }

    #[test]
    fn a_folder_of_opt_is_known_by_what_it_holds() {
        let conda = ["bin/python", "envs/a/lib/libz.so", "opt/maven/bin/mvn", "ssl/cacert.pem"];
        let settings = [
            ".condarc",
            "conda-meta/history",
            "envs/a/conda-meta/state",
            "envs/a/notes.txt",
            "opt/maven/conf/settings.xml",
            "pkgs/urls.txt",
        ];
        assert_eq!(readable(&[&conda[..], &settings].concat(), Selection::add_installation), conda);

        let pyenv = ["bin/pyenv", "libexec/pyenv", "plugins/a/bin/a", "versions/3.12/bin/python"];
        let settings = [".git/config", "plugins/a/.git/config", "versions/3.12/pip.conf"];
        assert_eq!(readable(&[&pyenv[..], &settings].concat(), Selection::add_installation), pyenv);
    }

    #[test]
    fn a_home_inside_a_shared_folder_is_covered_but_for_its_toolchains() {
        let scratch = tempfile::tempdir().unwrap();
        let usr = scratch.path().canonicalize().unwrap();
        let home = usr.join("home/me");
        let tools = home.join(".cargo/bin");
        fs::create_dir_all(&tools).unwrap();
        let shared = vec![tools.clone(), usr.join("home"), usr.clone(), usr.join("absent")];
        let mounts = arrange_mounts(shared, vec![home.clone(), "/elsewhere".into()]);
        let cover = Mount { source: Source::Cover, target: home.clone() };
        assert_eq!(mounts, [Mount::read_only(&usr, &usr), cover, Mount::read_only(&tools, &tools)]);
        assert!(
            is_visible(&mounts, &tools.join("cargo")) && !is_visible(&mounts, &home.join(".ssh"))
        );
    }
}
