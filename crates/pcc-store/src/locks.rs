//! File locks. The kernel releases a lock when its holder dies, so a held lock, unlike a process id, always means a
//! living owner.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use pcc_core::error::{Context, Result};
use pcc_core::process::{assert_may_block, wait_until};

use crate::files::open_or_create;

/// A lock on a file, which is held until this value is dropped.
pub struct Lock(#[expect(dead_code, reason = "held until dropped")] File);

impl Lock {
    /// Takes an exclusive lock, and waits for as long as another process holds it.
    pub(crate) fn acquire(path: &Path) -> Result<Self> {
        assert_may_block();
        let file = open_or_create(path).on_path("lock", path)?;
        file.lock().on_path("lock", path)?;
        Ok(Self(file))
    }

    /// Takes a shared lock, and waits for as long as another process holds the exclusive one.
    pub(crate) fn acquire_shared(path: &Path) -> Option<Self> {
        let file = open_or_create(path).ok()?;
        file.lock_shared().ok()?;
        Some(Self(file))
    }

    /// Takes an exclusive lock if it is free now.
    pub(crate) fn try_acquire(path: &Path) -> Option<Self> {
        let file = open_or_create(path).ok()?;
        file.try_lock().ok()?;
        Some(Self(file))
    }

    /// Takes an exclusive lock if it becomes free within `timeout`.
    pub(crate) fn acquire_within(path: &Path, timeout: Duration) -> Option<Self> {
        let file = open_or_create(path).ok()?;
        let is_locked = wait_until(timeout, || file.try_lock().is_ok());
        if is_locked { Some(Self(file)) } else { None }
    }

    /// Whether any process holds the exclusive lock. Finding out takes the shared lock for a moment.
    pub(crate) fn is_held(path: &Path) -> bool {
        let Ok(file) = File::open(path) else { return false };
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
    }
}
