//! Builds the program that a run starts: its arguments and its variables.

use std::ffi::OsString;

use pcc_agent::claude::Invocation;
use pcc_agent::credential::ModelAccess;
use pcc_sandbox::Program;
use pcc_sandbox::catalogue::KeyHandling;
use secrecy::ExposeSecret;

use super::Prepared;
use crate::console::terminal;
use crate::request::{RunReason, Task};
use crate::run::Run;

/// How a program reaches the model API.
struct ModelEndpoint {
    base_url: String,
    env: Vec<(String, String)>,
}

/// Returns the variables of anything that runs for the user. Secrets travel over the channel, so no provider has them.
pub fn environment(
    run: &Run,
    prepared: &Prepared,
    extra: &[(String, String)],
) -> Vec<(OsString, OsString)> {
    let mut env: Vec<(OsString, OsString)> = Vec::new();
    if !run.manifest.is_attended {
        // Nobody is there to answer an editor or a password prompt.
        env.push(("GIT_EDITOR".into(), "true".into()));
        env.push(("GIT_TERMINAL_PROMPT".into(), "0".into()));
    }
    for (name, value) in run.manifest.env.iter().chain(extra) {
        env.push((name.into(), value.into()));
    }
    for (name, secret) in &prepared.gateway.granted.secrets {
        env.push((name.into(), secret.expose_secret().into()));
    }
    env
}

pub fn program(run: &Run, prepared: &Prepared, extra_env: &[(String, String)]) -> Program {
    let Prepared { request, resolved, gateway, .. } = prepared;
    let mut env = environment(run, prepared, extra_env);
    let terminal_size = if run.manifest.is_attended { terminal::size() } else { None };
    if terminal_size.is_some() {
        env.extend(terminal::environment());
    }
    if request.walks_away {
        // The manifest's variables name the host's proxy, which will not be there.
        env.retain(|(name, _)| {
            run.manifest.env.iter().all(|(proxy_name, _)| **proxy_name != **name)
        });
    }

    let model = match gateway.access() {
        Some(access) if request.walks_away => direct_endpoint(run, prepared, access),
        _ => ModelEndpoint { base_url: gateway.base_url(), env: gateway.model_environment() },
    };
    env.extend(model.env.into_iter().map(|(name, value)| (name.into(), value.into())));
    if request.keeps_its_work() {
        env.push(("PCC_SESSION".into(), run.manifest.report.name.as_str().into()));
    }

    let argv = match &request.task {
        Task::Agent { .. } | Task::Interactive(_) => {
            env.extend(resolved.agent.environment());
            let reason = match request.reason {
                RunReason::Task if prepared.resumed.is_some() => RunReason::Continue,
                reason => reason,
            };
            let task_name = request.task_name.as_ref().unwrap_or(&run.manifest.report.name);
            env.push(("PCC_TASK".into(), task_name.as_str().into()));
            env.push(("PCC_RUN_REASON".into(), reason.name().into()));
            if request.is_a_reviewer {
                env.push(("PCC_REVIEWER".into(), "1".into()));
            }
            agent_argv(run, prepared, &model.base_url)
        }
        Task::Command(argv) => argv.clone(),
        Task::Check(line) => ["sh", "-c", line].map(Into::into).into(),
        Task::Nothing => Vec::new(),
    };
    Program { argv, env, cwd: run.layout.workspace.clone(), terminal: terminal_size }
}

fn agent_argv(run: &Run, prepared: &Prepared, base_url: &str) -> Vec<OsString> {
    let Prepared { request, resolved, gateway, .. } = prepared;
    let model = resolved.model.as_deref();
    if let Some(other_agent) = resolved.agent.argv(base_url, model) {
        return other_agent.into_iter().map(Into::into).collect();
    }

    let telemetry_url = if request.walks_away { None } else { gateway.telemetry_url() };
    // Where no relay enforces the budget, Claude Code is asked to.
    let bypasses_relay =
        request.walks_away || gateway.access().is_some_and(ModelAccess::is_subscription);
    let claude = Invocation {
        conversation: run.manifest.conversation.as_deref().unwrap_or_default(),
        resume: prepared.resumed.is_some(),
        interactive_args: if let Task::Interactive(args) = &request.task {
            Some(args)
        } else {
            None
        },
        model,
        max_turns: request.options.max_turns,
        max_cost: match &prepared.remaining_budget {
            Some(remaining) if bypasses_relay => Some(remaining.usd.max(1e-6)),
            _ => None,
        },
        streams_responses: request.stall_timeout.is_some(),
        takes_messages: run.manifest.takes_messages(),
        telemetry_url: telemetry_url.as_deref(),
        base_url,
        agent_rpc: gateway.agent_rpc_port.map(|port| (&*run.layout.guest, port)),
    };
    claude.argv()
}

/// Returns the model API's own address, and the variables with which a walk-away agent reaches it with no relay.
fn direct_endpoint(run: &Run, prepared: &Prepared, access: &ModelAccess) -> ModelEndpoint {
    let base_url = access.base_url.as_str().trim_end_matches('/').to_owned();
    if access.is_subscription() {
        return ModelEndpoint { base_url, env: prepared.gateway.model_environment() };
    }
    let mut env = Vec::new();
    // A provider that injects keys into requests leaves their variables unset. Other providers set them.
    if run.provider.capabilities().key_handling == KeyHandling::Injected {
        for key in &prepared.egress.keys {
            env.push((key.variable.to_owned(), "pcc-held-by-the-provider".to_owned()));
        }
    }
    env.push((access.api.url_variable().to_owned(), base_url.clone()));
    ModelEndpoint { base_url, env }
}
