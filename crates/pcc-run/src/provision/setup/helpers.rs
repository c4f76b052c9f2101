//! Supplies the scripts that a template's lines may call, for steps that are too long for a line.

use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_sandbox::Channel;

use crate::provision::home::{NewFile, write_files};
use crate::run::Run;
use crate::templates::Template;

/// The name by which each script is called, and its text.
const HELPERS: [(&str, &str); 2] = [
    ("pcc-pip", include_str!("helpers/pip_project.py")),
    ("pcc-java", include_str!("helpers/java_proxy.sh")),
];

pub fn are_used_by(template: &Template) -> bool {
    let text = template.to_toml();
    HELPERS.iter().any(|(name, _)| text.contains(name))
}

pub fn digest() -> String {
    pcc_core::digest(HELPERS.map(|(_, text)| text))
}

/// Writes the scripts, and returns their folder.
pub async fn install(run: &Run, channel: &Channel) -> Result<PathBuf> {
    let folder = run.layout.tmp.join(".pcc-helpers");
    let files = HELPERS.map(|(name, text)| NewFile {
        path: Path::new(name),
        bytes: text.as_bytes(),
        is_executable: true,
    });
    write_files(channel, &folder, &files).await?;
    Ok(folder)
}
