//! Finds out whether git and the agent work in a provider's sandboxes, by running them there.

use std::time::Duration;

use pcc_agent::Agent;
use pcc_core::RunId;
use pcc_core::error::{Error, Result};
use pcc_sandbox::{Channel, Program, Provider, Spec};

use super::seed::git_missing_error;

const PROBE_LIFETIME: Duration = Duration::from_secs(300);
/// The status with which a shell says that it has not found a command.
pub const COMMAND_NOT_FOUND: i32 = 127;
pub const MISSING_COMMAND_HINT: &str =
    "a command was not found; `git pcc init` gives sandboxes the project's tools and dependencies";

/// A description of each tool in a sandbox, or the reason why it does not work there.
pub struct Tools {
    pub git: Result<String>,
    pub agent: Result<String>,
}

/// Tries git and the agent in an empty sandbox, which needs no repository and is destroyed in every case.
pub async fn try_tools(provider: &dyn Provider, agent: &Agent) -> Result<Tools> {
    let spec = Spec {
        id: RunId::random(),
        title: "doctor".to_owned(),
        host_object_dirs: Vec::new(),
        lifetime: PROBE_LIFETIME,
        ports: Vec::new(),
        egress: Default::default(),
    };
    let tools = create_and_try(provider, &spec, agent).await;
    let destroyed = provider.destroy(&spec.id).await;
    let tools = tools?;
    destroyed?;
    Ok(tools)
}

async fn create_and_try(provider: &dyn Provider, spec: &Spec, agent: &Agent) -> Result<Tools> {
    provider.create(spec).await?;
    let channel = provider.connect(&spec.id).await?;
    let version = channel.output(Program::of(["git", "version"]), b"").await?;
    let git = match version.status {
        0 => Ok(format!("has {}", String::from_utf8_lossy(&version.stdout).trim())),
        _ => Err(git_missing_error()),
    };

    provider.install_agent_if_missing(&spec.id, &channel, agent.name()).await?;
    let agent = if agent.is_configured() {
        Ok(format!("{} is a shell line, and has not been tried", agent.name()))
    } else {
        agent_version(&channel, agent).await
    };
    Ok(Tools { git, agent })
}

/// Runs the agent in the sandbox to ask for its version.
pub(super) async fn agent_version(channel: &Channel, agent: &Agent) -> Result<String> {
    let program = Program { env: agent.environment(), ..Program::of([agent.name(), "--version"]) };
    let finished = channel.output(program, b"").await?;
    let title = agent.display_name();
    match finished.status {
        0 => Ok(String::from_utf8_lossy(&finished.stdout).trim().to_owned()),
        COMMAND_NOT_FOUND => {
            let message =
                format!("{title} is not in the sandbox, or needs a library that the image lacks");
            let hint = format!(
                "{}; or build an image that has it with `git pcc sandbox image`",
                agent.install_hint()
            );
            Err(Error::environment(message).hint(hint))
        }
        status => {
            let message = format!(
                "{title} does not start in the sandbox (status {status}): {}",
                finished.stderr
            );
            Err(Error::environment(message)
                .hint("raise --memory if it is low, or run `git pcc doctor`"))
        }
    }
}
