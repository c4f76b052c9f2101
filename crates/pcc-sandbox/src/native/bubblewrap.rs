//! The Linux sandbox: every namespace, an empty root with listed mounts, no capabilities, and a seccomp filter.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{Process, find_program};
use pcc_core::sandbox_options::Options;

use super::provider::Launch;
use super::seccomp;
use crate::agent_files::AgentFiles;
use crate::guest_binary::GUEST;
use crate::host_view::HostView;
use crate::provider::GUEST_PATH;
use crate::provider::{Layout, RepoScope, Spec};
use crate::storage::{self, AGENT_BIN, Mount, Source, Storage, User};

pub const TITLE: &str = "bubblewrap";

pub fn layout(_: &RepoScope, spec: &Spec) -> Layout {
    storage::mounted_layout(spec)
}

/// Returns the `bwrap` command with the namespaces and capabilities of every sandbox.
fn bwrap_command() -> Result<Process> {
    let program = find_program("bwrap").ok_or_else(|| {
        Error::environment("bubblewrap is not installed")
            .hint("install it, for example with `apt install bubblewrap`")
    })?;
    let process = Process::new(program)
        .args([
            "--unshare-pid",
            "--unshare-net",
            "--unshare-ipc",
            "--unshare-uts",
            "--unshare-cgroup-try",
        ])
        .args(["--die-with-parent", "--new-session", "--hostname", "sandbox", "--cap-drop", "ALL"]);
    // In a user namespace root would still own root's files, device nodes among them. So for root the
    // guest really changes user, before anything else runs, and thereby loses the two capabilities that it is given for that.
    Ok(if User::host_is_root() {
        process.args(["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"])
    } else {
        process.arg("--unshare-user")
    })
}

/// Checks that bubblewrap works. Only a real launch shows whether the kernel and its security modules allow it.
pub fn probe() -> Result<()> {
    // This does not bind all of `/`, as bwrap fails if a mount below it, such as a container's, goes meanwhile.
    let system = ["/usr", "/bin", "/lib", "/lib64", "/nix"].map(|dir| ["--ro-bind-try", dir, dir]);
    let launch = bwrap_command()?.args(system.as_flattened());
    let launch = launch.args(["--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", ":"]);
    let output = launch.only_env([]).output()?;
    if output.success() {
        return Ok(());
    }
    let setting =
        |name: &str| fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default();
    Err(Error::environment(format!("bubblewrap cannot make a sandbox: {}", output.stderr))
        .hint(hint_for_failure(setting)))
}

/// Returns what to do about a failed launch, given a function that reads the kernel's settings.
fn hint_for_failure(setting: impl Fn(&str) -> String) -> &'static str {
    let has_value = |name, value| setting(name).trim() == value;
    if has_value("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces, as on Ubuntu 24.04. Allow bwrap with: echo 'abi <abi/4.0>, profile bwrap \
         /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r \
         /etc/apparmor.d/bwrap"
    } else if has_value("kernel/unprivileged_userns_clone", "0") {
        "allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if has_value("user/max_user_namespaces", "0") {
        "allow user namespaces with `sudo sysctl user.max_user_namespaces=10000`"
    } else {
        "namespaces are usually refused inside a container; run git-pcc on the host, or use --provider docker"
    }
}

