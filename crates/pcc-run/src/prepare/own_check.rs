//! Records the check that a session's work must pass, with the sandbox options that it needs when it runs again. Only
//! the names of secrets are ever recorded, never their values.

use pcc_core::config::{self, SettingSource, Settings};
use pcc_core::error::Result;
use pcc_core::network::Mode;
use pcc_core::process::ProcessId;
use pcc_core::{ProviderChoice, SessionName};
use pcc_repo::project::Project;
use pcc_sandbox::catalogue::{self, Location};
use pcc_store::{CheckList, OwnCheck, Store};
use serde_json::json;

use super::Prepared;
use crate::request::RunOptions;

/// Records the check of a new session whose task is about to start, so that it holds even if this process is killed.
pub fn record_own_check(
    project: &Project,
    session: &SessionName,
    prepared: &Prepared,
) -> Result<()> {
    let lines = match &prepared.request.placement {
        Some(placement) if !placement.check.is_empty() => &placement.check,
        _ => return Ok(()),
    };
    let template = prepared.resolved.template.as_ref().map(|template| template.name.clone());
    let options = RunOptions { template, ..prepared.request.options.clone() };
    let commands = lines.iter().map(|line| prepared.redactor.redact(line)).collect();
    let record = OwnCheck {
        recorded_at: project.now(),
        from_task: Some(check_list(commands, &options, &project.settings)),
        supervisor: ProcessId::current(),
        ..OwnCheck::default()
    };
    Store::open(&project.state)?.save_own_check(session, &record)
}

/// Pairs the commands with those options that they need again when a later command runs them.
pub fn check_list(commands: Vec<String>, options: &RunOptions, settings: &Settings) -> CheckList {
    // A variable, like a flag, may be set for one command only. Other settings are read again each time.
    let from_variable = |key: config::KeyInfo| match settings.lookup(key) {
        (SettingSource::Variable(_), values) => values,
        _ => Vec::new(),
    };
    let mut hosts = from_variable(*config::SANDBOX_ALLOW_HOST);
    hosts.extend(options.allow_host.iter().flatten().cloned());
    let network =
        options.network.or_else(|| from_variable(*config::SANDBOX_NETWORK).pop()?.parse().ok());
    let recorded = RunOptions {
        // A later command uses other machines, which may cost money, only if it is asked to.
        provider: options.provider.filter(|choice| !names_a_remote_provider(*choice)),
        timeout: options.timeout,
        memory: options.memory,
        cpus: options.cpus,
        gpus: options.gpus,
        network: network.filter(|mode| *mode != Mode::None),
        allow_host: if hosts.is_empty() { None } else { Some(hosts) },
        docker_image: options.docker_image.clone(),
        docker_network: options.docker_network.clone(),
        runtime: options.runtime.clone(),
        skip_filters: options.skip_filters,
        template: options.template.clone(),
        env: options.env.clone(),
        grants: options.grants.rereadable(),
        ..RunOptions::default()
    };
    CheckList { commands, sandbox: json!(recorded) }
}

fn names_a_remote_provider(choice: ProviderChoice) -> bool {
    match choice {
        ProviderChoice::Auto => false,
        ProviderChoice::Named(kind) => catalogue::capabilities(kind).location != Location::Local,
    }
}
