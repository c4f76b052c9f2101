//! The demo's second part: from a task file to a green main.

use std::path::Path;

use pcc_core::ProviderChoice;
use pcc_core::error::Result;
use pcc_core::network::Mode;
use pcc_repo::backlog::Goal;
use pcc_repo::backlog::view::{Row, State};
use pcc_run::RunOptions;
use pcc_workflow::scratch;
use pcc_workflow::task_list::{TaskFile, TaskList};
use pcc_workflow::work::{Report, WorkRequest};

use super::{announce, run_options};
use crate::cli::output::eprint;
use crate::cli::work::work_here;

const TASKS: &str = include_str!("TODO.md");
const FILES: [(&str, &str); 5] = [
    ("base.sh", "price() { echo 100; }\n"),
    ("shop.sh", ". ./base.sh\n\ngreet() { echo Welcome; }\n"),
    ("check.sh", include_str!("check.sh")),
    ("agent.sh", include_str!("agent.sh")),
    ("TODO.md", TASKS),
];
const CHECK: &str = "sh check.sh";
/// The task whose agent ends on a question.
const UNCLEAR_TASK: &str = "currency";

/// Makes a repository in `dir`, and works through its task file.
pub fn show(dir: &Path, provider: Option<ProviderChoice>) -> Result<Report> {
    let project =
        scratch::create_repository(dir, &FILES, &[("pcc.agent.script.command", "sh agent.sh")])?;
    announce(
        "Now a backlog. The six fees change the same places of one file, where git alone would stop on conflicts.\n\
         The rename forgets its callers at first, and the last task's agent has a question.",
    );
    eprint(TASKS);
    announce(&format!("git pcc work --task-file TODO.md --land --check '{CHECK}'"));
    let request = WorkRequest {
        tasks: Some(TaskList {
            file: Some(TaskFile::read(&project, Path::new("TODO.md"))?),
            ..TaskList::default()
        }),
        goal: Some(Goal::Land),
        check: vec![CHECK.to_owned()],
        // Without a network, the script is not offered the user's model API.
        options: RunOptions {
            agent: Some("script".to_owned()),
            network: Some(Mode::None),
            ..run_options(provider)
        },
        ..WorkRequest::default()
    };
    work_here(project, request)
}

/// Returns a task that has not ended as it is scripted to.
pub fn surprise(report: &Report) -> Option<&Row> {
    let expected =
        |row: &Row| if row.name.as_str() == UNCLEAR_TASK { State::NeedsYou } else { State::Landed };
    report.backlog.tasks.iter().find(|row| row.state != expected(row))
}
