//! Copies files between the host and a sandbox. A sandbox can choose no place on the host, and make no link there.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSetBuilder};
use pcc_core::error::{Context, Error, Result};
use pcc_core::is_safe_relative_path;
use tokio::fs::{self, File, OpenOptions};

use crate::{Channel, Entry};

/// Room for a file to grow between being listed and being read.
const GROWTH: u64 = 64 << 20;

pub async fn upload(channel: &Channel, from: &Path, to: &Path) -> Result<()> {
    let file = File::open(from).await.on_path("read", from)?;
    channel.write_file(to, tokio::io::BufReader::with_capacity(1 << 16, file)).await
}

/// Passes over links, special files, repositories and files that have vanished. Returns how many it copied.
pub async fn download(
    channel: &Channel,
    root: &Path,
    entries: &[Entry],
    to: &Path,
) -> Result<usize> {
    let mut copied = 0;
    for entry in
        entries.iter().filter(|entry| entry.is_file() && is_safe_relative_path(&entry.path))
    {
        let target = to.join(&entry.path);
        fs::create_dir_all(target.parent().unwrap_or(to))
            .await
            .on_path("create the folder of", &target)?;
        let mode = if entry.mode & 0o100 == 0 { 0o644 } else { 0o755 };
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&target).await;
        let file = file.on_path("create", &target)?;
        if channel
            .read_file(&root.join(&entry.path), file, entry.size.saturating_add(GROWTH))
            .await?
        {
            copied += 1;
        } else {
            fs::remove_file(&target).await.on_path("remove", &target)?;
        }
    }
    Ok(copied)
}

/// Tells whether a relative path, or a folder above it, equals or matches one of the patterns.
pub fn matcher(patterns: &[OsString]) -> Result<impl Fn(&Path) -> bool + use<>> {
    let tidy = |pattern: &OsString| {
        Path::new(pattern).components().filter(|part| part.as_os_str() != ".").collect()
    };
    let literals: Vec<PathBuf> = patterns.iter().map(tidy).collect();
    let mut globs = GlobSetBuilder::new();
    // What is not a valid pattern can still be a file's name.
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
