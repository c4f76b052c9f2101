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

pub fn for_walk_away_run(
    resolved: &ResolvedOptions,
    access: Option<&ModelAccess>,
    granted: &GrantedAccess,
) -> Result<Egress> {
    if granted.ssh.is_some() || !granted.registry_proxies.is_empty() {
        return Err(needs_the_host("an SSH key or a registry's token"));
    }
    if resolved.policy.mode == Mode::Open {
        return Err(needs_the_host("--network open"));
    }

    let mut egress = Egress::default();
    if let Some(access) = access {
        allow_model_api(&mut egress, access)?;
    }
    for rule in &resolved.policy.rules {
        let destination =
            rule.destination().ok_or_else(|| needs_the_host("an allowed port of localhost"))?;
        egress.destinations.push(destination);
    }
    Ok(egress)
}

/// Lets the sandbox reach the model API, and hands its keys to the provider.
fn allow_model_api(egress: &mut Egress, access: &ModelAccess) -> Result<()> {
    if !access.headers.is_empty() {
        return Err(needs_the_host("ANTHROPIC_CUSTOM_HEADERS"));
    }
    if access.has_key_helper() {
        return Err(needs_the_host("the apiKeyHelper in your Claude Code settings"));
    }

    let ModelAccess { api, base_url, credential, .. } = access;
    let address = base_url.host_str().and_then(Host::parse).zip(base_url.port_or_known_default());
    let destination =
        address.and_then(|(host, port)| Rule::for_model_api(host, port).destination());
    egress
        .destinations
        .push(destination.ok_or_else(|| needs_the_host("a model API on localhost"))?);

    if let Credential::Key { api_key, bearer } = credential.clone() {
        if let Some(value) = api_key {
            egress.keys.push(HeldKey {
                variable: api.key_variable(),
                header: api.key_header(),
                value,
            });
        }
        if let Some(value) = bearer {
            egress.keys.push(HeldKey {
                variable: "ANTHROPIC_AUTH_TOKEN",
                header: ("authorization", "Bearer "),
                value,
            });
        }
    }
    Ok(())
}
