//! Decides to which address the user's credential is sent. Where that is in doubt, it refuses rather than guesses.

use std::path::PathBuf;

use pcc_core::error::{Error, Result};
use pcc_core::process::env_var;
use url::Url;

use crate::api::ModelApi;
use crate::claude::{CLOUD_VARIABLES, ClaudeSettings};

/// Returns the address that the user has named, or else the vendor's own. `settings` are the user's, and `checkouts` are
/// the folders whose settings can only make this refuse.
pub fn resolve(api: ModelApi, settings: &ClaudeSettings, checkouts: &[PathBuf]) -> Result<Url> {
    let configured = configured_url(api, settings)?;
    if api == ModelApi::Anthropic {
        refuse_clouds(settings)?;
        if configured.is_none() {
            refuse_repository_gateways(checkouts)?;
        }
    }
    match configured {
        Some(url) => Ok(url),
        None => parse_url(api.default_url(), api.url_variable()),
    }
}

/// Parses an address. `source` says where it came from.
fn parse_url(text: &str, source: &str) -> Result<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
        Error::environment(format!("{source} is not an http or https address"))
            .hint("correct it or unset it")
    })
}

/// Returns the API's address, if the user has named one in the environment or in the settings.
fn configured_url(api: ModelApi, settings: &ClaudeSettings) -> Result<Option<Url>> {
    let name = api.url_variable();
    let file = settings.path.display();
    let in_shell = env_var(name).map(|url| parse_url(&url, name)).transpose()?;
    let Some(in_settings) = settings.variable(name) else { return Ok(in_shell) };
    let in_settings = parse_url(&in_settings, &format!("{name} in {file}"))?;
    match in_shell {
        Some(in_shell) if in_shell.origin() != in_settings.origin() => {
            Err(Error::environment(format!(
                "{name} is {} in the environment but {} in {file}, so it is not clear which host your credential is for",
                in_shell.origin().ascii_serialization(),
                in_settings.origin().ascii_serialization()
            ))
            .hint("unset one of the two, or name another folder of settings in CLAUDE_CONFIG_DIR"))
        }
        _ => Ok(Some(in_settings)),
    }
}

/// Fails if Claude Code is set to use a cloud's own API. A variable in the environment overrides the settings, so that
/// a user can turn a cloud off for one command.
fn refuse_clouds(settings: &ClaudeSettings) -> Result<()> {
    for (name, cloud) in CLOUD_VARIABLES {
        let (value, place) = match env_var(name) {
            Some(value) => (value, "the environment".to_owned()),
            None => {
                (settings.variable(name).unwrap_or_default(), settings.path.display().to_string())
            }
        };
        if ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str()) {
            return Err(Error::environment(format!(
                "Claude Code is set to use {cloud} ({name} in {place}), which a sandboxed agent cannot use"
            ))
            .hint(format!(
                "set {name}=0 for this command, with a key for Anthropic's API or for a gateway in ANTHROPIC_BASE_URL; \
                 an agent that `git pcc start` runs on the host uses {cloud} as usual"
            )));
        }
    }
    Ok(())
}

/// Fails if a repository's settings name a gateway or a cloud. Anyone who can commit may have written them, so no key
/// goes where they say. But if they name a gateway and the user has named none, the key may not be meant for Anthropic
/// either.
fn refuse_repository_gateways(checkouts: &[PathBuf]) -> Result<()> {
    let name = ModelApi::Anthropic.url_variable();
    for checkout in checkouts {
        for file in [".claude/settings.local.json", ".claude/settings.json"] {
            // Claude Code skips a file that it cannot parse, so such a file names no gateway.
            let Ok(settings) = ClaudeSettings::read(checkout.join(file)) else { continue };
            refuse_clouds(&settings)?;
            let Some(url) = settings.variable(name) else { continue };
            let source = format!("{name} in {}", settings.path.display());
            let origin = parse_url(&url, &source)?.origin().ascii_serialization();
            if origin != ModelApi::Anthropic.default_url() {
                return Err(Error::environment(format!(
                    "{source} names the gateway {origin}, but a repository's settings do not decide where your credential goes"
                ))
                .hint(format!("set {name} yourself, to that gateway or to {}", ModelApi::Anthropic.default_url())));
            }
        }
    }
    Ok(())
}
