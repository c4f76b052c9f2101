//! What a run that is walked away from needs in place of the host's gateway, and what it cannot have.

use pcc_agent::credential::{Credential, ModelAccess};
use pcc_core::error::{Error, Result};
use pcc_core::network::{Host, Mode, Rule};
use pcc_sandbox::remote::{Egress, HeldKey};

use crate::options::Settled;
use crate::private::Private;

fn needs_the_host(what: &str) -> Error {
    Error::usage(format!("{what} needs this machine, so the run cannot be walked away from"))
        .hint("do without it, or use --detach instead of --walk-away")
}

pub fn for_walking_away(
    settled: &Settled,
    access: Option<&ModelAccess>,
    private: &Private,
) -> Result<Egress> {
    if private.ssh.is_some() || !private.depots.is_empty() {
        return Err(needs_the_host("an SSH key or a registry's token"));
    } else if settled.policy.mode == Mode::Open {
        return Err(needs_the_host("--network open"));
    } else if access.is_some_and(|it| !it.headers.is_empty()) {
        return Err(needs_the_host("ANTHROPIC_CUSTOM_HEADERS"));
    } else if access.is_some_and(ModelAccess::has_a_helper) {
        return Err(needs_the_host("the apiKeyHelper in your Claude Code settings"));
    }
    let mut egress = Egress::default();
    if let Some(ModelAccess { api, base_url, credential, .. }) = access {
        let place = base_url.host_str().and_then(Host::parse).zip(base_url.port_or_known_default());
        let place = place.and_then(|(host, port)| Rule::for_model_api(host, port).destination());
        egress.destinations.push(place.ok_or_else(|| needs_the_host("a model API on localhost"))?);
        if let Credential::Key { api_key, bearer } = credential.clone() {
            let forms = [
                (api.key_variable(), api.key_header(), api_key),
                ("ANTHROPIC_AUTH_TOKEN", ("authorization", "Bearer "), bearer),
            ];
            let held = |(variable, header, value): (_, _, Option<_>)| {
                Some(HeldKey { variable, header, value: value? })
            };
            egress.keys.extend(forms.into_iter().filter_map(held));
        }
    }
    for rule in &settled.policy.rules {
        egress.destinations.push(
            rule.destination().ok_or_else(|| needs_the_host("an allowed port of localhost"))?,
        );
    }
    Ok(egress)
}
