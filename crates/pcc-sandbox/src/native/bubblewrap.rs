//! The Linux sandbox: every namespace, an empty root with listed mounts, no capabilities, and a seccomp filter.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{Process, find_program};

use super::{Launch, seccomp};
use crate::agent_files::AgentFiles;
use crate::host_view::HostView;
use crate::storage::{self, AGENT_BIN, GUEST_PATH, Mount, Source, Storage, User};
use crate::{GUEST, Layout, Options, RepoScope, Spec};

pub const TITLE: &str = "bubblewrap";

pub fn layout(_: &Storage, spec: &Spec) -> Layout {
    storage::mounted_layout(spec)
}

fn confined() -> Result<Process> {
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
    // guest really changes user, before anything else runs, and loses these two capabilities with that.
    Ok(match User::host_is_root() {
        true => process.args(["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]),
        false => process.arg("--unshare-user"),
    })
}

/// Only a real launch shows whether the kernel and its security modules allow this.
pub fn probe() -> Result<()> {
    // Not all of `/`: bwrap fails if a mount below it goes meanwhile, as a container's does.
    let system = ["/usr", "/bin", "/lib", "/lib64", "/nix"].map(|dir| ["--ro-bind-try", dir, dir]);
    let launch = confined()?.args(system.as_flattened());
    let launch = launch.args(["--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", ":"]);
    let output = launch.only_env([]).output()?;
    if output.success() {
        return Ok(());
    }
    let setting =
        |name: &str| fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default();
    Err(Error::environment(format!("bubblewrap cannot make a sandbox: {}", output.stderr))
        .hint(remedy(setting)))
}

fn remedy(setting: impl Fn(&str) -> String) -> &'static str {
    let is = |name, value| setting(name).trim() == value;
    if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces, as on Ubuntu 24.04. Allow bwrap with: echo 'abi <abi/4.0>, profile bwrap \
         /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r \
         /etc/apparmor.d/bwrap"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if is("user/max_user_namespaces", "0") {
        "allow user namespaces with `sudo sysctl user.max_user_namespaces=10000`"
    } else {
        "namespaces are usually refused inside a container; run git-pcc on the host, or use --provider docker"
    }
}

pub fn launch(
    site: &RepoScope,
    options: &Options,
    storage: &Storage,
    spec: &Spec,
) -> Result<Launch> {
    let layout = layout(storage, spec);
    let user = User::for_sandbox();
    let agent = AgentFiles::of(options);
    storage.prepare(&layout, user, GUEST, agent)?;
    let view = HostView::new(site, options, Path::new(AGENT_BIN));
    let mut mounts = storage.mounts(spec, agent);
    mounts.extend(view.mounts);
    // On disk, since nothing here would limit a tmpfs.
    mounts.extend([
        Mount::writable(storage.path("tmp"), "/tmp"),
        Mount::writable(storage.path("shm"), "/dev/shm"),
    ]);
    mounts.push(Mount::read_only(storage.path("kit/hosts"), "/etc/hosts"));

    let mut process = confined()?.args(["--proc", "/proc", "--dev", "/dev"]);
    for dir in ["/bin", "/sbin", "/lib", "/lib32", "/lib64"].map(Path::new) {
        match fs::read_link(dir) {
            Ok(target) => process = process.arg("--symlink").arg(target).arg(dir),
            Err(_) if dir.is_dir() => mounts.push(Mount::read_only(dir, dir)),
            Err(_) => {}
        }
    }
    let process = with_mounts(process, mounts, &storage.path("kit/empty"))
        .args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"])
        // The filter arrives as stdout, which bwrap then closes: the sandbox has no other use for it.
        .args([
            "--seccomp",
            "1",
            GUEST_PATH,
            "hold",
            &spec.lifetime.as_secs().to_string(),
            "accept",
        ])
        .args(User::host_is_root().then(|| user.uid.to_string()))
        .only_env(storage::base_environment(&layout).into_iter().chain(view.env));
    Ok(Launch(process, filter_file()?.into()))
}

fn with_mounts(mut process: Process, mut mounts: Vec<Mount>, empty_file: &Path) -> Process {
    mounts.sort_by(|one, other| one.target.cmp(&other.target));
    for (index, Mount { source, target }) in mounts.iter().enumerate() {
        // The folders that bwrap makes on the way would be closed to the sandbox's user.
        let outer = mounts[..index].iter().rfind(|outer| target.starts_with(&outer.target));
        let is_missing = |dir: &&Path| {
            dir.parent().is_some() && outer.is_none_or(|outer| !outer.target.starts_with(dir))
        };
        if outer.is_none_or(|outer| !matches!(outer.source, Source::ReadOnly(_))) {
            for dir in
                target.ancestors().skip(1).filter(is_missing).collect::<Vec<_>>().into_iter().rev()
            {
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
    let covers = mounts.iter().filter(|mount| mount.source == Source::Cover);
    covers.fold(process, |process, cover| process.arg("--remount-ro").arg(&cover.target))
}

fn filter_file() -> Result<File> {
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
            super::remedy(move |name| if name == key { value } else { "" }.into())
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
