//! Works out the network rules that a provider enforces for a walk-away run, in place of the host's gateway, and
//! refuses the options that cannot work without the host.

use pcc_agent::credential::{Credential, ModelAccess};
use pcc_core::error::{Error, Result};
use pcc_core::network::{Host, Mode, Rule};
use pcc_sandbox::{Egress, HeldKey};

use crate::gateway::GrantedAccess;
use crate::request::ResolvedOptions;

fn needs_the_host(what: &str) -> Error {
    Error::usage(format!("{what} needs this machine, so it cannot be used with --walk-away"))
        .hint("do without it, or use --detach instead of --walk-away")
}

/// Returns what the sandbox may reach. `model_access` is the address of the model API with the user's credential for
/// it, if the run uses a model. `granted` is what else the user has given the run, such as an SSH key.
pub fn for_walk_away_run(
    resolved: &ResolvedOptions,
    model_access: Option<&ModelAccess>,
    granted: &GrantedAccess,
) -> Result<Egress> {
    if granted.ssh.is_some() || !granted.registry_proxies.is_empty() {
        return Err(needs_the_host("an SSH key or a registry's token"));
    }
    if resolved.sandbox.services.iter().any(|service| service.image.is_none()) {
        return Err(needs_the_host("a service that is a command"));
    }
    if resolved.policy.mode == Mode::Open {
        return Err(needs_the_host("--network open"));
    }

    let mut egress = Egress::default();
    if let Some(model_access) = model_access {
        allow_model_api(&mut egress, model_access)?;
    }
    for rule in &resolved.policy.rules {
        // Only a rule for the user's own machine has no destination that a provider could reach.
        let Some(destination) = rule.destination() else {
            return Err(needs_the_host("an allowed port of localhost"));
        };
        egress.destinations.push(destination);
    }
    Ok(egress)
}

/// Lets the sandbox reach the model API, and hands the user's keys for it to the provider.
fn allow_model_api(egress: &mut Egress, model_access: &ModelAccess) -> Result<()> {
    if !model_access.headers.is_empty() {
        return Err(needs_the_host("ANTHROPIC_CUSTOM_HEADERS"));
    }
    if model_access.has_key_helper() {
        return Err(needs_the_host("the apiKeyHelper in your Claude Code settings"));
    }

    let base_url = &model_access.base_url;
    let host = base_url.host_str().and_then(Host::parse);
    let destination = match (host, base_url.port_or_known_default()) {
        (Some(host), Some(port)) => Rule::for_model_api(host, port).destination(),
        _ => None,
    };
    let Some(destination) = destination else {
        return Err(needs_the_host("a model API on localhost"));
    };
    egress.destinations.push(destination);
    egress.keys.extend(keys_for_the_provider(model_access));
    Ok(())
}

/// Returns the keys that the provider is to hold in the host's place. It either adds them to the sandbox's model
/// requests as headers, or sets them as variables there.
fn keys_for_the_provider(model_access: &ModelAccess) -> Vec<HeldKey> {
    let (api_key, bearer) = match model_access.credential.clone() {
        Credential::Key { api_key, bearer } => (api_key, bearer),
        // A subscription's token goes straight to Claude Code, as in any other run.
        Credential::Subscription(_) => return Vec::new(),
    };
    let api = model_access.api;
    let mut keys = Vec::new();
    if let Some(value) = api_key {
        let (header_name, header_prefix) = api.key_header();
        keys.push(HeldKey { variable: api.key_variable(), header_name, header_prefix, value });
    }
    if let Some(value) = bearer {
        keys.push(HeldKey {
            variable: "ANTHROPIC_AUTH_TOKEN",
            header_name: "authorization",
            header_prefix: "Bearer ",
            value,
        });
    }
    keys
}
