//! The agents that a run can start. Claude Code alone has hooks, tools and a conversation that is kept.

use std::path::PathBuf;

use pcc_core::config::{self, Settings};
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::find_program;

use crate::api::Api;
use crate::{claude, codex, gemini};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Agent {
    #[default]
    Claude,
    Codex,
    Gemini,
    /// A shell line that reads its prompt on stdin.
    Configured {
        name: String,
        command: String,
        api: Option<Api>,
    },
}

impl Agent {
    pub fn choose(flag: Option<String>, settings: &Settings) -> Result<Self> {
        let name =
            settings.text(flag, config::AGENT_NAME).unwrap_or_else(|| claude::PROGRAM.to_owned());
        if let Some(command) = settings.of_agent(&name, "command") {
            let api = settings.of_agent(&name, "api").map(str::parse).transpose();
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

    pub fn built_in(name: Option<&str>) -> Option<Self> {
        [Self::Claude, Self::Codex, Self::Gemini]
            .into_iter()
            .find(|it| name.is_some_and(|name| it.name().eq_ignore_ascii_case(name)))
    }

    /// For all but a configured one, also its program's.
    pub fn name(&self) -> &str {
        match self {
            Self::Claude => claude::PROGRAM,
            Self::Codex => codex::PROGRAM,
            Self::Gemini => gemini::PROGRAM,
            Self::Configured { name, .. } => name,
        }
    }

    pub fn title(&self) -> &str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Configured { name, .. } => name,
        }
    }

    /// The one that it cannot work without.
    pub fn api(&self) -> Option<Api> {
        match self {
            Self::Claude => Some(Api::Anthropic),
            Self::Codex => Some(Api::OpenAi),
            Self::Gemini => Some(Api::Google),
            Self::Configured { api, .. } => *api,
        }
    }

    pub fn is_configured(&self) -> bool {
        matches!(self, Self::Configured { .. })
    }

    /// The user's own copy: the name that it goes by, and its file with links resolved.
    pub fn locate(&self, settings: &Settings) -> Result<Option<(String, PathBuf)>> {
        let name = self.name().to_owned();
        if *self == Self::Claude {
            return Ok(
                claude::locate(settings.get(None, config::AGENT_PATH)?)?.map(|path| (name, path))
            );
        }
        let Some(path) = settings.of_agent(&name, "path").and_then(|path| config::path(path).ok())
        else {
            let found = find_program(&name).filter(|_| !self.is_configured());
            return Ok(found.and_then(|path| Some((name, path.canonicalize().ok()?))));
        };
        let real = path.canonicalize().on_path("find the agent at", &path);
        let real =
            real.map_err(|error| error.hint(format!("correct the setting pcc.agent.{name}.path")))?;
        let own_name = path
            .file_name()
            .filter(|_| self.is_configured())
            .map(|it| it.to_string_lossy().into_owned());
        Ok(Some((own_name.unwrap_or(name), real)))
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

    /// Its arguments, unless it is Claude Code, which has [`claude::Invocation`]. The prompt goes on stdin.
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

    /// A file that it needs under its home folder, and that file's text.
    pub fn home_file(&self) -> Option<(&'static str, &'static str)> {
        (*self == Self::Gemini).then_some(gemini::SETTINGS)
    }

    pub fn environment(&self) -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
        match self {
            Self::Claude => claude::environment(),
            Self::Gemini => vec![(gemini::TRUST_VARIABLE.into(), "true".into())],
            _ => Vec::new(),
        }
    }
}