/// Prepares a sandbox's files, and returns the command that starts it.
pub fn launch(
    scope: &RepoScope,
    options: &Options,
    storage: &Storage,
    spec: &Spec,
) -> Result<Launch> {
    let layout = layout(scope, spec);
    let user = User::for_sandbox();
    let agent = AgentFiles::from_options(options);
    storage.prepare(&layout, user, GUEST, agent, options)?;
    let view = HostView::new(scope, options, Path::new(AGENT_BIN));
    let mut mounts = storage.mounts(spec, agent);
    mounts.extend(view.mounts);
    // These two are on disk, since nothing here would limit the size of a tmpfs.
    mounts.extend([
        Mount::writable(storage.path("tmp"), "/tmp"),
        Mount::writable(storage.path("shm"), "/dev/shm"),
    ]);
    mounts.push(Mount::read_only(storage.path("kit/hosts"), "/etc/hosts"));

    let mut process = bwrap_command()?.args(["--proc", "/proc", "--dev", "/dev"]);
    for dir in ["/bin", "/sbin", "/lib", "/lib32", "/lib64"].map(Path::new) {
        match fs::read_link(dir) {
            Ok(target) => process = process.arg("--symlink").arg(target).arg(dir),
            Err(_) if dir.is_dir() => mounts.push(Mount::read_only(dir, dir)),
            Err(_) => {}
        }
    }

    // The guest keeps the sandbox alive for this long, and accepts the host's requests to run commands.
    let mut guest_args =
        vec!["hold".to_owned(), spec.lifetime.as_secs().to_string(), "accept".to_owned()];
    if User::host_is_root() {
        guest_args.push(user.uid.to_string());
    }
    let process = with_mounts(process, mounts, &storage.path("kit/empty"))
        .args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"])
        // The filter arrives as stdout, which bwrap then closes: the sandbox has no other use for it.
        .args(["--seccomp", "1", GUEST_PATH])
        .args(guest_args)
        .only_env(storage::base_environment(&layout).into_iter().chain(view.env));
    Ok(Launch { process, stdout: seccomp_filter_file()?.into() })
}

fn with_mounts(mut process: Process, mut mounts: Vec<Mount>, empty_file: &Path) -> Process {
    mounts.sort_by(|one, other| one.target.cmp(&other.target));
    for (index, Mount { source, target }) in mounts.iter().enumerate() {
        // The folders that bwrap makes on the way to a mount point would be closed to the sandbox's user, so they are
        // made explicitly. Inside a read-only mount they exist already, and could not be made.
        let outer = mounts[..index].iter().rfind(|outer| target.starts_with(&outer.target));
        let is_missing = |dir: &&Path| {
            dir.parent().is_some() && outer.is_none_or(|outer| !outer.target.starts_with(dir))
        };
        if outer.is_none_or(|outer| !matches!(outer.source, Source::ReadOnly(_))) {
            let missing: Vec<_> = target.ancestors().skip(1).filter(is_missing).collect();
            for dir in missing.into_iter().rev() {
                process = process.arg("--dir").arg(dir);
            }
        }
        process = match source {
            Source::ReadOnly(source) => process.arg("--ro-bind").arg(source),
            Source::Writable(source) => process.arg("--bind").arg(source),
            Source::Cover => process.arg("--tmpfs"),
            Source::EmptyFile => process.arg("--ro-bind").arg(empty_file),
        }
        .arg(target);
    }

    // A cover is an empty folder that hides the host's. It becomes read-only last, once the mount points inside it have been made.
    for cover in mounts.iter().filter(|mount| mount.source == Source::Cover) {
        process = process.arg("--remount-ro").arg(&cover.target);
    }
    process
}

fn seccomp_filter_file() -> Result<File> {
    let program = seccomp::program()?;
    let write = || {
        let mut file =
            File::from(rustix::fs::memfd_create("seccomp", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.write_all(&program)?;
        file.rewind().map(|()| file)
    };
    write().context("cannot pass the seccomp filter")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_remedy_follows_the_kernel_setting() {
        let only = |key: &'static str, value: &'static str| {
            super::hint_for_failure(move |name| if name == key { value } else { "" }.into())
        };
        assert!(
            only("kernel/apparmor_restrict_unprivileged_userns", "1\n")
                .contains("/etc/apparmor.d/bwrap")
        );
        assert!(
            only("user/max_user_namespaces", "0\n").contains("sysctl user.max_user_namespaces")
        );
        assert!(only("user/max_user_namespaces", "500\n").contains("--provider docker"));
    }
}
