//! The demo's second part: from a list of tasks to a green main.

use pcc_core::error::Result;
use pcc_core::{ProviderChoice, SessionName};
use pcc_repo::project::Project;
use pcc_run::{Request, Task};
use pcc_workflow::batch::{self, Batch, Job, Rules};
use pcc_workflow::land::{self, Outcome};

use super::{announce, run_options};
use crate::cli::board;
use crate::cli::sandbox::with_events_async;

pub const FILES: [(&str, &str); 3] = [
    ("base.sh", "price() { echo 100; }\n"),
    ("shop.sh", ". ./base.sh\n\ngreet() { echo Welcome; }\n"),
    ("check.sh", include_str!("check.sh")),
];
const FEES: [&str; 8] =
    ["delivery", "deposit", "duty", "gift", "insurance", "packing", "tax", "tip"];
const RENAME: &str = "rename-price";
const CHECK: &str = "sh check.sh";

fn request(provider: Option<ProviderChoice>) -> Request {
    Request { offer_model: false, ..Request::new(Task::Nothing, run_options(provider)) }
}

/// Runs the nine tasks as a batch.
pub fn run_tasks(project: &Project, provider: Option<ProviderChoice>) -> Result<batch::Report> {
    announce(
        "Nine more scripts start from one commit. Eight each add a constant and a function to shop.sh,\nin the same places; the ninth renames the function that those call. Each passes the check alone.",
    );
    let job = |name: &str, script: &str, word: &str| {
        Ok(Job {
            task: Task::Command(["sh", "-c", script, "task", word].map(Into::into).into()),
            name: Some(SessionName::parse(name)?),
            after: None,
            line: None,
        })
    };
    let fees = FEES.iter().map(|fee| job(&format!("add-{fee}"), include_str!("fee.sh"), fee));
    let jobs = fees.chain([job(RENAME, include_str!("rename.sh"), "")]).collect::<Result<_>>()?;
    let rules = Rules { check: vec![CHECK.to_owned()], ..Rules::default() };
    let batch = with_events_async(async |events| {
        Batch::plan(project.clone(), jobs, request(provider), rules, events).await
    })?;
    let watcher = board::watcher(batch.outline().tasks.iter().map(|row| &row.name));
    with_events_async(async |events| batch.run(&watcher, events).await)
}

/// Lands all sessions. Returns the report, and whether it went as expected.
pub fn land(project: &Project, provider: Option<ProviderChoice>) -> Result<(land::Report, bool)> {
    announce(&format!(
        "Git alone would stop on a conflict in seven of the eight. This is `git pcc land --all --check '{CHECK}'`:"
    ));
    let options = pcc_workflow::land::driver::Options {
        check: vec![CHECK.to_owned()],
        ..pcc_workflow::land::driver::Options::new(request(provider))
    };
    let report = with_events_async(async |events| {
        pcc_workflow::land::driver::land(
            project,
            &land::Request { all: true, ..Default::default() },
            &options,
            events,
        )
        .await
    })?;
    let expected = |session: &land::Item| {
        session.outcome
            == if session.name.as_str() == RENAME { Outcome::CheckFailed } else { Outcome::Landed }
    };
    let is_as_expected =
        report.sessions.len() == FEES.len() + 1 && report.sessions.iter().all(expected);
    Ok((report, is_as_expected))
}
