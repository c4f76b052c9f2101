//! The user's credential for the model API, read from the environment. Never written anywhere.

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::api::Api;
use crate::error::{Error, Result};
use crate::model::redact::Redactor;
use crate::process::variable;

pub const SUBSCRIPTION_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";

#[derive(Clone)]
pub enum Credential {
    /// Stays on the host, which adds it to model requests. A gateway may want both forms.
    Key { api_key: Option<SecretString>, bearer: Option<SecretString> },
    /// Goes to the unmodified Claude Code as the user gave it, and is never relayed.
    Subscription(SecretString),
}

#[derive(Clone)]
pub struct ModelAccess {
    pub api: Api,
    pub base_url: Url,
    pub credential: Credential,
    /// From `ANTHROPIC_CUSTOM_HEADERS`. Added on the host, since they may hold secrets too.
    pub headers: Vec<(String, SecretString)>,
}

pub fn missing(api: Api) -> Error {
    let error = Error::environment("there is no credential for the model API");
    if api != Api::Anthropic {
        return error
            .hint(format!("set {}; a login is never copied into a sandbox", api.key_variable()));
    }
    error.hint(
        "set ANTHROPIC_API_KEY, or run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN; \
         a login is never copied into a sandbox",
    )
}

impl ModelAccess {
    pub fn from_environment(api: Api) -> Result<Option<Self>> {
        let is_anthropic = api == Api::Anthropic;
        let api_key = key(api.key_variable())?;
        let bearer = if is_anthropic { key("ANTHROPIC_AUTH_TOKEN")? } else { None };
        let credential = if api_key.is_some() || bearer.is_some() {
            Credential::Key { api_key, bearer }
        } else if let Some(token) = variable(SUBSCRIPTION_VARIABLE).filter(|_| is_anthropic) {
            Credential::Subscription(token.into())
        } else {
            return Ok(None);
        };
        let base_url = variable(api.url_variable()).unwrap_or_else(|| api.usual_url().to_owned());
        let base_url = Url::parse(&base_url)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or_else(|| {
                Error::environment(format!(
                    "{} is not an http or https address",
                    api.url_variable()
                ))
                .hint("correct it or unset it")
            })?;
        let custom =
            variable("ANTHROPIC_CUSTOM_HEADERS").filter(|_| is_anthropic).unwrap_or_default();
        let pairs = custom.lines().filter_map(|line| line.split_once(':'));
        let headers =
            pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().into())).collect();
        Ok(Some(Self { api, base_url, credential, headers }))
    }

    /// The variable to name when the API refuses it.
    pub fn variable(&self) -> &'static str {
        match self.credential {
            Credential::Key { api_key: Some(_), .. } => self.api.key_variable(),
            Credential::Key { .. } => "ANTHROPIC_AUTH_TOKEN",
            Credential::Subscription(_) => SUBSCRIPTION_VARIABLE,
        }
    }

    pub fn is_subscription(&self) -> bool {
        matches!(self.credential, Credential::Subscription(_))
    }

    /// The API's address without any password that it holds.
    pub fn origin(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }

    pub fn redact(&self, text: &str) -> String {
        let secrets = match &self.credential {
            Credential::Key { api_key, bearer } => [api_key.as_ref(), bearer.as_ref()],
            Credential::Subscription(token) => [Some(token), None],
        };
        Redactor::new(secrets.into_iter().flatten().map(|secret| ("", secret.expose_secret())))
            .text(text)
    }
}

fn key(name: &str) -> Result<Option<SecretString>> {
    let Some(value) = variable(name) else { return Ok(None) };
    let value = value.trim();
    if value.starts_with("sk-ant-oat") {
        return Err(Error::environment(format!(
            "{name} holds a subscription token, which git-pcc does not relay"
        ))
        .hint(format!("unset it, and put the token in {SUBSCRIPTION_VARIABLE}")));
    }
    if !value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return Err(Error::environment(format!(
            "{name} holds a line break or a character that no key has"
        ))
        .hint("set it to the key alone"));
    }
    Ok((!value.is_empty()).then(|| value.into()))
}
