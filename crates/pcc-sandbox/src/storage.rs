//! A local sandbox's files on the host, and where they appear inside it.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use pcc_core::RunId;
use pcc_core::error::{Context, Result};

use crate::agent_files::AgentFiles;
use crate::{Layout, RepoScope, Spec};

pub(crate) use crate::provider::GUEST_PATH;
/// Holds a link to the user's own agent.
pub const AGENT_BIN: &str = "/pcc/kit/bin";
const AGENT_DIR: &str = "/pcc/agent";

/// Who runs in a sandbox.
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

    /// The user's own ids, so that the user can delete what the sandbox wrote; never root's.
    pub fn for_sandbox() -> Self {
        if Self::host_is_root() {
            return Self::UNPRIVILEGED;
        }
        Self { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw() }
    }
}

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

/// The layout of every sandbox that has its own mount table.
pub fn mounted_layout(spec: &Spec) -> Layout {
    Layout {
        workspace: "/workspace".into(),
        git_dir: "/pcc/git".into(),
        home: "/pcc/home".into(),
        tmp: "/tmp".into(),
        guest: GUEST_PATH.into(),
        borrowed: (0..spec.borrowed.len())
            .map(|number| format!("/pcc/borrowed/{number}").into())
            .collect(),
        sees_host: false,
    }
}

/// For a message that tells the user where unsaved files lie.
pub fn workspace_on_host(run_dir: &Path) -> PathBuf {
    run_dir.join("work")
}

pub struct Storage(PathBuf);

impl Storage {
    pub fn new(site: &RepoScope, id: &RunId) -> Self {
        Self(site.runs_dir.join(id.as_str()))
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
    ) -> Result<()> {
        self.write_folders(layout, user)
            .and_then(|()| self.write_kit(layout, user, guest, agent))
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
        // Under a mount this stays empty, and an empty `.git` stops the host's git from running here.
        let dot_git = workspace_on_host(&self.0).join(".git");
        if fs::symlink_metadata(&dot_git).is_ok() {
            fs::rename(&dot_git, self.path(&format!("old-{}", RunId::random())))?;
        }
        write(&dot_git, &if layout.sees_host { git_pointer(layout) } else { Vec::new() }, 0o644)
    }

    fn write_kit(
        &self,
        layout: &Layout,
        user: User,
        guest: &[u8],
        agent: Option<AgentFiles>,
    ) -> io::Result<()> {
        let kit = self.path("kit");
        let _ = fs::remove_dir_all(&kit);
        for dir in [&kit, &kit.join("bin")] {
            fs::create_dir(dir)?;
            fs::set_permissions(dir, Permissions::from_mode(0o755))?;
        }
        let User { uid, gid } = user;
        let passwd = format!(
            "agent:x:{uid}:{gid}::{}:/bin/sh\nroot:x:0:0::/root:/bin/sh\n",
            layout.home.display()
        );
        write(&kit.join("guest"), guest, 0o755)?;
        write(&kit.join("gitfile"), &git_pointer(layout), 0o644)?;
        write(&kit.join("passwd"), passwd.as_bytes(), 0o644)?;
        write(&kit.join("group"), format!("agent:x:{gid}:\nroot:x:0:\n").as_bytes(), 0o644)?;
        write(&kit.join("hosts"), b"127.0.0.1 localhost sandbox\n::1 localhost\n", 0o644)?;
        write(&kit.join("empty"), b"", 0o644)?;
        let Some(agent) = agent else { return Ok(()) };
        let inside = Path::new(AGENT_DIR).join(agent.relative());
        symlink(
            if layout.sees_host { agent.program } else { &inside },
            kit.join("bin").join(agent.name),
        )
    }

    /// The mounts behind [`mounted_layout`].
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
        for (host, inside) in spec.borrowed.iter().zip(layout.borrowed) {
            // Its list names host paths. Those folders are borrowed under names of their own.
            if host.join("info/alternates").exists() {
                mounts.push(Mount::read_only(kit.join("empty"), inside.join("info/alternates")));
            }
            mounts.push(Mount::read_only(host, inside));
        }
        for (source, place) in
            agent.iter().flat_map(AgentFiles::shown).filter(|(source, _)| source.exists())
        {
            mounts.push(Mount::read_only(
                source,
                Path::new(AGENT_DIR).join(place).components().as_path(),
            ));
        }
        mounts
    }
}

/// What every sandbox starts with. Nothing of the host's own environment is here.
pub fn base_environment(layout: &Layout) -> Vec<(OsString, OsString)> {
    let language =
        if cfg!(target_os = "macos") && layout.sees_host { "en_US.UTF-8" } else { "C.UTF-8" };
    let mut env: Vec<_> =
        crate::wire::FIXED_ENVIRONMENT.map(|(name, value)| (name.into(), value.into())).into();
    env.extend([("LANG".into(), language.into()), ("HOME".into(), layout.home.clone().into())]);
    env
}

fn git_pointer(layout: &Layout) -> Vec<u8> {
    [b"gitdir: ", layout.git_dir.as_os_str().as_bytes(), b"\n"].concat()
}

/// Sets the mode outright, since the sandbox's user must read these whatever the host's umask is.
fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    fs::write(path, bytes)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}
