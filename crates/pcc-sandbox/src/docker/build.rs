//! Builds the sandbox image, and the guest for an engine that cannot run the embedded one.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::io::{self, Read};

use bollard::body_full;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{BuildImageOptions, DownloadFromContainerOptions};
use futures_util::TryStreamExt;
use pcc_core::error::{Context, Error, Result};
use pcc_core::sandbox_options::Options;

use super::endpoint::{self, hex_digest};
use super::engine::{Engine, explain_failure};
use super::image::{self, DEFAULT_IMAGE};
use crate::events::EventSender;
use crate::guest_binary;

const DOCKERFILE: &str = include_str!("../../docker/Dockerfile");

macro_rules! embedded {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../../", $path)))),*] };
}

const GUEST_SOURCES: [(&str, &str); 24] = embedded![
    "docker/guest.Dockerfile",
    "guest/attach.rs",
    "guest/backlog.rs",
    "guest/best_effort.rs",
    "guest/call.rs",
    "guest/channel.rs",
    "guest/daemon.rs",
    "guest/files.rs",
    "guest/folder.rs",
    "guest/hold.rs",
    "guest/job.rs",
    "guest/lfs.rs",
    "guest/listen.rs",
    "guest/loopback.rs",
    "guest/main.rs",
    "guest/merge.rs",
    "guest/os.rs",
    "guest/os/inotify.rs",
    "guest/pool.rs",
    "guest/programs.rs",
    "guest/sha256.rs",
    "guest/usage.rs",
    "guest/watch_opens.rs",
    "guest/wire.rs",
];

/// The options of an image build.
#[derive(Default)]
pub struct Build {
    pub base: Option<String>,
    pub tag: Option<String>,
    /// `NAME=VALUE` pairs for the Dockerfile's other arguments.
    pub arguments: Vec<(String, String)>,
    pub network: Option<String>,
    pub no_cache: bool,
    /// The system and processor to build for, such as `linux/amd64`, if not the engine's own.
    pub platform: Option<String>,
    /// If this is set, the image is built on the engine that `docker-remote` uses.
    pub remote: Option<pcc_core::sandbox_options::docker::Options>,
}

/// Builds the sandbox image, and returns its name.
pub async fn build_sandbox_image(mut build: Build, events: &EventSender) -> Result<String> {
    let tag = build.tag.get_or_insert_with(|| DEFAULT_IMAGE.to_owned()).clone();
    let endpoints = endpoint::for_options(&build.remote.clone().unwrap_or_default())?;
    let engine = Engine::find(endpoints, build.remote.is_some()).await?;
    run_build(&engine, &[("Dockerfile", DOCKERFILE)], build, events).await?;
    Ok(tag)
}

/// Builds an image from `files`, which are pairs of a path and its contents. The first is the Dockerfile.
async fn run_build(
    engine: &Engine,
    files: &[(&str, &str)],
    build: Build,
    events: &EventSender,
) -> Result<()> {
    let (dockerfile, text) = files[0];
    let default =
        text.lines().find_map(|line| line.strip_prefix("ARG BASE_IMAGE=")).unwrap_or_default();
    let base = build.base.unwrap_or_else(|| default.to_owned());
    if let Some(tag) = &build.tag {
        image::check_name(tag)?;
    }
    // The base is pulled here rather than by the build, so that stored logins apply.
    match &build.platform {
        Some(platform) => image::pull_for_platform(engine, &base, platform, events).await?,
        None => drop(image::pull_if_missing(engine, &base, events).await?),
    }

    let mut arguments = build.arguments.into_iter().collect::<HashMap<_, _>>();
    arguments.insert("BASE_IMAGE".to_owned(), base);
    let options = BuildImageOptions {
        dockerfile: dockerfile.to_owned(),
        t: build.tag,
        buildargs: Some(arguments),
        networkmode: build.network,
        nocache: build.no_cache,
        platform: build.platform.unwrap_or_default(),
        ..Default::default()
    };
    build_from_archive(engine, options, archive(files)?, events).await
}

/// Builds an image from a tar archive of its context, and shows each step.
pub(super) async fn build_from_archive(
    engine: &Engine,
    options: BuildImageOptions,
    context: Vec<u8>,
    events: &EventSender,
) -> Result<()> {
    let options = BuildImageOptions { rm: true, forcerm: true, ..options };
    let mut steps = engine.api.build_image(options, None, Some(body_full(context.into())));
    let failure = |error| {
        explain_failure("the image did not build")(error)
            .hint("the lines above show the step that failed")
    };
    while let Some(step) = steps.try_next().await.map_err(failure)? {
        let text = pcc_core::terminal::sanitize_text(&step.stream.unwrap_or_default());
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            events.note(line);
        }
    }
    Ok(())
}

