//! The user's credential for the model API, and the address that it is meant for. They come from the
//! environment or from the user's own Claude Code settings, and are never written anywhere.

use std::path::PathBuf;

use pcc_core::error::{Error, Result};
use pcc_core::process::variable;
use pcc_core::redact::Redactor;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::api::Api;
use crate::key_helper::{self, KeyHelper};
use crate::user_settings::ClaudeSettings;

pub const SUBSCRIPTION_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";
const HEADERS_VARIABLE: &str = "ANTHROPIC_CUSTOM_HEADERS";

/// The variables that send Claude Code to a cloud's own API, which the host cannot relay.
pub const CLOUDS: [(&str, &str); 5] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "Claude Platform on AWS"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
];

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
    /// The program that made the key, and makes the next one when that expires.
    helper: Option<KeyHelper>,
    /// The settings file that holds the credential, unless the environment does.
    settings_file: Option<PathBuf>,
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

impl Credential {
    fn from_variables(api: Api, lookup: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let key = |name| checked_key(name, &lookup(name).unwrap_or_default());
        let api_key = key(api.key_variable())?;
        if api != Api::Anthropic {
            return Ok(api_key.map(|key| Self::Key { api_key: Some(key), bearer: None }));
        }
        let bearer = key(BEARER_VARIABLE)?;
        if api_key.is_some() || bearer.is_some() {
            return Ok(Some(Self::Key { api_key, bearer }));
        }
        Ok(lookup(SUBSCRIPTION_VARIABLE).map(|token| Self::Subscription(token.into())))
    }

    /// Claude Code sends a helper's key in both forms.
    fn from_helper(key: SecretString) -> Self {
        Self::Key { api_key: Some(key.clone()), bearer: Some(key) }
    }
}

impl ModelAccess {
    /// `None` if the user has no credential. `checkouts` are the folders whose own Claude Code settings
    /// apply when the user works in this repository. Those are never obeyed, but can make this refuse.
    pub async fn find(api: Api, checkouts: &[PathBuf]) -> Result<Option<Self>> {
        let is_anthropic = api == Api::Anthropic;
        let settings =
            if is_anthropic { ClaudeSettings::of_the_user()? } else { ClaudeSettings::default() };
        let named_url = named_url(api, &settings)?;
        if is_anthropic {
            refuse_clouds(&settings)?;
            if named_url.is_none() {
                refuse_a_repositorys_api(checkouts)?;
            }
        }
        let base_url = match named_url {
            Some(url) => url,
            None => parse_url(api.usual_url(), api.url_variable())?,
        };

        // A gateway in the settings gets the credential that is set beside it, and not the shell's,
        // which may be meant for another host.
        let names_a_gateway = settings.variable(api.url_variable()).is_some();
        let is_hidden = |name: &str| names_a_gateway && settings.clears(name);
        let in_shell = |name: &str| if is_hidden(name) { None } else { variable(name) };
        let in_settings = Credential::from_variables(api, |name| settings.variable(name));
        let helper = KeyHelper::of(&settings);
        let settings_have_one = helper.is_some() || !matches!(in_settings, Ok(None));
        let from_shell = if names_a_gateway && settings_have_one {
            None
        } else {
            Credential::from_variables(api, in_shell)?
        };
        let settings_file = from_shell.is_none().then(|| settings.path.clone());
        let given = match from_shell {
            Some(credential) => Some(credential),
            None => in_settings.map_err(|error| error.during(settings.path.display()))?,
        };
        let (credential, helper) = match (given, helper) {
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
                lines.unwrap_or_default().lines().filter_map(|it| it.split_once(':'))
            {
                headers.push((name.trim().to_owned(), value.trim().into()));
            }
        }
        Ok(Some(Self { api, base_url, credential, headers, helper, settings_file }))
    }

    pub fn has_a_helper(&self) -> bool {
        self.helper.is_some()
    }

    /// The same access with the helper's current key, if there is a helper. With `was_refused`, this
    /// access's own key no longer counts as current.
    pub async fn renewed(&self, was_refused: bool) -> Result<Self> {
        let (Some(helper), Credential::Key { api_key, .. }) = (&self.helper, &self.credential)
        else {
            return Ok(self.clone());
        };
        let key = helper.key(if was_refused { api_key.as_ref() } else { None }).await?;
        Ok(Self { credential: Credential::from_helper(key), ..self.clone() })
    }

    /// Where the credential is set, in words for the user.
    pub fn source(&self) -> String {
        let name = match self.credential {
            _ if self.has_a_helper() => key_helper::SETTING,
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

fn parse_url(text: &str, source: &str) -> Result<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
        Error::environment(format!("{source} is not an http or https address"))
            .hint("correct it or unset it")
    })
}

/// The API's address, if the user has named one.
fn named_url(api: Api, settings: &ClaudeSettings) -> Result<Option<Url>> {
    let name = api.url_variable();
    let file = settings.path.display();
    let in_shell = variable(name).map(|url| parse_url(&url, name)).transpose()?;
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

/// A variable in the environment beats the settings, so that a user can turn a cloud off for one command.
fn refuse_clouds(settings: &ClaudeSettings) -> Result<()> {
    for (name, cloud) in CLOUDS {
        let (value, place) = match variable(name) {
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

/// Anyone who can commit may have written a repository's settings, so no key goes where they say. But
/// if they name a gateway and the user has named none, the key may not be meant for Anthropic either.
fn refuse_a_repositorys_api(checkouts: &[PathBuf]) -> Result<()> {
    let name = Api::Anthropic.url_variable();
    for checkout in checkouts {
        for file in [".claude/settings.local.json", ".claude/settings.json"] {
            // Claude Code passes over a file that it cannot parse, so such a file names no gateway.
            let Ok(settings) = ClaudeSettings::read(checkout.join(file)) else { continue };
            refuse_clouds(&settings)?;
            let Some(url) = settings.variable(name) else { continue };
            let source = format!("{name} in {}", settings.path.display());
            let origin = parse_url(&url, &source)?.origin().ascii_serialization();
            if origin != Api::Anthropic.usual_url() {
                return Err(Error::environment(format!(
                    "{source} names the gateway {origin}, but a repository's settings do not decide where your credential goes"
                ))
                .hint(format!("set {name} yourself, to that gateway or to {}", Api::Anthropic.usual_url())));
            }
        }
    }
    Ok(())
}

/// `None` for a blank value. `name` says where the value came from.
pub(super) fn checked_key(name: &str, value: &str) -> Result<Option<SecretString>> {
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
