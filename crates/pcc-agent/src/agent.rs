//! Defines the agents that a run can start. Only Claude Code has hooks, git-pcc's tools, and a conversation that is
//! kept between runs.

use std::path::PathBuf;

use pcc_core::config::{self, Settings};
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::find_program;

use crate::api::ModelApi;
use crate::{claude, codex, gemini};

/// A coding agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Agent {
    #[default]
    Claude,
    Codex,
    Gemini,
    /// An agent that the user has defined in git config, as a shell line that reads its prompt on stdin.
    Configured {
        name: String,
        command: String,
        api: Option<ModelApi>,
    },
}

impl Agent {
    /// Returns the agent that the flag or the settings name. A configured agent overrides a built-in one of the same
    /// name.
    pub fn choose(flag: Option<String>, settings: &Settings) -> Result<Self> {
        let name =
            settings.text(flag, config::AGENT_NAME).unwrap_or_else(|| claude::PROGRAM.to_owned());
        if let Some(command) = settings.agent_setting(&name, "command") {
            let api = settings.agent_setting(&name, "api").map(str::parse).transpose();
            let api = api.map_err(|problem| {
                Error::usage(format!("git config pcc.agent.{name}.api: {problem}"))
                    .hint("correct it or unset it")
            })?;
            return Ok(Self::Configured { command: command.to_owned(), name, api });
        }
        Self::built_in(Some(&name)).ok_or_else(|| {
            Error::usage(format!("there is no agent named {name:?}"))
                .hint("give claude, codex or gemini, or define one with `git config pcc.agent.NAME.command LINE`")
        })
    }

    /// Finds a built-in agent by its name, in any letter case.
    pub fn built_in(name: Option<&str>) -> Option<Self> {
        let name = name?;
        [Self::Claude, Self::Codex, Self::Gemini]
            .into_iter()
            .find(|agent| agent.name().eq_ignore_ascii_case(name))
    }

    /// Returns the name that flags and settings use. For a built-in agent, it is also the name of its program.
    pub fn name(&self) -> &str {
        match self {
            Self::Claude => claude::PROGRAM,
            Self::Codex => codex::PROGRAM,
            Self::Gemini => gemini::PROGRAM,
            Self::Configured { name, .. } => name,
        }
    }

    /// Returns the name that messages use.
    pub fn display_name(&self) -> &str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Configured { name, .. } => name,
        }
    }

    /// Returns the model API that the agent cannot work without.
    pub fn api(&self) -> Option<ModelApi> {
        match self {
            Self::Claude => Some(ModelApi::Anthropic),
            Self::Codex => Some(ModelApi::OpenAi),
            Self::Gemini => Some(ModelApi::Google),
            Self::Configured { api, .. } => *api,
        }
    }

    pub fn is_configured(&self) -> bool {
        matches!(self, Self::Configured { .. })
    }

    /// Finds the user's own copy of the agent. Returns the name that it is run by, and its file with links resolved.
    pub fn locate(&self, settings: &Settings) -> Result<Option<(String, PathBuf)>> {
        let mut name = self.name().to_owned();
        if *self == Self::Claude {
            let program =
                claude::find_resolved(settings.explicit_value(None, config::AGENT_PATH)?)?;
            return Ok(program.map(|path| (name, path)));
        }

        let configured_path =
            settings.agent_setting(&name, "path").and_then(|path| config::parse_path(path).ok());
        let Some(path) = configured_path else {
            if self.is_configured() {
                return Ok(None);
            }
            let program = find_program(&name).and_then(|path| path.canonicalize().ok());
            return Ok(program.map(|path| (name, path)));
        };

        let resolved = path
            .canonicalize()
            .on_path("find the agent at", &path)
            .map_err(|error| error.hint(format!("correct the setting pcc.agent.{name}.path")))?;
        // A configured agent's shell line calls its program by the file's own name.
        if self.is_configured()
            && let Some(file_name) = path.file_name()
        {
            name = file_name.to_string_lossy().into_owned();
        }
        Ok(Some((name, resolved)))
    }

    pub fn install_hint(&self) -> String {
        match self {
            Self::Claude => claude::INSTALL_HINT.to_owned(),
            _ => format!(
                "install it so that `{0}` is on PATH, or name it with `git config pcc.agent.{0}.path FILE`",
                self.name()
            ),
        }
    }

    /// Returns the agent's command line, or `None` for Claude Code, which has [`claude::Invocation`]. The prompt goes
    /// on stdin.
    pub fn argv(&self, base_url: &str, model: Option<&str>) -> Option<Vec<String>> {
        match self {
            Self::Claude => None,
            Self::Codex => Some(codex::argv(base_url, model)),
            Self::Gemini => Some(gemini::argv(model)),
            Self::Configured { command, .. } => {
                Some(["sh", "-c", command].map(str::to_owned).into())
            }
        }
    }

    /// Returns the path and the text of a file that the agent needs under its home folder.
    pub fn home_file(&self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Gemini => Some((gemini::SETTINGS_FILE, gemini::SETTINGS)),
            _ => None,
        }
    }

    /// Returns the variables that the agent gets in a sandbox.
    pub fn environment(&self) -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
        match self {
            Self::Claude => claude::environment(),
            Self::Gemini => vec![(gemini::TRUST_VARIABLE.into(), "true".into())],
            _ => Vec::new(),
        }
    }
}
