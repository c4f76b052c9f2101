//! The demo's first part: what a sandbox keeps in, and what it brings back.

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use pcc_core::error::Result;
use pcc_core::{Outcome, ProviderChoice, RunReport, SessionName};
use pcc_repo::project::Project;
use pcc_run::{Request, RunOptions, Task, block_on};

use super::{announce, run_options};
use crate::cli::live::Live;
use crate::cli::output::{ACCENT, eprint, paint};

/// A shell script that runs in the place of an agent.
struct ScriptedAgent {
    name: &'static str,
    plan: &'static str,
    script: &'static str,
    timeout_seconds: u64,
    expected: Outcome,
}

const AGENTS: [ScriptedAgent; 3] = [
    ScriptedAgent {
        name: "builder",
        plan: "adds a feature, tests it and commits",
        script: include_str!("builder.sh"),
        timeout_seconds: 120,
        expected: Outcome::Success,
    },
    ScriptedAgent {
        name: "nosy",
        plan: "reaches for your files, your repository and the network",
        script: include_str!("nosy.sh"),
        timeout_seconds: 120,
        expected: Outcome::Success,
    },
    ScriptedAgent {
        name: "sleepy",
        plan: "stalls with uncommitted work until its timeout",
        script: include_str!("sleepy.sh"),
        timeout_seconds: 3,
        expected: Outcome::Timeout,
    },
];

/// Runs the scripts. Returns the runs, and whether they went as expected. `secret` is a file of the host's.
pub fn show(
    project: &Project,
    provider: Option<ProviderChoice>,
    secret: &Path,
) -> Result<(Vec<RunReport>, bool)> {
    announce("Three scripts, not real agents, work at once in real sandboxes. No model is called.");
    for agent in &AGENTS {
        eprint(&format!("  {:8} {}\n", agent.name, agent.plan));
    }
    let runs =
        AGENTS.iter().map(|agent| run_agent(project.clone(), agent, run_options(provider), secret));
    let reports = block_on(async { join_all(runs).await.into_iter().collect::<Result<Vec<_>>>() })?;
    let is_as_expected = reports
        .iter()
        .zip(&AGENTS)
        .all(|(run, agent)| run.outcome == agent.expected && run.commit_count > 0);
    Ok((reports, is_as_expected))
}

async fn run_agent(
    project: Project,
    agent: &ScriptedAgent,
    run_options: RunOptions,
    secret: &Path,
) -> Result<RunReport> {
    let mut argv: Vec<_> = ["sh", "-c", agent.script, agent.name].map(Into::into).into();
    argv.extend([secret.into(), project.repo.common_dir().into()]);
    let run_options =
        RunOptions { timeout: Some(Duration::from_secs(agent.timeout_seconds)), ..run_options };
    let request = Request {
        name: Some(SessionName::parse(agent.name)?),
        offer_model: false,
        ..Request::new(Task::Command(argv), run_options)
    };
    let events = Live::labelled(paint(ACCENT, format!("{:>12} |", agent.name))).into_event_sink();
    let report = pcc_run::launch(project, request, &events, |_| ()).await;
    events.finish();
    report
}
