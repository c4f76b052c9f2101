//! Creates a local sandbox's files on the host, and says where they appear inside the sandbox.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use pcc_core::RunId;
use pcc_core::error::{Context, Result};

use pcc_core::sandbox_options::Options;

use crate::agent_files::AgentFiles;
use crate::provider::{Layout, RepoScope, Spec};

use crate::provider::GUEST_PATH;

/// The folder in a sandbox that holds a link to the user's own agent.
pub const AGENT_BIN: &str = "/pcc/kit/bin";
/// The file beside that folder that has the user's global versions for mise.
pub const MISE_FILE: &str = "mise.toml";
const AGENT_DIR: &str = "/pcc/agent";

/// The ids of the user that runs in a sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    pub const ROOT: Self = Self { uid: 0, gid: 0 };
    /// An id that by convention owns nothing.
    pub const UNPRIVILEGED: Self = Self { uid: 65532, gid: 65532 };

    pub fn host_is_root() -> bool {
        rustix::process::geteuid().is_root()
    }

    /// Returns the user's own ids, so that the user can delete what the sandbox wrote. They are never root's.
    pub fn for_sandbox() -> Self {
        if Self::host_is_root() {
            return Self::UNPRIVILEGED;
        }
        Self { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw() }
    }
}

/// What a mount shows at its target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// An empty folder that hides what is under it.
    Cover,
    /// An empty file that hides the one under it.
    EmptyFile,
}

impl Source {
    pub fn hides(&self) -> bool {
        matches!(self, Self::Cover | Self::EmptyFile)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub source: Source,
    pub target: PathBuf,
}

impl Mount {
    pub fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { source: Source::ReadOnly(source.into()), target: target.into() }
    }

    pub fn writable(source: PathBuf, target: impl Into<PathBuf>) -> Self {
        Self { source: Source::Writable(source), target: target.into() }
    }
}

/// Returns the layout of every sandbox that has its own mount table.
pub fn mounted_layout(spec: &Spec) -> Layout {
    Layout {
        workspace: "/workspace".into(),
        git_dir: "/pcc/git".into(),
        home: "/pcc/home".into(),
        tmp: "/tmp".into(),
        guest: GUEST_PATH.into(),
        host_object_dirs: (0..spec.host_object_dirs.len())
            .map(|number| format!("/pcc/borrowed/{number}").into())
            .collect(),
        uses_host_paths: false,
    }
}

/// Returns where a local sandbox's workspace is on the host.
pub fn workspace_on_host(run_dir: &Path) -> PathBuf {
    run_dir.join("work")
}

/// The folder on the host that holds one local sandbox's files.
pub struct Storage(PathBuf);

