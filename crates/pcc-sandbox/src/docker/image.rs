//! Chooses the image for a sandbox, and pulls or makes it if the engine lacks it.

use std::path::Path;

use bollard::auth::DockerCredentials;
use bollard::body_full;
use bollard::query_parameters::CreateImageOptions;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures_util::TryStreamExt;
use pcc_core::error::{Context, Error, Result};

use super::engine::{Engine, explain_failure, none_if_missing};
use super::{Docker, project_image};
use crate::events::EventSender;
use crate::host_view;

/// The image that `git pcc sandbox image` builds.
pub const DEFAULT_IMAGE: &str = "git-pcc-sandbox:latest";
/// The image that has no tools of its own and mounts the host's. Its tag must change whenever its contents do.
const HOST_IMAGE: &str = "git-pcc-host:1";
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Image {
    pub name: String,
    pub id: String,
    /// The value of the image's PATH variable.
    pub path: String,
    /// All of the image's variables, as `NAME=VALUE`.
    pub env: Vec<String>,
}

impl Image {
    pub fn is_host(&self) -> bool {
        self.name == HOST_IMAGE
    }

    pub fn title(&self) -> String {
        if self.is_host() { "host image".to_owned() } else { format!("image {}", self.name) }
    }
}

pub(super) async fn inspect(engine: &Engine, name: &str) -> Result<Option<Image>> {
    let image = none_if_missing(engine.api.inspect_image(name).await)
        .map_err(explain_failure(format!("cannot use the image {name}")))?;
    Ok(image.map(|image| {
        let env = image.config.and_then(|config| config.env).unwrap_or_default();
        let path = env.iter().find_map(|pair| pair.strip_prefix("PATH=")).unwrap_or(DEFAULT_PATH);
        Image {
            name: name.to_owned(),
            id: image.id.unwrap_or_default(),
            path: path.to_owned(),
            env,
        }
    }))
}

pub fn is_host_image_name(name: &str) -> bool {
    matches!(name, "host" | HOST_IMAGE)
}

pub async fn is_built(engine: &Engine) -> Result<bool> {
    Ok(inspect(engine, DEFAULT_IMAGE).await?.is_some())
}

impl Docker {
    /// Returns the first of these: the image that the user has named, the one for the project's tools, the default
    /// image if it has been built, the host image, and the stock image. The host image serves for the project's tools
    /// if the host has them all.
    pub(super) async fn choose_image(&self) -> Result<Image> {
        let Self { engine, options, .. } = self;
        let events = &self.scope.events;
        match options.docker.image.as_deref() {
            Some(name) if is_host_image_name(name) => return host_image(engine).await,
            Some(name) => return pull_if_missing(engine, name, events).await,
            None => {}
        }

        let can_use_host = self.may_use_host_tools && can_mount_host_tools(engine);
        if !options.tools.is_empty() {
            if can_use_host && options.tools.iter().all(host_view::has_tool) {
                return host_image(engine).await;
            }
            return project_image::for_tools(engine, &options.tools, events).await;
        }
        match (inspect(engine, DEFAULT_IMAGE).await?, &options.docker.stock_image) {
            (Some(built), _) => Ok(built),
            (None, Some(stock)) if !can_use_host => pull_if_missing(engine, stock, events)
                .await
                .map_err(|error| error.during("there is no sandbox image")),
            (None, _) => host_image(engine).await,
        }
    }
}

fn can_mount_host_tools(engine: &Engine) -> bool {
    engine.runs_on_this_system() && Path::new("/bin").is_symlink()
}

/// Refuses an image name with unusual characters, since the name becomes part of a URL and of a Dockerfile.
pub fn check_name(name: &str) -> Result<()> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-/:@".contains(letter);
    if name.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && name.chars().all(allowed)
        && !name.contains("..")
    {
        return Ok(());
    }
    Err(Error::usage(format!("{name:?} is not an image name")).hint("give one such as node:22"))
}

pub async fn pull_if_missing(engine: &Engine, name: &str, events: &EventSender) -> Result<Image> {
    check_name(name)?;
    if let Some(image) = inspect(engine, name).await? {
        return Ok(image);
    }
    if project_image::is_built_by_init(name) {
        return Err(Error::environment(
            "the image of the project's Dockerfile has not been built here",
        )
        .hint("build it on this machine with `git pcc init`; for another engine, name an image with --docker-image"));
    }
    let explain_missing = |error: Error| {
        error
            .during(format_args!("the image {name} is not here, and could not be pulled"))
            .hint("check its name and `docker login`, or build one with `git pcc sandbox image`")
    };
    pull(engine, name, "", events).await.map_err(explain_missing)?;
    // A pull can fail after the engine has answered 200, and not every engine then says so.
    inspect(engine, name)
        .await?
        .ok_or_else(|| explain_missing(Error::environment("the pull ended without it")))
}

