//! Checks that a value can be an API key, before it is put into a request's header.

use pcc_core::error::{Error, Result};
use secrecy::SecretString;

/// The variable in which Claude Code expects a subscription's token.
pub const SUBSCRIPTION_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";

/// Returns the key in a value, or `None` if the value is blank. `source` says where the value came from.
pub fn parse_key(source: &str, value: &str) -> Result<Option<SecretString>> {
    let value = value.trim();
    if value.is_empty() {
        return Ok(None);
    }
    if value.starts_with("sk-ant-oat") {
        let message = format!("{source} holds a subscription token, which git-pcc does not relay");
        return Err(Error::environment(message)
            .hint(format!("unset it, and put the token in {SUBSCRIPTION_VARIABLE}")));
    }
    if !value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        let message = format!("{source} holds a line break or a character that no key has");
        return Err(Error::environment(message).hint("set it to the key alone"));
    }
    Ok(Some(value.into()))
}
