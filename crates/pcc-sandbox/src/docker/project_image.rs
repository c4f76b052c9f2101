//! Makes the image for one project: from its own Dockerfile, or from the official images of its tools.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bollard::query_parameters::BuildImageOptions;
use pcc_core::error::Result;
use pcc_core::sandbox_options::Tool;

use super::build::{archive, build_from_archive};
use super::endpoint;
use super::engine::Engine;
use super::image::{self, Image};
use crate::events::EventSender;

const PROJECT_IMAGE: &str = "git-pcc-project";
const TOOLS_IMAGE: &str = "git-pcc-tools";

/// A build of a project's own Dockerfile.
pub struct ProjectBuild {
    pub tag: String,
    /// A tar archive of the build's context, which has the Dockerfile too.
    pub context: Vec<u8>,
    /// The Dockerfile's path in the archive.
    pub dockerfile: String,
    pub arguments: HashMap<String, String>,
    /// The stage to build, if not the last.
    pub target: Option<String>,
}

/// Returns the name under which the image of a repository's Dockerfile is kept.
pub fn project_image_name(common_dir: &Path) -> String {
    format!("{PROJECT_IMAGE}:{}", &pcc_core::digest([common_dir.as_os_str().as_bytes()])[..16])
}

/// Whether an image is one that no registry has, and that no run builds. A build has the open network, so only the user
/// starts one.
pub(super) fn is_built_by_init(name: &str) -> bool {
    name.split(':').next() == Some(PROJECT_IMAGE)
}

pub async fn build_project_image(build: ProjectBuild, events: &EventSender) -> Result<()> {
    let engine = Engine::find(endpoint::for_options(&Default::default())?, false).await?;
    let options = BuildImageOptions {
        dockerfile: build.dockerfile,
        t: Some(build.tag),
        buildargs: Some(build.arguments),
        target: build.target.unwrap_or_default(),
        ..Default::default()
    };
    build_from_archive(&engine, options, build.context, events).await
}

/// Returns an image with all of these tools. For several, the later ones are copied into the image of the first. That
/// build runs no program.
pub(super) async fn for_tools(
    engine: &Engine,
    tools: &[Tool],
    events: &EventSender,
) -> Result<Image> {
    let mut images = Vec::new();
    for tool in tools {
        images.push(image::pull_if_missing(engine, &tool.image, events).await?);
    }
    if images.len() == 1 {
        return Ok(images.remove(0));
    }

    let ids = pcc_core::digest(images.iter().map(|image| &image.id));
    let tag = format!("{TOOLS_IMAGE}:{}", &ids[..16]);
    if image::inspect(engine, &tag).await?.is_none() {
        let options = BuildImageOptions {
            dockerfile: "Dockerfile".to_owned(),
            t: Some(tag.clone()),
            ..Default::default()
        };
        let context = archive(&[("Dockerfile", &combining_dockerfile(&images))])?;
        build_from_archive(engine, options, context, events).await?;
    }
    image::pull_if_missing(engine, &tag, events).await
}

fn combining_dockerfile(images: &[Image]) -> String {
    let mut lines = vec![format!("FROM {}", images[0].name)];
    let mut path = vec![images[0].path.clone()];
    for image in &images[1..] {
        // Only folders with a tool are copied, since a copy that changes nothing can break an engine's build.
        let is_in_opt = image.path.split(':').any(|folder| folder.starts_with("/opt/"));
        let tools = if is_in_opt { "/opt" } else { "/usr/local" };
        let maven = image.env.iter().find_map(|pair| pair.strip_prefix("MAVEN_HOME="));
        for folder in [tools].into_iter().chain(maven) {
            lines.push(format!("COPY --from={} {folder} {folder}", image.name));
        }
        path.push(image.path.clone());
        path.extend(maven.map(|folder| format!("{folder}/bin")));
    }

    let path = path.join(":");
    let mut variables = BTreeMap::new();
    for image in images.iter().rev() {
        variables.extend(image.env.iter().filter_map(|pair| pair.split_once('=')));
    }
    variables.insert("PATH", &path);
    for (name, value) in variables {
        lines.push(format!("ENV {name}={}", serde_json::json!(value)));
    }
    lines.join("\n")
}
