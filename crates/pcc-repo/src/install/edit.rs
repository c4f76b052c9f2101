//! One planned change to one of the user's files. A receipt of each lets `uninstall` give back the exact
//! earlier bytes, as long as the file has not changed since; otherwise only our own entries come out.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pcc_core::error::{Context, Error, Result};
use pcc_core::files::replace;
use pcc_core::process::bounded;
use pcc_core::sequence::shared_ends;
use pcc_store::UserDir;
use serde::{Deserialize, Serialize};

use super::Direction;

/// From a file's bytes, which are empty if it is not there, to its new bytes.
pub type Rewrite = Box<dyn Fn(&[u8]) -> Result<Vec<u8>>>;

/// How the file's owner keeps writers apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Guard {
    None,
    /// Git makes a file named with `.lock`.
    LockFile,
    /// Claude Code makes a folder of that name.
    LockFolder,
}

pub struct Edit {
    pub path: PathBuf,
    /// Tells this change from others to the same file.
    pub label: String,
    pub rewrite: Rewrite,
    pub differs: bool,
    /// For a new file.
    pub mode: u32,
    pub guard: Guard,
    /// What is left of a file that held nothing but our part.
    pub blank: &'static [u8],
    /// No part of the file can be the user's.
    pub owns_the_file: bool,
}

/// What the bytes between an unchanged start and an unchanged end used to be.
#[derive(Serialize, Deserialize)]
struct Receipt {
    start: usize,
    end: usize,
    middle: Vec<u8>,
}

pub fn content(path: &Path) -> io::Result<Vec<u8>> {
    bounded::file(path, bounded::MAX_FILE)
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    use io::ErrorKind::{FileTooLarge, InvalidInput, NotFound};
    match content(path) {
        Err(error) if error.kind() == NotFound => Ok(None),
        Err(error) if matches!(error.kind(), FileTooLarge | InvalidInput) => {
            Err(Error::usage(format!("cannot use {}: {error}", path.display()))
                .hint("nothing was changed; correct that file, and try again"))
        }
        read => read.map(Some).on_path("read", path),
    }
}

/// Where a link leads, even if nothing is there yet.
fn through_links(path: &Path) -> PathBuf {
    let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(40).last().unwrap_or_default()
}

impl Edit {
    pub fn plan(
        path: &Path,
        label: &str,
        rewrite: impl Fn(&[u8]) -> Result<Vec<u8>> + 'static,
    ) -> Result<Self> {
        let before = read(path)?.unwrap_or_default();
        let after = rewrite(&before)
            .map_err(|error| error.during(format_args!("cannot use {}", path.display())))?;
        let path = path.to_owned();
        let label = label.to_owned();
        let rewrite = Box::new(rewrite);
        Ok(Self {
            path,
            label,
            rewrite,
            differs: after != before,
            mode: 0o644,
            guard: Guard::None,
            blank: b"",
            owns_the_file: false,
        })
    }

    /// Reads the file afresh under its lock, since its owner may have written it after the plan.
    pub fn apply(&self, user: &UserDir, direction: Direction) -> Result<()> {
        let _lock = Held::take(&self.path, self.guard)?;
        let real = through_links(&self.path);
        let before = read(&self.path)?;
        let name = self.path.as_os_str().as_bytes();
        let bytes = before.as_deref().unwrap_or_default();
        let mut after = (self.rewrite)(bytes)?;
        if direction == Direction::Install {
            user.save_receipt(&[name, self.label.as_bytes(), &after], &Receipt::of(bytes, &after))?;
            let new = std::iter::once(&*real)
                .chain(real.ancestors().skip(1))
                .take_while(|path| !path.exists());
            new.into_iter().try_for_each(|path| user.save_receipt(&made(path), &true))?;
            return replace(&real, &after, self.mode);
        }
        let receipt = [name, self.label.as_bytes(), bytes];
        // After an upgrade, the earlier bytes hold the part as an older release wrote it.
        if let Some(earlier) =
            user.receipt::<Receipt>(&receipt).and_then(|receipt| receipt.undo(bytes))
        {
            after = (self.rewrite)(&earlier)?;
        }
        let squeezed = |bytes: &[u8]| {
            bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>()
        };
        let is_blank = after.is_empty() || squeezed(&after) == squeezed(self.blank);
        let is_wholly_ours = self.mode & 0o100 != 0
            && !real.is_symlink()
            && is_blank
            && user.receipt::<Receipt>(&receipt).is_none();
        if is_blank
            && (self.owns_the_file || is_wholly_ours || user.receipt(&made(&real)) == Some(true))
        {
            fs::remove_file(&real).on_path("remove", &real)?;
            user.drop_receipt(&made(&real));
            remove_made_folders(user, &real);
        } else {
            replace(&real, &after, self.mode)?;
        }
        user.drop_receipt(&receipt);
        Ok(())
    }
}

/// The receipt for a file or folder that was not there before.
fn made(path: &Path) -> [&[u8]; 2] {
    [b"made", path.as_os_str().as_bytes()]
}

fn remove_made_folders(user: &UserDir, file: &Path) {
    let removed =
        |dir: &&Path| user.receipt(&made(dir)) == Some(true) && fs::remove_dir(dir).is_ok();
    file.ancestors().skip(1).take_while(removed).for_each(|dir| user.drop_receipt(&made(dir)));
}

impl Receipt {
    fn of(before: &[u8], after: &[u8]) -> Self {
        let (start, end) = shared_ends(before, after);
        Self { start, end, middle: before[start..before.len() - end].to_vec() }
    }

    fn undo(&self, after: &[u8]) -> Option<Vec<u8>> {
        Some(
            [
                after.get(..self.start)?,
                &self.middle,
                after.get(after.len().checked_sub(self.end)?..)?,
            ]
            .concat(),
        )
    }
}

struct Held(PathBuf);

impl Held {
    fn take(path: &Path, guard: Guard) -> Result<Option<Self>> {
        let lock = path.with_added_extension("lock");
        let began = Instant::now();
        loop {
            let made = match guard {
                Guard::None => return Ok(None),
                Guard::LockFile => File::create_new(&lock).map(drop),
                Guard::LockFolder => fs::create_dir(&lock),
            };
            match made.map_err(|error| error.kind()) {
                Err(io::ErrorKind::AlreadyExists) if began.elapsed() < Duration::from_secs(5) => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                Err(io::ErrorKind::AlreadyExists) => {
                    return Err(Error::environment(format!(
                        "another program is writing {}",
                        path.display()
                    ))
                    .hint(format!("try again; if none is, remove {}", lock.display())));
                }
                // Writing the file itself will say what else is wrong.
                made => return Ok(made.ok().map(|()| Self(lock))),
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0).or_else(|_| fs::remove_dir(&self.0));
    }
}
