//! Resolves conflicts with the help of an agent in a sandbox, for `git pcc conflicts --ai`.

use pcc_core::error::Result;
use pcc_core::process::blocking;
use pcc_core::{Outcome, RunReport};
use pcc_repo::integration::conflicts::question::{self, Question};
use pcc_repo::integration::conflicts::{self, Chooser};
use pcc_repo::project::Project;
use pcc_repo::session::for_run;
use pcc_run::{EventSink, RunOptions, Task, block_on, launch};
use serde::Serialize;

/// The state of the conflicts, with the run of the agent that was asked about them.
#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub conflicts: conflicts::Report,
    /// This is `None` if no agent was started.
    pub run: Option<RunReport>,
}

/// The agent's run, and what was wrong with its answers.
struct Consultation {
    run: RunReport,
    problems: Vec<String>,
}

/// Applies what the request asks for, has an agent make suggestions for what is left, and lists the result.
///
/// `on_agent_done` is called before `chooser` is asked anything. It gets `None` if no conflict needed an agent.
pub fn resolve(
    project: &Project,
    request: &conflicts::Request,
    options: RunOptions,
    chooser: Option<Chooser>,
    events: &EventSink,
    on_agent_done: impl FnOnce(Option<&RunReport>),
) -> Result<Report> {
    let mut first_pass = conflicts::conflicts(project, request, None)?;

    let mut run = None;
    if let Some(question) = question::prepare(project, &request.paths)? {
        let consultation = block_on(consult_agent(project, question, options, events))?;
        first_pass.warnings.extend(consultation.problems);
        run = Some(consultation.run);
    }
    on_agent_done(run.as_ref());

    // An agent's suggestions are never applied unless the user chooses them, so only then can git continue.
    let listing = conflicts::Request {
        should_continue: request.should_continue && chooser.is_some(),
        is_interactive: request.is_interactive,
        ..conflicts::Request::listing(request.paths.clone())
    };
    let first_failure = first_pass.failure.clone();
    let mut report =
        conflicts::conflicts(project, &listing, chooser)?.with_earlier_report(first_pass);
    report.failure = report.failure.or(first_failure);
    Ok(Report { conflicts: report, run })
}

/// Runs the agent in a temporary session, stores its answers as suggestions, and removes that session.
async fn consult_agent(
    project: &Project,
    question: Question,
    options: RunOptions,
    events: &EventSink,
) -> Result<Consultation> {
    let task = Task::Agent {
        prompt: question.prompt.clone(),
        title: "resolve conflicts".to_owned(),
        resume: false,
    };
    // The agent gets no MCP tools. It works for the session that asked, whose claims would block it.
    let request = pcc_run::Request {
        base: Some(question.commit.to_string()),
        ..pcc_run::Request::new(task, options)
    };
    let mut run = launch(project.clone(), request, events, |_| ()).await?;

    let mut problems = Vec::new();
    if run.outcome != Outcome::Success {
        let mut parts = vec![format!("the agent {}", run.outcome.description())];
        parts.extend(run.detail.clone());
        parts.extend(run.hint.clone());
        problems.push(parts.join("; "));
    }
    let Some(tip) = run.end_commit.clone() else { return Ok(Consultation { run, problems }) };

    let project = project.clone();
    blocking(move || {
        problems.extend(question.accept(&project, &tip)?);
        if run.parked_on.is_none() {
            for_run::discard_session(&project, &mut run, &tip)?;
        }
        Ok(Consultation { run, problems })
    })
    .await
}