pub fn archive_header(size: usize) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size as u64);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

pub(super) fn archive(files: &[(&str, &str)]) -> Result<Vec<u8>> {
    let pack = || {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, text) in files {
            archive.append_data(&mut archive_header(text.len()), path, text.as_bytes())?;
        }
        archive.into_inner()
    };
    pack().context("cannot pack the build's files")
}

/// Returns the guest's version, and the path at which it is kept once it has been compiled for this processor.
fn cached_guest(processor: &str) -> Result<(String, std::path::PathBuf)> {
    let version =
        hex_digest(GUEST_SOURCES.map(|(_, text)| text).concat().as_bytes())[..16].to_owned();
    let dirs = directories::BaseDirs::new().ok_or_else(Error::no_home)?;
    let path = dirs.cache_dir().join(format!("git-pcc/guest-{version}-{processor}"));
    Ok((version, path))
}

/// Returns a guest for a remote sandbox that cannot run the embedded one. It comes from the cache, or is compiled
/// by a local engine with the same processor.
pub async fn guest_for_processor(
    processor: &str,
    options: &Options,
    events: &EventSender,
) -> Result<Cow<'static, [u8]>> {
    if let Ok(guest) = fs::read(cached_guest(processor)?.1) {
        return Ok(guest.into());
    }
    let engine = Engine::find(endpoint::for_options(&Default::default())?, false).await?;
    if engine.architecture() != processor {
        return Err(Error::environment(format!(
            "{} here runs on {}",
            engine.name_and_version,
            engine.architecture()
        )));
    }
    guest_for_engine(&engine, options.docker.rust_image.as_deref(), events).await
}

/// Returns a guest that runs on this engine: the embedded one, or else one that is compiled there once and then
/// cached.
pub async fn guest_for_engine(
    engine: &Engine,
    rust_image: Option<&str>,
    events: &EventSender,
) -> Result<Cow<'static, [u8]>> {
    if let Some(guest) = guest_binary::for_linux(engine.architecture())
        && rust_image.is_none()
    {
        return Ok(guest.into());
    }
    let (version, cached) = cached_guest(engine.architecture())?;
    if let Ok(guest) = fs::read(&cached) {
        return Ok(guest.into());
    }

    events.note("compiling git-pcc's guest for this engine; this happens once");
    let tag = format!("git-pcc-guest:{version}");
    let build =
        Build { base: rust_image.map(str::to_owned), tag: Some(tag.clone()), ..Build::default() };
    run_build(engine, &GUEST_SOURCES, build, events).await?;
    let guest = read_file_from_image(engine, &tag, "/pcc-guest").await?;

    let save = || {
        let cache = cached.parent().unwrap_or(&cached);
        fs::create_dir_all(cache)?;
        let file = tempfile::NamedTempFile::new_in(cache)?;
        fs::write(&file, &guest)?;
        io::Result::Ok(file.persist(&cached)?)
    };
    save().on_path("write", &cached)?;
    Ok(guest.into())
}

async fn read_file_from_image(engine: &Engine, image: &str, path: &str) -> Result<Vec<u8>> {
    let body = ContainerCreateBody {
        image: Some(image.to_owned()),
        cmd: Some(vec![path.to_owned()]),
        ..Default::default()
    };
    let container = engine
        .api
        .create_container(None, body)
        .await
        .map_err(explain_failure("cannot read the built guest"))?
        .id;
    let download = engine.api.download_from_container(
        &container,
        Some(DownloadFromContainerOptions { path: path.to_owned() }),
    );
    let pieces = download.try_collect::<Vec<_>>().await;
    engine
        .api
        .remove_container(&container, None)
        .await
        .map_err(explain_failure("cannot remove a container"))?;

    let archive = pieces.map_err(explain_failure("cannot read the built guest"))?.concat();
    let unpack = || {
        let mut archive = tar::Archive::new(&archive[..]);
        let mut bytes = Vec::new();
        let mut file = archive.entries()?.next().ok_or(io::ErrorKind::NotFound)??;
        file.read_to_end(&mut bytes)?;
        io::Result::Ok(bytes)
    };
    unpack().context("cannot read the built guest")
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_guest_source_is_embedded() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut pending = vec!["guest".to_owned()];
        while let Some(path) = pending.pop() {
            if let Ok(entries) = std::fs::read_dir(root.join(&path)) {
                let names = entries.map(|entry| entry.unwrap().file_name());
                pending.extend(names.map(|name| format!("{path}/{}", name.display())));
            } else {
                assert!(super::GUEST_SOURCES.iter().any(|(known, _)| *known == path), "{path}");
            }
        }
    }
}
