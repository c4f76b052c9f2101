//! The demo's first part: what a sandbox keeps in, and what it brings back.

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use pcc_core::error::Result;
use pcc_core::{Outcome, RunReport, SessionName};
use pcc_repo::project::Project;
use pcc_run::{Request, RunOptions, Task, block_on};

use super::{announce, choices};
use crate::cli::live::Live;
use crate::cli::output::{ACCENT, eprint, paint};

struct StandIn {
    name: &'static str,
    plan: &'static str,
    script: &'static str,
    timeout: u64,
    expected: Outcome,
}

const STAND_INS: [StandIn; 3] = [
    StandIn {
        name: "builder",
        plan: "adds a feature, tests it and commits",
        script: include_str!("builder.sh"),
        timeout: 120,
        expected: Outcome::Success,
    },
    StandIn {
        name: "nosy",
        plan: "reaches for your files, your repository and the network",
        script: include_str!("nosy.sh"),
        timeout: 120,
        expected: Outcome::Success,
    },
    StandIn {
        name: "sleepy",
        plan: "stalls with uncommitted work until its timeout",
        script: include_str!("sleepy.sh"),
        timeout: 3,
        expected: Outcome::Timeout,
    },
];

/// The runs, and whether they went as scripted. `secret` is a file of the host's.
pub fn show(
    project: &Project,
    provider: &Option<String>,
    secret: &Path,
) -> Result<(Vec<RunReport>, bool)> {
    announce(
        "Three scripted stand-ins, not real agents, work at once in real sandboxes. No model is called.",
    );
    for stand_in in &STAND_INS {
        eprint(&format!("  {:8} {}\n", stand_in.name, stand_in.plan));
    }
    let runs =
        STAND_INS.iter().map(|stand_in| play(project.clone(), stand_in, choices(provider), secret));
    let reports = block_on(async { join_all(runs).await.into_iter().collect::<Result<Vec<_>>>() })?;
    let went_to_plan = reports
        .iter()
        .zip(&STAND_INS)
        .all(|(run, stand_in)| run.outcome == stand_in.expected && run.commit_count > 0);
    Ok((reports, went_to_plan))
}

async fn play(
    project: Project,
    stand_in: &StandIn,
    choices: RunOptions,
    secret: &Path,
) -> Result<RunReport> {
    let mut argv: Vec<_> = ["sh", "-c", stand_in.script, stand_in.name].map(Into::into).into();
    argv.extend([secret.into(), project.repo.common_dir().into()]);
    let choices = RunOptions { timeout: Some(Duration::from_secs(stand_in.timeout)), ..choices };
    let request = Request {
        name: Some(SessionName::parse(stand_in.name)?),
        offer_model: false,
        ..Request::new(Task::Command(argv), choices)
    };
    let feed = Live::labelled(paint(ACCENT, format!("{:>12} |", stand_in.name))).into_feed();
    let report = pcc_run::launch(project, request, &feed, |_| ()).await;
    feed.finish();
    report
}
