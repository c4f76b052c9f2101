//! Gives `setup` the files that a template names, and no others.

use std::os::unix::ffi::OsStrExt;

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, digest};
use pcc_git::{Repo, TreeEntry};

use super::SetupRun;
use crate::provision::home::{NewFile, write_files};
use crate::templates::{Template, globs};

/// A file that set-up sees. A stub has no bytes.
pub struct Input {
    entry: TreeEntry,
    bytes: Vec<u8>,
}

impl SetupRun<'_> {
    /// Writes the inputs, and a git directory that is empty but sound, so that set-up can neither read other files from
    /// it nor trip over it.
    pub(super) async fn write_inputs(&self, inputs: &[Input]) -> Result<()> {
        let empty_git_dir = [
            NewFile::text("HEAD", "ref: refs/heads/none\n"),
            NewFile::text("refs/.keep", ""),
            NewFile::text("objects/info/alternates", ""),
        ];
        write_files(self.channel, &self.run.layout.git_dir, &empty_git_dir).await?;

        let mut files = Vec::new();
        for Input { entry, bytes } in inputs {
            files.push(NewFile {
                path: &entry.path,
                bytes,
                is_executable: entry.mode & 0o100 != 0,
            });
        }
        write_files(self.channel, &self.run.layout.workspace, &files).await
    }
}

/// Reads a template's inputs and stubs from a commit, and returns them with a digest. A template that names no inputs
/// sees every file, so its digest is the commit's tree.
pub fn inputs_in_commit(
    repo: &Repo,
    commit: &Oid,
    template: &Template,
) -> Result<(Vec<Input>, String)> {
    let input_globs = globs(&template.inputs).map_err(Error::usage)?;
    let stub_globs = globs(&template.stubs).map_err(Error::usage)?;
    if template.inputs.is_empty() {
        return Ok((Vec::new(), repo.tree_of(commit)?.to_string()));
    }

    let entries = repo.tree_entries(commit, |entry| {
        entry.is_file() && (input_globs.is_match(&entry.path) || stub_globs.is_match(&entry.path))
    })?;
    let (whole, stubs): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| input_globs.is_match(&entry.path));
    let contents = repo.read_blobs(whole.iter().map(|entry| &entry.id))?;
    let mut inputs: Vec<Input> =
        whole.into_iter().zip(contents).map(|(entry, bytes)| Input { entry, bytes }).collect();
    inputs.extend(stubs.into_iter().map(|entry| Input { entry, bytes: Vec::new() }));

    let mut parts = Vec::new();
    for Input { entry, bytes } in &inputs {
        parts.extend([
            entry.path.as_os_str().as_bytes().to_vec(),
            entry.mode.to_le_bytes().into(),
            bytes.clone(),
        ]);
    }
    Ok((inputs, digest(parts)))
}
