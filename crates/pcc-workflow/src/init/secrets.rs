//! Keeps `init` from writing a secret into `.pcc.toml`, which is meant to be committed.

use std::collections::BTreeMap;

use pcc_core::config::COMMITTED_FILE;
use pcc_core::error::{Error, Result};
use pcc_core::redact::MIN_SECRET_BYTES;

/// The endings of the names of variables that usually hold a secret.
const SECRET_NAME_ENDINGS: [&str; 11] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "_PASS",
    "_PAT",
    "_KEY",
    "APIKEY",
    "_AUTH",
    "CREDENTIALS",
];
/// How well-known kinds of token begin.
const TOKEN_PREFIXES: [&str; 15] = [
    "sk-",
    "sk_live_",
    "sk_test_",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "npm_",
    "pypi-",
    "hf_",
    "xoxb-",
    "AKIA",
    "AIza",
    "eyJ",
];
/// No such token is shorter than this.
const MIN_TOKEN_BYTES: usize = 20;

/// Fails if one of the variables looks like a secret. The error does not show its value.
pub fn refuse_secrets(variables: &BTreeMap<String, String>) -> Result<()> {
    let Some((name, _)) = variables.iter().find(|(name, value)| looks_like_a_secret(name, value))
    else {
        return Ok(());
    };
    Err(Error::usage(format!("{name} looks like a secret, and would be written to {COMMITTED_FILE}, which you commit"))
        .hint(format!(
            "export it and give --secret {name}; if it is no secret, add it to [environment.env] there yourself"
        )))
}

fn looks_like_a_secret(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    // A short value, such as "test", is a placeholder, and one that starts like a path says where a secret is.
    let has_secret_name = SECRET_NAME_ENDINGS.iter().any(|ending| name.ends_with(ending))
        && value.len() >= MIN_SECRET_BYTES
        && !["$HOME/", "$PWD/", "./"].iter().any(|start| value.starts_with(start));
    let mut words = value.split([' ', '=', ':', '/', '@', '"']);
    let has_token = words.any(|word| {
        word.len() >= MIN_TOKEN_BYTES
            && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
    });
    has_secret_name || has_token || value.contains("PRIVATE KEY-----") || has_remote_password(value)
}

/// Whether a text has a URL with a password, unless that is for a service in the sandbox.
fn has_remote_password(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ']).next().unwrap_or_default();
        let Some((login, address)) = authority.rsplit_once('@') else { return false };
        let host = address.split(':').next().unwrap_or_default();
        (login.contains(':') || login.len() >= MIN_TOKEN_BYTES)
            && !["localhost", "127.0.0.1"].contains(&host)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        for (name, value) in [
            ("NPM_TOKEN", "made-up-value"),
            ("db_password", "made-up-value"),
            ("AWS_SECRET_ACCESS_KEY", "/made/up+value"),
            ("HEADER", "Bearer ghp_madeUpMadeUpMadeUpMadeUp"),
            ("PIP_INDEX_URL", "https://tess:made-up@pypi.example.com/simple"),
            ("PEM", "-----BEGIN PRIVATE KEY-----"),
        ] {
            assert!(looks_like_a_secret(name, value), "{name}");
        }
        for (name, value) in [
            ("SECRET_KEY", "test"),
            ("TOKENIZERS_PARALLELISM", "disabled"),
            ("SSL_KEY", "$PWD/tests/key.pem"),
            ("DATABASE_URL", "postgres://postgres:postgres@localhost:5432/shop"),
            ("REMOTE", "ssh://git@example.com/shop"),
        ] {
            assert!(!looks_like_a_secret(name, value), "{name}");
        }
    }
}
