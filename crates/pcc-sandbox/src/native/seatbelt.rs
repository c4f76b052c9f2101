//! The macOS sandbox: a Seatbelt profile that denies everything it does not list.
#![cfg_attr(
    not(target_os = "macos"),
    allow(dead_code, reason = "built elsewhere only for its tests")
)]

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use pcc_core::error::{Error, Result};
use pcc_core::process::Process;
use pcc_core::sandbox_options::Options;

use super::outside_workspace::OutsideWorkspace;
use super::provider::{Launch, SOCKET_FILE};
use crate::agent_files::AgentFiles;
use crate::guest_binary::GUEST;
use crate::host_view::HostView;
use crate::provider::{Layout, RepoScope, Spec};
use crate::storage::{self, Source, Storage, User};

pub const TITLE: &str = "Seatbelt";
const PROGRAM: &str = "/usr/bin/sandbox-exec";

pub fn layout(scope: &RepoScope, spec: &Spec) -> Layout {
    let storage = Storage::new(scope, &spec.id);
    Layout {
        workspace: OutsideWorkspace::of(scope, &spec.id).outside,
        git_dir: storage.path("git"),
        home: storage.path("home"),
        tmp: storage.path("tmp"),
        guest: storage.path("kit/guest"),
        host_object_dirs: spec.host_object_dirs.clone(),
        uses_host_paths: true,
    }
}

/// A Seatbelt profile, in which later rules override earlier ones. Paths go in as parameters, so no file name can
/// be read as a rule.
struct Profile {
    text: String,
    parameters: Vec<OsString>,
    hidden: Vec<PathBuf>,
}

impl Profile {
    fn new() -> Self {
        Self {
            text: include_str!("seatbelt.sb").to_owned(),
            parameters: Vec::new(),
            hidden: Vec::new(),
        }
    }

    fn add_rule(&mut self, action: &str, filter: &str, path: &Path) {
        let name = format!("P{}", self.parameters.len());
        self.text += &format!("({action} ({filter} (param \"{name}\")))\n");
        self.parameters
            .push([format!("-D{name}=").as_ref(), path.as_os_str()].into_iter().collect());
    }

    fn allow_reading(&mut self, path: &Path) {
        let action = "allow file-read* file-read-data file-read-metadata file-map-executable";
        self.add_rule(action, "subpath", path);
        // Programs resolve a path by looking at each folder on the way.
        for folder in path.ancestors().skip(1) {
            if self.hidden.iter().any(|hidden| folder.starts_with(hidden)) {
                self.add_rule("allow file-read-metadata", "literal", folder);
            }
        }
    }

    /// Denies reading a path. Its metadata is denied too, since Maven and others fail on settings that exist and
    /// cannot be read.
    fn hide(&mut self, path: &Path) {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        self.add_rule("deny file-read-data file-read-metadata", "subpath", &real);
        self.hidden.push(real);
    }

    fn command(self) -> Process {
        Process::new(PROGRAM).arg("-p").arg(self.text).args(self.parameters)
    }
}

pub fn probe() -> Result<()> {
    if User::host_is_root() {
        return Err(Error::environment("a Seatbelt sandbox would run as root")
            .hint("run git-pcc as your own user"));
    }
    let mut profile = Profile::new();
    profile.allow_reading(Path::new("/usr"));
    let output = profile.command().arg("/usr/bin/true").only_env([]).output()?;
    if output.success() {
        return Ok(());
    }
    Err(Error::environment(format!("Seatbelt cannot make a sandbox: {}", output.stderr))
        .hint("it does not work inside another sandbox; use --provider docker"))
}

fn profile(view: &HostView, options: &Options, scope: &RepoScope, spec: &Spec) -> Profile {
    let mut profile = Profile::new();
    let layout = layout(scope, spec);
    let storage = Storage::new(scope, &spec.id);
    for mount in &view.mounts {
        match &mount.source {
            Source::ReadOnly(path) | Source::Writable(path) => profile.allow_reading(path),
            Source::Cover | Source::EmptyFile => profile.hide(&mount.target),
        }
    }
    for objects in &spec.host_object_dirs {
        profile.allow_reading(objects);
    }
    if let Some(agent) = AgentFiles::from_options(options) {
        for file in agent.files() {
            profile.allow_reading(&file.source);
        }
    }
    profile.allow_reading(&storage.path("kit"));

    for dir in [&layout.workspace, &layout.git_dir, &layout.home, &storage.path("tmp")] {
        profile.allow_reading(dir);
        profile.add_rule(
            "allow file-write* network-bind network-inbound network-outbound",
            "subpath",
            dir,
        );
        // Without this rule, the folder itself could be swapped for a link.
        profile.add_rule("deny file-write-unlink", "literal", dir);
    }
    profile.add_rule("deny file-write*", "literal", &layout.workspace.join(".git"));
    profile.add_rule("allow network-inbound", "literal", &storage.path(SOCKET_FILE));
    for port in &spec.ports {
        profile.text += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    profile
}

/// Prepares a sandbox's files, and returns the command that starts it.
pub fn launch(
    scope: &RepoScope,
    options: &Options,
    storage: &Storage,
    spec: &Spec,
) -> Result<Launch> {
    let layout = layout(scope, spec);
    let workspace = OutsideWorkspace::of(scope, &spec.id);
    workspace.move_back()?;
    storage.prepare(
        &layout,
        User::for_sandbox(),
        GUEST,
        AgentFiles::from_options(options),
        options,
    )?;
    workspace.move_out()?;

    let view = HostView::new(scope, options, &storage.path("kit/bin"));
    // zsh writes here-documents below TMPPREFIX, and Apple's git shim keeps its cache in `xcrun_db`.
    let temporary = [
        ("TMPDIR", "tmp"),
        ("CLAUDE_CODE_TMPDIR", "tmp"),
        ("TMPPREFIX", "tmp/zsh"),
        ("xcrun_db", "tmp/xcrun_db"),
    ]
    .map(|(name, path)| (name.into(), storage.path(path).into()));
    let process = profile(&view, options, scope, spec)
        .command()
        .arg(storage.path("kit/guest"))
        .args(["hold", &spec.lifetime.as_secs().to_string(), "accept"])
        .current_dir(&layout.home)
        .only_env(storage::base_environment(&layout).into_iter().chain(view.env).chain(temporary));
    Ok(Launch { process, stdout: Stdio::null() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use pcc_core::RunId;

    #[test]
    fn paths_stay_out_of_the_rules_and_only_listed_ports_are_open() {
        let odd = Path::new("/odd\")(allow default)");
        let scope = RepoScope {
            runs_dir: odd.join("runs"),
            outside_dir: odd.join("outside"),
            ..RepoScope::default()
        };
        let lifetime = std::time::Duration::ZERO;
        let spec = Spec {
            egress: Default::default(),
            id: RunId::random(),
            title: String::new(),
            host_object_dirs: vec![],
            lifetime,
            ports: vec![4100],
        };
        let view = HostView { mounts: Vec::new(), env: Vec::new() };
        let profile = profile(&view, &Options::default(), &scope, &spec);
        assert!(!profile.text.contains("allow default"));
        assert!(
            profile
                .parameters
                .iter()
                .all(|parameter| parameter.to_string_lossy().contains("=/odd\")"))
        );
        let outbound: Vec<_> =
            profile.text.lines().filter(|line| line.contains("remote ip")).collect();
        assert_eq!(outbound, ["(allow network-outbound (remote ip \"localhost:4100\"))"]);
    }
}
