//! The parts of the host that a sandbox without an image of its own may read: the system's programs and
//! the user's toolchains. It goes by list, so the rest of the home folder and of `/etc` stays unseen.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::storage::{Mount, Source};
use super::{Options, Site};
use crate::process::{search_path, variable};

const SYSTEM: [&str; 3] = ["/usr", "/nix/store", "/home/linuxbrew/.linuxbrew"];
/// Where a global `npmrc` or `gitconfig` may hold a token.
const SYSTEM_SECRETS: [&str; 2] = ["/usr/local/etc", "/opt/homebrew/etc"];

/// A name that ends in `*` is a prefix.
const ETC: [&str; 17] = [
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "fonts",
    "java*",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "python3.*",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// Folders under the home folder that hold programs and no logins, each with the variable that finds it
/// when HOME is elsewhere. One is shared only if something on PATH lies in it.
const TOOLCHAINS: [(&str, Option<&str>); 18] = [
    (".asdf", Some("ASDF_DATA_DIR")),
    (".bun/bin", None),
    (".cargo/bin", None),
    (".deno/bin", None),
    (".ghcup", None),
    (".local/bin", None),
    (".local/share/fnm", None),
    (".local/share/mise", Some("MISE_DATA_DIR")),
    (".npm-global", None),
    (".nvm/versions", None),
    (".pyenv", Some("PYENV_ROOT")),
    (".rbenv", Some("RBENV_ROOT")),
    (".sdkman/candidates", None),
    (".volta", Some("VOLTA_HOME")),
    ("anaconda3", None),
    ("go/bin", None),
    ("miniconda3", None),
    ("miniforge3", None),
];

/// What the links in `~/.local/bin` lead to.
const BEHIND_LINKS: [&str; 3] =
    [".local/share/pipx/venvs", ".local/share/uv/python", ".local/share/uv/tools"];

const STANDARD_PATH: [&str; 6] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"];

pub struct HostView {
    /// Each at the path that it has on the host.
    pub mounts: Vec<Mount>,
    pub env: Vec<(OsString, OsString)>,
}

impl HostView {
    /// `agent_bin` goes first on PATH.
    pub fn new(site: &Site, options: &Options, agent_bin: &Path) -> Self {
        let home = std::env::home_dir().unwrap_or_else(|| "/nonexistent".into());
        let named = search_path();
        let path: Vec<PathBuf> = named
            .iter()
            .flat_map(|dir| [Some(dir.clone()), dir.canonicalize().ok()])
            .flatten()
            .collect();
        let on_path = |root: &Path| path.iter().any(|dir| dir.starts_with(root));

        let mut shared: Vec<PathBuf> = SYSTEM.map(PathBuf::from).into();
        let mut env = Vec::new();
        shared.extend(etc_files());
        shared.extend(
            path.iter()
                .filter(|dir| dir.starts_with("/opt"))
                .map(|dir| dir.iter().take(3).collect()),
        );
        shared.retain(|dir| dir != Path::new("/opt"));
        let toolchains = TOOLCHAINS.map(|(dir, variable)| (home.join(dir), variable));
        let rustup = variable("RUSTUP_HOME").map_or(home.join(".rustup"), PathBuf::from);
        let found = toolchains
            .into_iter()
            .filter(|(dir, _)| on_path(dir))
            .chain([(rustup, Some("RUSTUP_HOME"))]);
        for (dir, variable) in found.filter(|(dir, _)| dir.is_absolute() && dir.is_dir()) {
            env.extend(variable.map(|name| (name.into(), dir.clone().into())));
            shared.push(dir);
        }
        shared.extend(BEHIND_LINKS.map(|dir| home.join(dir)));
        shared.extend(options.share.iter().map(|dir| dir.to_path_buf()));

        let private =
            site.private.iter().cloned().chain([home]).chain(SYSTEM_SECRETS.map(PathBuf::from));
        let mounts = arrange(shared, private.filter_map(|dir| dir.canonicalize().ok()).collect());
        let mut visible = vec![agent_bin.to_owned()];
        for dir in path
            .into_iter()
            .filter(|dir| is_visible(&mounts, dir))
            .chain(STANDARD_PATH.map(PathBuf::from))
        {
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

fn etc_files() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    let by_prefix = entries.filter(|entry| {
        let name = entry.file_name();
        ETC.iter()
            .filter_map(|pattern| pattern.strip_suffix('*'))
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
    });
    by_prefix.map(|entry| entry.path()).chain(ETC.map(|name| Path::new("/etc").join(name)))
}

fn is_visible(mounts: &[Mount], path: &Path) -> bool {
    mounts
        .iter()
        .rfind(|mount| path.starts_with(&mount.target))
        .is_some_and(|mount| mount.source != Source::Cover)
}

/// Orders mounts outermost first, covering each private folder that a shared one would show.
fn arrange(shared: Vec<PathBuf>, private: Vec<PathBuf>) -> Vec<Mount> {
    let mut wanted = Vec::new();
    for target in shared {
        let Ok(source) = target.canonicalize() else { continue };
        let inner = private.iter().filter_map(|dir| dir.strip_prefix(&source).ok());
        let inner = inner.filter(|rest| !rest.as_os_str().is_empty());
        wanted.extend(inner.map(|rest| Mount { source: Source::Cover, target: target.join(rest) }));
        wanted.push(Mount::read_only(source, target));
    }
    wanted.sort_by(|one, other| one.target.cmp(&other.target));
    let mut mounts = Vec::new();
    for mount in wanted {
        let is_new = mounts.last().is_none_or(|last: &Mount| last.target != mount.target);
        if is_new && is_visible(&mounts, &mount.target) == (mount.source == Source::Cover) {
            mounts.push(mount);
        }
    }
    mounts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_home_inside_a_shared_folder_is_covered_but_for_its_toolchains() {
        let scratch = tempfile::tempdir().unwrap();
        let usr = scratch.path().canonicalize().unwrap();
        let (home, tools) = (usr.join("home/me"), usr.join("home/me/.cargo/bin"));
        fs::create_dir_all(&tools).unwrap();
        let shared = vec![tools.clone(), usr.join("home"), usr.clone(), usr.join("absent")];
        let mounts = arrange(shared, vec![home.clone(), "/elsewhere".into()]);
        let cover = Mount { source: Source::Cover, target: home.clone() };
        assert_eq!(mounts, [Mount::read_only(&usr, &usr), cover, Mount::read_only(&tools, &tools)]);
        assert!(
            is_visible(&mounts, &tools.join("cargo")) && !is_visible(&mounts, &home.join(".ssh"))
        );
    }
}
