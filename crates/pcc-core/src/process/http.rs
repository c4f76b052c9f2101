//! Creates the host's own HTTP client, with the user's proxy and certificates.

use std::time::Duration;

use url::Url;

use super::{bounded, env_var};
use crate::error::{Context, Result};

/// Whether a URL names this machine.
pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// Prepares a client for requests to this address.
pub fn http_client(url: &Url) -> Result<reqwest::ClientBuilder> {
    let mut client = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
    if is_loopback(url) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        return Ok(client.tls_certs_only([]));
    }

    // Claude Code trusts the certificates in this variable, so a user behind an inspecting proxy has it set.
    let Some(path) = env_var("NODE_EXTRA_CA_CERTS") else { return Ok(client) };
    let hint = "set it to a file of PEM certificates, or unset it";
    let bundle = bounded::read_file(path.as_ref(), bounded::MAX_FILE_BYTES)
        .or_hint("cannot read NODE_EXTRA_CA_CERTS", hint)?;
    let certificates = reqwest::Certificate::from_pem_bundle(&bundle)
        .or_hint("cannot read NODE_EXTRA_CA_CERTS", hint)?;
    Ok(client.tls_certs_merge(certificates))
}
