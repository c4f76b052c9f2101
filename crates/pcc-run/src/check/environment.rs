//! The sandbox that a check runs in: what a session keeps of it, and what tells one from another. Only the names of
//! secrets are ever used here, never their values.

use std::path::Path;

use jiff::Timestamp;
use pcc_core::SessionName;
use pcc_core::config::{self, Settings, Source};
use pcc_core::error::{Error, Result};
use pcc_core::network::Mode;
use pcc_core::process::ProcessId;
use pcc_repo::project::Project;
use pcc_sandbox::Provider;
use pcc_sandbox::catalogue::{self, Reach};
use pcc_store::{CheckList, OwnCheck, Store};
use serde_json::json;

use crate::prepare::Prepared;
use crate::{Grants, RunOptions};

/// A sandbox without an image of its own has the programs in these folders of the host.
const HOST_PROGRAMS: [&str; 2] = ["/usr/bin", "/usr/local/bin"];

/// Records the check of a new session whose task is about to start, so that it holds even if this process is killed.
pub fn record_own_check(
    project: &Project,
    session: &SessionName,
    prepared: &Prepared,
) -> Result<()> {
    let placing = prepared.request.placing.as_ref();
    let Some(lines) = placing.map(|it| &it.check).filter(|lines| !lines.is_empty()) else {
        return Ok(());
    };
    let template = prepared.settled.template.as_ref().map(|it| it.name.clone());
    let choices = RunOptions { template, ..prepared.request.options.clone() };
    let commands = lines.iter().map(|line| prepared.redactor.text(line)).collect();
    let record = OwnCheck {
        recorded_at: Timestamp::now(),
        from_task: Some(check_list(commands, &choices, &project.settings)),
        supervisor: ProcessId::current(),
        ..OwnCheck::default()
    };
    Store::open(&project.state)?.save_own_check(session, &record)
}

/// The commands, with those choices that they need again when a later command runs them.
pub fn check_list(commands: Vec<String>, choices: &RunOptions, settings: &Settings) -> CheckList {
    // A variable, like a flag, may be set for one command only. Other settings are read again each time.
    let from_variable = |key: config::KeyInfo| match settings.lookup(key) {
        (Source::Variable(_), values) => values,
        _ => Vec::new(),
    };
    let mut hosts = from_variable(*config::ALLOW_HOST);
    hosts.extend(choices.allow_host.iter().flatten().cloned());
    let network = choices.network.or_else(|| from_variable(*config::NETWORK).pop()?.parse().ok());
    let secrets = choices.grants.secrets.iter().map(|source| lasting_source(source)).collect();
    let kept = RunOptions {
        // A later command uses other machines, which may cost money, only if it is asked to.
        provider: choices.provider.clone().filter(|it| catalogue::facts(it).reach == Reach::Local),
        timeout: choices.timeout,
        memory: choices.memory,
        cpus: choices.cpus,
        gpus: choices.gpus,
        network: network.filter(|mode| *mode != Mode::None),
        allow_host: (!hosts.is_empty()).then_some(hosts),
        docker_image: choices.docker_image.clone(),
        docker_network: choices.docker_network.clone(),
        runtime: choices.runtime.clone(),
        skip_filters: choices.skip_filters,
        template: choices.template.clone(),
        grants: Grants { secrets, ..choices.grants.clone() },
        ..RunOptions::default()
    };
    CheckList { commands, sandbox: json!(kept) }
}

/// A pipe cannot be read a second time, so a secret that came from one is later read from the variable of its name.
fn lasting_source(source: &str) -> String {
    match source.split_once("=@") {
        Some((name, file)) if file.starts_with("/dev/") || !Path::new(file).is_file() => {
            name.to_owned()
        }
        _ => source.to_owned(),
    }
}

/// The choices that a list was recorded with, under those that are given now.
pub fn own_choices(list: &CheckList, given: &RunOptions) -> Result<RunOptions> {
    let recorded = serde_json::from_value(list.sandbox.clone()).map_err(|error| {
        Error::environment(format!("the record of its own check cannot be read: {error}"))
            .hint("run the check yourself, and land it with --no-check")
    })?;
    Ok(given.clone().over(recorded))
}

/// A digest of everything about a check's sandbox that could change its verdict.
pub(super) fn digest(prepared: &Prepared, provider: &dyn Provider) -> String {
    let settled = &prepared.settled;
    let description = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "provider": provider.name(),
        "options": provider.options(),
        "image": provider.image_id(),
        "host_programs": HOST_PROGRAMS.map(|folder| pcc_core::files::modified(Path::new(folder))),
        "template": settled.template,
        "network": format!("{:?}", settled.policy),
        "grants": prepared.request.options.grants,
        "timeout": settled.timeout,
        "skip_filters": settled.skip_filters,
        "share_objects": settled.share_objects,
    });
    pcc_core::digest([description.to_string()])
}

/// Whether two sandboxes with this one's digest are the same. The digest cannot cover the value of a secret, the
/// files in a shared folder, the other containers on a Docker network, or the image behind a name on another machine.
pub(super) fn is_fully_described(prepared: &Prepared, provider: &dyn Provider) -> bool {
    prepared.request.options.grants == Grants::default()
        && provider.options().share.is_empty()
        && !provider.has_network()
        && provider.as_remote().is_none()
}