/// Pulls an image for a platform such as `linux/amd64`, unless the engine has it for that one.
pub async fn pull_for_platform(
    engine: &Engine,
    name: &str,
    platform: &str,
    events: &EventSender,
) -> Result<()> {
    check_name(name)?;
    let present = none_if_missing(engine.api.inspect_image(name).await)
        .map_err(explain_failure(format!("cannot use the image {name}")))?;
    if present.and_then(|image| image.architecture).as_deref() == platform.split('/').nth(1) {
        return Ok(());
    }
    pull(engine, name, platform, events).await.map_err(|error| {
        error
            .during(format_args!("the image {name} could not be pulled for {platform}"))
            .hint("check that it exists for that platform")
    })
}

/// An empty `platform` is the engine's own.
async fn pull(engine: &Engine, name: &str, platform: &str, events: &EventSender) -> Result<()> {
    events.note(format!("pulling {name}"));
    // Without a tag the engine would pull every tag.
    let has_version = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    let from_image = Some(if has_version { name.to_owned() } else { format!("{name}:latest") });
    let options =
        CreateImageOptions { from_image, platform: platform.to_owned(), ..Default::default() };
    let mut steps =
        engine.api.create_image(Some(options), None, stored_credentials(registry_of(name), events));
    while let Some(step) = steps.try_next().await.map_err(explain_failure("the engine says"))? {
        if let Some(layer) = step.id
            && let Some(status) = step.status
            && status == "Pull complete"
        {
            events.note(format!("{layer}: {status}"));
        }
    }
    Ok(())
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some((first, _))
            if first != "docker.io" && (first.contains(['.', ':']) || first == "localhost") =>
        {
            first
        }
        _ => DOCKER_HUB,
    }
}

/// Returns what `docker login` or `podman login` stored for a registry. A public image needs no credentials.
fn stored_credentials(registry: &str, events: &EventSender) -> Option<DockerCredentials> {
    let stored = docker_credential::get_credential(registry);
    if let Err(CredentialRetrievalError::HelperCommunicationError) = stored {
        events
            .note("the Docker credential helper does not run, so the pull is anonymous".to_owned());
    }
    let base = DockerCredentials { serveraddress: Some(registry.to_owned()), ..Default::default() };
    Some(match stored.or_else(|_| docker_credential::get_podman_credential(registry)).ok()? {
        DockerCredential::IdentityToken(token) => {
            DockerCredentials { identitytoken: Some(token), ..base }
        }
        DockerCredential::UsernamePassword(name, password) => {
            DockerCredentials { username: Some(name), password: Some(password), ..base }
        }
    })
}

/// Returns the host image, and creates it if need be. It holds only a few links into `/usr`, which is mounted from
/// the host.
async fn host_image(engine: &Engine) -> Result<Image> {
    if !can_mount_host_tools(engine) {
        return Err(Error::environment(format!(
            "there is no sandbox image, and {} cannot use this machine's tools",
            engine.name_and_version
        ))
        .hint("build one with `git pcc sandbox image`, or name one with --docker-image"));
    }
    if inspect(engine, HOST_IMAGE).await?.is_none() {
        let options = CreateImageOptions {
            from_src: Some("-".to_owned()),
            repo: Some(HOST_IMAGE.to_owned()),
            ..Default::default()
        };
        let archive = host_archive().context("cannot make the host image")?;
        let steps = engine.api.create_image(Some(options), Some(body_full(archive.into())), None);
        steps
            .try_collect::<Vec<_>>()
            .await
            .map_err(explain_failure("cannot make the host image"))?;
    }
    Ok(Image {
        name: HOST_IMAGE.to_owned(),
        id: String::new(),
        path: String::new(),
        env: Vec::new(),
    })
}

fn host_archive() -> std::io::Result<Vec<u8>> {
    let header = |kind| {
        let mut header = super::build::archive_header(0);
        header.set_entry_type(kind);
        header
    };
    let mut archive = tar::Builder::new(Vec::new());
    // `sbin` is no link: the engine mounts its init program there, which a read-only /usr would hide.
    for dir in ["usr", "sbin"] {
        archive.append_data(&mut header(tar::EntryType::Directory), dir, std::io::empty())?;
    }
    for dir in ["bin", "lib", "lib32", "lib64"] {
        archive.append_link(&mut header(tar::EntryType::Symlink), dir, format!("usr/{dir}"))?;
    }
    archive.append_link(
        &mut header(tar::EntryType::Symlink),
        "sbin/ldconfig",
        "../usr/sbin/ldconfig",
    )?;
    archive.into_inner()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_registry_is_the_first_part_only_if_that_is_a_host() {
        for image in ["node:22", "me/tool", "docker.io/library/node"] {
            assert_eq!(registry_of(image), DOCKER_HUB);
        }
        assert_eq!(
            [registry_of("example.com/a/b"), registry_of("localhost:5000/a")],
            ["example.com", "localhost:5000"]
        );
    }
}
