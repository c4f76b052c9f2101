//! System calls that a sandbox may not make: those that reach past namespaces, or open much of the kernel.

use std::collections::BTreeMap;

use pcc_core::error::{Context, Result};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

const DENIED_CALLS: [libc::c_long; 20] = [
    // The kernel's key rings hold the user's credentials, and no namespace hides them.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_setup,
    libc::SYS_open_by_handle_at,
    libc::SYS_syslog,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_fsopen,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_setns,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_kexec_load,
    // Its flags cannot be inspected. The C library falls back to `clone`.
    libc::SYS_clone3,
];

/// With this bit set, the same calls can be reached through the x32 ABI.
const X32_SYSCALL_BIT: i64 = 0x4000_0000;

/// Returns the filter as a BPF program, in the form that bwrap reads.
pub fn program() -> Result<Vec<u8>> {
    let bytes = |op: seccompiler::sock_filter| {
        [&op.code.to_ne_bytes()[..], &[op.jt, op.jf], &op.k.to_ne_bytes()].concat()
    };
    Ok(compile().context("cannot build the seccomp filter")?.into_iter().flat_map(bytes).collect())
}

fn compile() -> Result<BpfProgram, seccompiler::BackendError> {
    let first_argument = |test, value: libc::c_int| {
        SeccompRule::new(vec![SeccompCondition::new(
            0,
            SeccompCmpArgLen::Dword,
            test,
            value as u64,
        )?])
    };
    let new_user_namespace =
        first_argument(SeccompCmpOp::MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)?;
    let mut rules: BTreeMap<i64, _> =
        DENIED_CALLS.into_iter().map(|call| (call, Vec::new())).collect();
    rules.insert(libc::SYS_clone, vec![new_user_namespace.clone()]);
    rules.insert(libc::SYS_unshare, vec![new_user_namespace]);
    // A vsock leads out of a virtual machine, such as WSL2, whatever the network namespace.
    rules.insert(libc::SYS_socket, vec![first_argument(SeccompCmpOp::Eq, libc::AF_VSOCK)?]);
    if cfg!(target_arch = "x86_64") {
        rules.extend(rules.clone().into_keys().map(|call| (call | X32_SYSCALL_BIT, Vec::new())));
    }
    let absent = SeccompAction::Errno(libc::ENOSYS as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, absent, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
