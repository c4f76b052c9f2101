//! Finds providers by name, and picks one for `auto`. There is no unsandboxed provider to fall back to.

use super::docker::Docker;
use super::native::Native;
use super::{Options, Progress, Provider, Site};
use crate::error::{Error, Result};

pub const AUTO: &str = "auto";
/// In the order that `auto` prefers.
pub const NAMES: [&str; 2] = [super::docker::NAME, super::native::NAME];

pub fn parse_choice(text: &str) -> Result<&'static str, String> {
    let known = NAMES.into_iter().chain([AUTO]).find(|name| name.eq_ignore_ascii_case(text));
    known.ok_or_else(|| format!("expected {AUTO}, {}", NAMES.join(" or ")))
}

/// Reaches a provider, which is enough for sandboxes that already exist.
pub async fn open(name: &str, site: &Site, options: &Options) -> Result<Box<dyn Provider>> {
    let (site, options) = (site.clone(), options.clone());
    match name {
        super::docker::NAME => Ok(Box::new(Docker::open(site, options).await?)),
        super::native::NAME => Ok(Box::new(Native::new(site, options))),
        _ => Err(Error::environment(format!("there is no provider named {name:?}"))
            .hint("upgrade git-pcc")),
    }
}

pub async fn open_prepared(
    name: &str,
    site: &Site,
    options: &Options,
    progress: Progress<'_>,
) -> Result<Box<dyn Provider>> {
    let mut provider = open(name, site, options).await?;
    provider.prepare(progress).await?;
    Ok(provider)
}

/// Whether a choice leaves this provider in the running.
pub fn would_use(choice: &str, options: &Options, name: &str) -> bool {
    choice == name
        || choice == AUTO && (name == super::docker::NAME || !options.docker.is_customised())
}

/// A provider that is ready to create sandboxes, and for `auto` the reason that it was picked.
pub async fn select(
    choice: &str,
    site: &Site,
    options: &Options,
    progress: Progress<'_>,
) -> Result<(Box<dyn Provider>, Option<String>)> {
    if choice != AUTO {
        return Ok((open_prepared(choice, site, options, progress).await?, None));
    }
    // Falling back would quietly drop the image or the stronger runtime that was asked for.
    if options.docker.is_customised() {
        let docker = open_prepared(super::docker::NAME, site, options, progress).await?;
        return Ok((docker, Some("a Docker option is set".to_owned())));
    }
    let (mut causes, mut fixes) = (Vec::new(), Vec::new());
    for name in NAMES {
        match open_prepared(name, site, options, progress).await {
            Ok(provider) if causes.is_empty() => {
                return Ok((provider, Some("its engine is running".to_owned())));
            }
            Ok(provider) => return Ok((provider, Some(causes.join("; ")))),
            Err(error) => {
                causes.push(format!("{name}: {error}"));
                fixes.extend(error.hint.map(|hint| format!("for {name}, {hint}")));
            }
        }
    }
    Err(Error::environment(format!("no sandbox is available\n{}", causes.join("\n")))
        .hint(fixes.join("\n")))
}
