//! Builds the image of a project's own Dockerfile, from committed files alone.

use std::path::Path;

use pcc_core::Oid;
use pcc_core::error::{Context, Error, Result};
use pcc_repo::project::Project;
use pcc_run::EventSink;
use pcc_run::templates::Dockerfile;
use pcc_sandbox::docker::{self, ProjectBuild};

/// The Dockerfile's name in the build's context, since it may lie outside that in the repository.
const NAME_IN_CONTEXT: &str = ".pcc.Dockerfile";
const MAX_CONTEXT_BYTES: u64 = 1 << 30;

pub async fn build(
    project: &Project,
    commit: &Oid,
    dockerfile: &Dockerfile,
    events: &EventSink,
) -> Result<()> {
    events.note(format!("building the image of {}", dockerfile.path));
    let build = ProjectBuild {
        tag: docker::project_image_name(project.repo.common_dir()),
        context: pack_context(project, commit, dockerfile)?,
        dockerfile: NAME_IN_CONTEXT.to_owned(),
        arguments: dockerfile.args.clone().into_iter().collect(),
        target: dockerfile.target.clone(),
    };
    docker::build_project_image(build, &events.provider_sender()).await.map_err(|error| {
        error.hint(
            "see that `docker build` works with that file, or give another image with --docker-image, such as \"host\"",
        )
    })
}

fn pack_context(project: &Project, commit: &Oid, dockerfile: &Dockerfile) -> Result<Vec<u8>> {
    let repo = &project.repo;
    let text = repo.file_at(commit, Path::new(&dockerfile.path)).ok_or_else(|| {
        Error::usage(format!("{} is not committed", dockerfile.path))
            .hint("commit it, or correct its path")
    })?;
    let folder = Path::new(dockerfile.context.trim_start_matches("./"));
    let folder = if folder == Path::new(".") { Path::new("") } else { folder };
    let entries = repo.tree_entries(commit, |entry| {
        entry.mode != pcc_git::GITLINK && entry.path.starts_with(folder)
    })?;
    if repo.total_size(entries.iter().map(|entry| &entry.id))? > MAX_CONTEXT_BYTES {
        return Err(Error::usage("the Dockerfile's context is larger than 1 GiB")
            .hint("choose a smaller folder for it"));
    }
    let contents = repo.read_blobs(entries.iter().map(|entry| &entry.id))?;

    let pack = || {
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_data(&mut header(0o644, text.len()), NAME_IN_CONTEXT, &text[..])?;
        for (entry, bytes) in entries.iter().zip(&contents) {
            let path = entry.path.strip_prefix(folder).unwrap_or(&entry.path);
            if entry.is_file() {
                archive.append_data(
                    &mut header(entry.mode & 0o777, bytes.len()),
                    path,
                    &bytes[..],
                )?;
            } else {
                let mut link = header(0o777, 0);
                link.set_entry_type(tar::EntryType::Symlink);
                archive.append_link(&mut link, path, pcc_git::path_from_bytes(bytes))?;
            }
        }
        archive.into_inner()
    };
    pack().context("cannot pack the Dockerfile's context")
}

fn header(mode: u32, size: usize) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}
