//! Finds the user's credential for the model API, and the address that it is meant for. They come from the environment
//! or from the user's own Claude Code settings, and are never written anywhere.

mod base_url;
mod key;
mod key_helper;

use std::path::PathBuf;

use pcc_core::error::{Error, Result};
use pcc_core::process::env_var;
use pcc_core::redact::Redactor;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::api::ModelApi;
use crate::claude::ClaudeSettings;
pub use key::SUBSCRIPTION_VARIABLE;
use key::parse_key;
use key_helper::KeyHelper;

const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";
const HEADERS_VARIABLE: &str = "ANTHROPIC_CUSTOM_HEADERS";

/// What proves to a model API who the user is.
#[derive(Clone)]
pub enum Credential {
    /// An API key, a bearer token, or both, since a gateway may want both forms. It stays on the host, which adds it to
    /// model requests.
    Key { api_key: Option<SecretString>, bearer: Option<SecretString> },
    /// A subscription's token. It goes to the unmodified Claude Code as the user gave it, and is never relayed.
    Subscription(SecretString),
}

/// Everything that is needed to reach a model API as the user.
#[derive(Clone)]
pub struct ModelAccess {
    pub api: ModelApi,
    pub base_url: Url,
    pub credential: Credential,
    /// The headers from `ANTHROPIC_CUSTOM_HEADERS`. They are added on the host, since they may hold secrets too.
    pub headers: Vec<(String, SecretString)>,
    /// The program that made the key, and makes the next one when that expires.
    helper: Option<KeyHelper>,
    /// The settings file that holds the credential, unless the environment does.
    settings_file: Option<PathBuf>,
}

/// Returns the error for a user who has no credential for this API.
pub fn missing_credential_error(api: ModelApi) -> Error {
    let error = Error::environment("there is no credential for the model API");
    if api != ModelApi::Anthropic {
        return error
            .hint(format!("set {}; a login is never copied into a sandbox", api.key_variable()));
    }
    error.hint(
        "set ANTHROPIC_API_KEY, or run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN; \
         a login is never copied into a sandbox",
    )
}

impl Credential {
    /// Finds a credential among the variables that `lookup` reads. A key is preferred to a subscription.
    fn from_variables(
        api: ModelApi,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>> {
        let key = |name| parse_key(name, &lookup(name).unwrap_or_default());
        let api_key = key(api.key_variable())?;
        if api != ModelApi::Anthropic {
            return Ok(api_key.map(|key| Self::Key { api_key: Some(key), bearer: None }));
        }
        let bearer = key(BEARER_VARIABLE)?;
        if api_key.is_some() || bearer.is_some() {
            return Ok(Some(Self::Key { api_key, bearer }));
        }
        Ok(lookup(SUBSCRIPTION_VARIABLE).map(|token| Self::Subscription(token.into())))
    }

    /// Wraps a key from `apiKeyHelper`, which Claude Code sends in both forms.
    fn from_helper(key: SecretString) -> Self {
        Self::Key { api_key: Some(key.clone()), bearer: Some(key) }
    }
}

impl ModelAccess {
    /// Finds the user's credential and its address, or returns `None` if there is no credential. `checkouts` are the
    /// folders whose own Claude Code settings apply when the user works in this repository. Those settings are never
    /// obeyed, but can make this refuse.
    pub async fn find(api: ModelApi, checkouts: &[PathBuf]) -> Result<Option<Self>> {
        let is_anthropic = api == ModelApi::Anthropic;
        let settings = if is_anthropic {
            ClaudeSettings::read_user_file()?
        } else {
            ClaudeSettings::default()
        };
        let base_url = base_url::resolve(api, &settings, checkouts)?;

        // A gateway in the settings gets the credential that is set beside it, and not the shell's,
        // which may be meant for another host.
        let names_a_gateway = settings.variable(api.url_variable()).is_some();
        let is_hidden = |name: &str| names_a_gateway && settings.clears(name);
        let in_shell = |name: &str| if is_hidden(name) { None } else { env_var(name) };
        let in_settings = Credential::from_variables(api, |name| settings.variable(name));
        let helper = KeyHelper::from_settings(&settings);
        let settings_have_one = helper.is_some() || !matches!(in_settings, Ok(None));
        let from_shell = if names_a_gateway && settings_have_one {
            None
        } else {
            Credential::from_variables(api, in_shell)?
        };

        // The environment comes first, then a variable in the settings, and then their key helper.
        let settings_file = if from_shell.is_some() { None } else { Some(settings.path.clone()) };
        let from_variable = match from_shell {
            Some(credential) => Some(credential),
            None => in_settings.map_err(|error| error.during(settings.path.display()))?,
        };
        let (credential, helper) = match (from_variable, helper) {
            (Some(credential), _) => (credential, None),
            (None, Some(helper)) => {
                (Credential::from_helper(helper.key(None).await?), Some(helper))
            }
            (None, None) => return Ok(None),
        };

        let mut headers = Vec::new();
        if is_anthropic {
            let lines = settings.variable(HEADERS_VARIABLE).or_else(|| in_shell(HEADERS_VARIABLE));
            for (name, value) in
                lines.unwrap_or_default().lines().filter_map(|line| line.split_once(':'))
            {
                headers.push((name.trim().to_owned(), value.trim().into()));
            }
        }
        Ok(Some(Self { api, base_url, credential, headers, helper, settings_file }))
    }

    pub fn has_key_helper(&self) -> bool {
        self.helper.is_some()
    }

    /// Returns the same access with the key helper's current key, if there is a helper. With `was_refused`, this
    /// access's own key no longer counts as current.
    pub async fn renewed(&self, was_refused: bool) -> Result<Self> {
        let (Some(helper), Credential::Key { api_key, .. }) = (&self.helper, &self.credential)
        else {
            return Ok(self.clone());
        };
        let key = helper.key(if was_refused { api_key.as_ref() } else { None }).await?;
        Ok(Self { credential: Credential::from_helper(key), ..self.clone() })
    }

    /// Says where the credential is set, in words for the user.
    pub fn source(&self) -> String {
        let name = match self.credential {
            _ if self.has_key_helper() => key_helper::SETTING,
            Credential::Key { api_key: Some(_), .. } => self.api.key_variable(),
            Credential::Key { .. } => BEARER_VARIABLE,
            Credential::Subscription(_) => SUBSCRIPTION_VARIABLE,
        };
        match &self.settings_file {
            Some(file) => format!("{name} in {}", file.display()),
            None => name.to_owned(),
        }
    }

    pub fn is_subscription(&self) -> bool {
        matches!(self.credential, Credential::Subscription(_))
    }

    /// Returns the API's address without any password that it holds.
    pub fn origin(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }

    /// Removes the credential from a text.
    pub fn redact(&self, text: &str) -> String {
        let secrets = match &self.credential {
            Credential::Key { api_key, bearer } => [api_key.as_ref(), bearer.as_ref()],
            Credential::Subscription(token) => [Some(token), None],
        };
        Redactor::new(secrets.into_iter().flatten().map(|secret| ("", secret.expose_secret())))
            .redact(text)
    }
}
