//! Chooses among the versions of a tool that the user's version managers have installed.

use std::path::{Path, PathBuf};

use pcc_core::lossy_path;
use pcc_core::process::find_program;
use pcc_core::sandbox_options::Tool;

use super::selection::expand;

/// Returns the `bin` folder of the newest installation that has the wanted version.
pub(super) fn installed(tool: &Tool, home: &Path) -> Option<PathBuf> {
    if tool.version.is_empty() {
        return None;
    }
    let numbers = |version: &str| -> Vec<u64> {
        version.split(['.', '-']).map_while(|part| part.parse().ok()).collect()
    };
    let wanted = numbers(&tool.version);
    let mut found = Vec::new();
    for pattern in &tool.installs {
        let Some((before, _)) = pattern.split_once('*') else { continue };
        for folder in expand(home, &[pattern]) {
            let relative = lossy_path(folder.strip_prefix(home).ok()?);
            let version = numbers(relative.get(before.len()..)?.split('/').next()?);
            if !wanted.is_empty()
                && version.starts_with(&wanted)
                && folder.join(&tool.program).exists()
            {
                found.push((version, folder));
            }
        }
    }
    found.into_iter().max().map(|(_, folder)| folder)
}

/// Returns the host's program for this tool: the one of the wanted version, or else the one on PATH.
pub fn host_program_of(tool: &Tool) -> Option<PathBuf> {
    match std::env::home_dir().and_then(|home| installed(tool, &home)) {
        Some(folder) => Some(folder.join(&tool.program)),
        None => find_program(&tool.program),
    }
}

/// Whether the host has this tool, in the wanted version or on PATH.
pub fn has_tool(tool: &Tool) -> bool {
    host_program_of(tool).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_installation_of_the_wanted_version_is_chosen() {
        let home = tempfile::tempdir().unwrap();
        for version in ["2.1.0", "22.9.0", "22.11.0", "220.0.0"] {
            let bin = home.path().join(format!("node/v{version}/bin"));
            std::fs::create_dir_all(&bin).unwrap();
            std::fs::write(bin.join("node"), "").unwrap();
        }
        let chosen = |version: &str| {
            let installs = vec!["node/v*/bin".to_owned()];
            let tool = Tool {
                program: "node".into(),
                version: version.into(),
                installs,
                ..Tool::default()
            };
            installed(&tool, home.path())
        };
        assert_eq!(chosen("22"), Some(home.path().join("node/v22.11.0/bin")));
        assert_eq!(chosen("2"), Some(home.path().join("node/v2.1.0/bin")));
        assert_eq!([chosen("21"), chosen(""), chosen("lts")], [None, None, None]);
    }
}
