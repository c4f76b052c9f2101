//! Copies files between the host and a sandbox. A sandbox can choose no place on the host, and make no link there.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSetBuilder};
use pcc_core::error::{Context, Error, Result};
use pcc_core::is_safe_relative_path;
use tokio::fs::{self, File, OpenOptions};

use crate::channel::Channel;
use crate::wire::Entry;

/// How many bytes a file may grow between being listed and being read.
const GROWTH_ALLOWANCE: u64 = 64 << 20;

pub async fn upload(channel: &Channel, from: &Path, to: &Path) -> Result<()> {
    let file = File::open(from).await.on_path("read", from)?;
    channel.write_file(to, tokio::io::BufReader::with_capacity(1 << 16, file)).await
}

/// Copies files out of a sandbox, and returns how many it copied. It skips links, special files, repositories and
/// files that have vanished.
pub async fn download(
    channel: &Channel,
    root: &Path,
    entries: &[Entry],
    to: &Path,
) -> Result<usize> {
    let mut copied = 0;
    for entry in entries {
        if !entry.is_file() || !is_safe_relative_path(&entry.path) {
            continue;
        }
        let target = to.join(&entry.path);
        fs::create_dir_all(target.parent().unwrap_or(to))
            .await
            .on_path("create the folder of", &target)?;
        let mode = if entry.mode & 0o100 == 0 { 0o644 } else { 0o755 };
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&target).await;
        let file = file.on_path("create", &target)?;

        let limit = entry.size.saturating_add(GROWTH_ALLOWANCE);
        let exists = channel.read_file(&root.join(&entry.path), file, limit).await?;
        if exists {
            copied += 1;
        } else {
            fs::remove_file(&target).await.on_path("remove", &target)?;
        }
    }
    Ok(copied)
}

/// Returns a function that tells whether a relative path, or a folder above it, equals or matches one of the
/// patterns.
pub fn path_matcher(patterns: &[OsString]) -> Result<impl Fn(&Path) -> bool + use<>> {
    let normalize = |pattern: &OsString| {
        Path::new(pattern).components().filter(|part| part.as_os_str() != ".").collect()
    };
    let literals: Vec<PathBuf> = patterns.iter().map(normalize).collect();
    let mut globs = GlobSetBuilder::new();
    // A pattern that is not a valid glob is skipped here, and can still match as a file's name.
    for glob in literals
        .iter()
        .filter_map(|text| GlobBuilder::new(text.to_str()?).literal_separator(true).build().ok())
    {
        globs.add(glob);
    }
    let globs = globs.build().map_err(|error| Error::usage(error.to_string()))?;
    Ok(move |path: &Path| {
        path.ancestors()
            .any(|part| literals.iter().any(|text| text == part) || globs.is_match(part))
    })
}

/// Removes a file on the host. Any failure other than its being absent is logged.
pub(crate) fn remove_if_present(path: &Path) {
    if let Err(error) = std::fs::remove_file(path)
        && error.kind() != std::io::ErrorKind::NotFound
    {
        tracing::warn!("cannot remove {}: {error}", path.display());
    }
}
