//! Has an agent in a sandbox answer a question about conflicts. The session that it needs goes again afterwards.

use pcc_core::error::Result;
use pcc_core::process::blocking;
use pcc_core::{Outcome, RunReport};
use pcc_repo::integration::conflicts::question::Question;
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_run::{EventSink, Request, RunOptions, Task, launch};

/// The run, and what was wrong with its answers.
pub async fn consult(
    project: &Project,
    question: Question,
    choices: RunOptions,
    feed: &EventSink,
) -> Result<(RunReport, Vec<String>)> {
    let task = Task::Agent {
        prompt: question.prompt.clone(),
        title: "resolve conflicts".to_owned(),
        resume: false,
    };
    // It gets no tools, since it works for the session that asked, whose claims would be in its way.
    let request =
        Request { base: Some(question.commit.to_string()), ..Request::new(task, choices) };
    let mut report = launch(project.clone(), request, feed, |_| ()).await?;
    let ending = (report.outcome != Outcome::Success).then(|| {
        let details = [report.detail.as_ref(), report.hint.as_ref()].into_iter().flatten();
        details.fold(format!("the agent {}", report.outcome.words()), |all, more| {
            format!("{all}; {more}")
        })
    });
    let Some(tip) = report.end_commit.clone() else { return Ok((report, Vec::from_iter(ending))) };
    let project = project.clone();
    blocking(move || {
        let problems = ending.into_iter().chain(question.accept(&project, &tip)?).collect();
        if report.parked_on.is_none() {
            runs::dissolve_session(&project, &mut report, &tip)?;
        }
        Ok((report, problems))
    })
    .await
}