impl Storage {
    pub fn new(scope: &RepoScope, id: &RunId) -> Self {
        Self(scope.runs_dir.join(id.as_str()))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Makes the folders, or gets them ready again. Nothing may be running in the sandbox.
    pub fn prepare(
        &self,
        layout: &Layout,
        user: User,
        guest: &[u8],
        agent: Option<AgentFiles>,
        options: &Options,
    ) -> Result<()> {
        self.write_folders(layout, user)
            .and_then(|()| self.write_kit(layout, user, guest, agent, options))
            .on_path("prepare", &self.0)
    }

    fn write_folders(&self, layout: &Layout, user: User) -> io::Result<()> {
        // Mount points may be made under these, so no link from an earlier start may remain in them.
        for name in ["tmp", "shm"].iter().filter(|name| self.path(name).exists()) {
            fs::rename(self.path(name), self.path(&format!("old-{}", RunId::random())))?;
        }
        for dir in ["work", "git", "home", "tmp", "shm"].map(|name| self.path(name)) {
            fs::create_dir_all(&dir)?;
            fs::set_permissions(&dir, Permissions::from_mode(0o700))?;
            if User::host_is_root() {
                chown(&dir, Some(user.uid), Some(user.gid))?;
            }
        }

        // Where a mount covers `.git` inside the sandbox, the host's copy stays empty. An empty `.git` stops the
        // host's git from running in the workspace.
        let dot_git = workspace_on_host(&self.0).join(".git");
        if fs::symlink_metadata(&dot_git).is_ok() {
            fs::rename(&dot_git, self.path(&format!("old-{}", RunId::random())))?;
        }
        let contents = if layout.uses_host_paths { gitfile_contents(layout) } else { Vec::new() };
        write_with_mode(&dot_git, &contents, 0o644)
    }

    /// Writes the `kit` folder, which holds the guest and the other files that git-pcc provides read-only.
    fn write_kit(
        &self,
        layout: &Layout,
        user: User,
        guest: &[u8],
        agent: Option<AgentFiles>,
        options: &Options,
    ) -> io::Result<()> {
        let kit = self.path("kit");
        if kit.exists() {
            fs::remove_dir_all(&kit)?;
        }
        for dir in [&kit, &kit.join("bin")] {
            fs::create_dir(dir)?;
            fs::set_permissions(dir, Permissions::from_mode(0o755))?;
        }

        let User { uid, gid } = user;
        let passwd = format!(
            "agent:x:{uid}:{gid}::{}:/bin/sh\nroot:x:0:0::/root:/bin/sh\n",
            layout.home.display()
        );
        write_with_mode(&kit.join("guest"), guest, 0o755)?;
        write_with_mode(&kit.join("gitfile"), &gitfile_contents(layout), 0o644)?;
        write_with_mode(&kit.join("passwd"), passwd.as_bytes(), 0o644)?;
        write_with_mode(
            &kit.join("group"),
            format!("agent:x:{gid}:\nroot:x:0:\n").as_bytes(),
            0o644,
        )?;
        let services = options.service_names().join(" ");
        let hosts = format!("127.0.0.1 localhost sandbox {services}\n::1 localhost\n");
        write_with_mode(&kit.join("hosts"), hosts.as_bytes(), 0o644)?;
        write_with_mode(&kit.join(MISE_FILE), crate::mise::global_versions().as_bytes(), 0o644)?;
        write_with_mode(&kit.join("empty"), b"", 0o644)?;

        let Some(agent) = agent else { return Ok(()) };
        let inside = Path::new(AGENT_DIR).join(agent.relative_program());
        symlink(
            if layout.uses_host_paths { agent.program } else { &inside },
            kit.join("bin").join(agent.name),
        )
    }

    /// Returns the mounts that give a sandbox the [`mounted_layout`].
    pub fn mounts(&self, spec: &Spec, agent: Option<AgentFiles>) -> Vec<Mount> {
        let layout = mounted_layout(spec);
        let kit = self.path("kit");
        let mut mounts = vec![
            Mount::writable(workspace_on_host(&self.0), &layout.workspace),
            Mount::writable(self.path("git"), layout.git_dir),
            Mount::writable(self.path("home"), layout.home),
            Mount::read_only(kit.join("gitfile"), layout.workspace.join(".git")),
            Mount::read_only(kit.join("passwd"), "/etc/passwd"),
            Mount::read_only(kit.join("group"), "/etc/group"),
            Mount::read_only(&kit, "/pcc/kit"),
        ];
        for (host, inside) in spec.host_object_dirs.iter().zip(layout.host_object_dirs) {
            // The list of alternates is hidden, as it has host paths. Those folders are mounted separately.
            if host.join("info/alternates").exists() {
                mounts.push(Mount::read_only(kit.join("empty"), inside.join("info/alternates")));
            }
            mounts.push(Mount::read_only(host, inside));
        }
        for file in agent.iter().flat_map(AgentFiles::files) {
            if file.source.exists() {
                let target = Path::new(AGENT_DIR).join(file.relative_path);
                // Joining an empty path leaves a trailing slash, which this removes.
                mounts.push(Mount::read_only(file.source, target.components().as_path()));
            }
        }
        mounts
    }
}

/// Returns the variables that every sandbox starts with. None comes from the host's own environment.
pub fn base_environment(layout: &Layout) -> Vec<(OsString, OsString)> {
    let language =
        if cfg!(target_os = "macos") && layout.uses_host_paths { "en_US.UTF-8" } else { "C.UTF-8" };
    let mut env: Vec<_> =
        crate::wire::FIXED_ENVIRONMENT.map(|(name, value)| (name.into(), value.into())).into();
    env.extend([("LANG".into(), language.into()), ("HOME".into(), layout.home.clone().into())]);
    env
}

fn gitfile_contents(layout: &Layout) -> Vec<u8> {
    [b"gitdir: ", layout.git_dir.as_os_str().as_bytes(), b"\n"].concat()
}

/// Writes a file with exactly this mode, since the sandbox's user must be able to read it whatever the host's umask
/// is.
fn write_with_mode(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    fs::write(path, bytes)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}
