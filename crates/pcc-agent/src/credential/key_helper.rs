//! Runs the `apiKeyHelper` of the user's own Claude Code settings, on the host. A repository's helper is never run.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use pcc_core::error::{Error, Result};
use pcc_core::process::{Process, blocking, env_var};
use pcc_core::terminal::excerpt;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use super::key::parse_key;
use crate::claude::ClaudeSettings;

pub const SETTING: &str = "apiKeyHelper";
const LIFETIME_VARIABLE: &str = "CLAUDE_CODE_API_KEY_HELPER_TTL_MS";
/// How long a key is used before the helper is asked again. Claude Code has the same default.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_OUTPUT: u64 = 64 << 10;

/// The last key, and when it was made. All runs of a command share it, since a helper may ask the
/// user to unlock a vault.
static LAST_KEY: Mutex<Option<(SecretString, Instant)>> = Mutex::const_new(None);

/// A shell command that prints an API key.
#[derive(Clone)]
pub struct KeyHelper {
    shell_line: String,
    settings_file: PathBuf,
    lifetime: Duration,
}

impl KeyHelper {
    pub fn from_settings(settings: &ClaudeSettings) -> Option<Self> {
        let lifetime = settings.variable(LIFETIME_VARIABLE).or_else(|| env_var(LIFETIME_VARIABLE));
        let milliseconds = lifetime.and_then(|text| text.parse().ok());
        Some(Self {
            shell_line: settings.text(SETTING)?.to_owned(),
            settings_file: settings.path.clone(),
            lifetime: milliseconds.map_or(DEFAULT_LIFETIME, Duration::from_millis),
        })
    }

    /// Returns the current key. The helper runs again if the last key is old, or is the `refused` one.
    pub async fn key(&self, refused: Option<&SecretString>) -> Result<SecretString> {
        let mut last = LAST_KEY.lock().await;
        if let Some((key, made_at)) = &*last
            && made_at.elapsed() < self.lifetime
            && refused.is_none_or(|refused| refused.expose_secret() != key.expose_secret())
        {
            return Ok(key.clone());
        }
        let key = self.run().await.map_err(|error| {
            error
                .during(format_args!("the {SETTING} in {}", self.settings_file.display()))
                .hint("make it print the key alone, as Claude Code expects")
        })?;
        *last = Some((key.clone(), Instant::now()));
        Ok(key)
    }

    async fn run(&self) -> Result<SecretString> {
        let shell_line = self.shell_line.clone();
        let output = blocking(move || {
            Process::shell_line(&shell_line).input("").max_output(MAX_OUTPUT).output()
        });
        let Ok(output) = tokio::time::timeout(TIMEOUT, output).await else {
            return Err(Error::environment("it did not end within two minutes"));
        };
        let output = output?;
        if !output.success() {
            return Err(Error::environment(format!("it failed: {}", excerpt(&output.stderr, 200))));
        }
        parse_key("its output", &String::from_utf8_lossy(&output.stdout))?
            .ok_or_else(|| Error::environment("it printed no key"))
    }
}
