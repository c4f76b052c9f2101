//! The program that a run starts: its arguments and its variables.

use std::ffi::OsString;

use pcc_agent::claude::Invocation;
use pcc_agent::credential::ModelAccess;
use pcc_sandbox::Program;
use pcc_sandbox::catalogue::{self, Keys};
use secrecy::ExposeSecret;

use crate::prepare::Prepared;
use crate::{Run, Task, terminal};

/// For anything that runs for the user. Secrets travel over the channel, so no provider ever has them.
pub fn environment(
    run: &Run,
    prepared: &Prepared,
    more: &[(String, String)],
) -> Vec<(OsString, OsString)> {
    // Nobody is there to answer an editor or a password prompt.
    let unattended = [("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0")]
        .into_iter()
        .filter(|_| !run.manifest.is_attended);
    let plain =
        run.manifest.env.iter().chain(more).map(|(name, value)| (name.as_str(), value.as_str()));
    let secrets = prepared
        .gateway
        .private
        .secrets
        .iter()
        .map(|(name, value)| (name.as_str(), value.expose_secret()));
    unattended
        .chain(plain)
        .chain(secrets)
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

pub fn program(run: &Run, prepared: &Prepared, more: &[(String, String)]) -> Program {
    let Prepared { request, settled, gateway, .. } = prepared;
    let mut env = environment(run, prepared, more);
    let size = terminal::size().filter(|_| run.manifest.is_attended);
    env.extend(size.iter().flat_map(|_| terminal::environment()));
    let session = (!request.task.is_check())
        .then(|| ("PCC_SESSION".to_owned(), run.manifest.report.name.to_string()));
    let (base_url, model) = match gateway.access().filter(|_| request.walks_away) {
        Some(access) => direct_access(run, prepared, access),
        None => (gateway.base_url(), gateway.model_environment()),
    };
    // No host will be there to be its proxy.
    env.retain(|(name, _)| {
        !request.walks_away || !run.manifest.env.iter().any(|(proxy, _)| **proxy == **name)
    });
    env.extend(model.into_iter().chain(session).map(|(name, value)| (name.into(), value.into())));
    let argv = match &request.task {
        task @ (Task::Agent { .. } | Task::Interactive(_)) => {
            env.extend(settled.agent.environment());
            let telemetry_url = if request.walks_away { None } else { gateway.telemetry_url() };
            let is_unrelayed =
                request.walks_away || gateway.access().is_some_and(|it| it.is_subscription());
            let claude = Invocation {
                conversation: run.manifest.conversation.as_deref().unwrap_or_default(),
                resume: prepared.resumed.is_some(),
                attended: if let Task::Interactive(args) = task { Some(args) } else { None },
                model: settled.model.as_deref(),
                max_turns: request.options.max_turns,
                max_cost: match &prepared.budget_left {
                    Some(left) if is_unrelayed => Some(left.usd.max(1e-6)),
                    _ => None,
                },
                telemetry_url: telemetry_url.as_deref(),
                base_url: &base_url,
                desk: gateway.desk_port.map(|port| (&*run.layout.guest, port)),
            };
            let other = settled.agent.argv(claude.base_url, claude.model);
            other.map_or_else(|| claude.argv(), |argv| argv.into_iter().map(Into::into).collect())
        }
        Task::Command(argv) => argv.clone(),
        Task::Check(line) => ["sh", "-c", line].map(Into::into).into(),
        Task::Nothing => Vec::new(),
    };
    Program { argv, env, cwd: run.layout.workspace.clone(), terminal: size }
}

/// The model API's own address, and the variables with which an agent reaches it with no relay.
fn direct_access(
    run: &Run,
    prepared: &Prepared,
    access: &ModelAccess,
) -> (String, Vec<(String, String)>) {
    let url = access.base_url.as_str().trim_end_matches('/').to_owned();
    if access.is_subscription() {
        return (url, prepared.gateway.model_environment());
    }
    // Other providers set these variables themselves.
    let keys = prepared
        .egress
        .keys
        .iter()
        .filter(|_| catalogue::facts(run.provider.name()).keys == Keys::Injected);
    let placeholders =
        keys.map(|key| (key.variable.to_owned(), "pcc-held-by-the-provider".to_owned()));
    (url.clone(), placeholders.chain([(access.api.url_variable().to_owned(), url)]).collect())
}
