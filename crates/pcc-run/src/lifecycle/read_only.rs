//! Runs an agent that only reads a commit, such as a reviewer. Its words are all that leaves the sandbox.

use std::sync::Arc;

use pcc_core::error::Result;
use pcc_core::{Oid, RunReport};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_sandbox::Provider;
use pcc_store::Lock;

use super::{Used, Workload, register_without_session, with_sandbox};
use crate::console::signals::Interrupts;
use crate::events::EventSink;
use crate::prepare::Prepared;
use crate::provision::{ProvisionedSandbox, StartError};
use crate::request::Request;
use crate::run::Run;
use crate::supervise::Supervisor;

/// Runs the request's agent on a commit, without a session. Returns a report that has its closing words and its cost.
pub async fn run_reviewer(
    project: &Project,
    request: Request,
    commit: &Oid,
    events: &EventSink,
) -> Result<RunReport> {
    let project = Arc::new(project.clone());
    // Without MCP tools, it can claim, propose and send nothing.
    let request = Request {
        base: Some(commit.to_string()),
        is_a_reviewer: true,
        name: None,
        placement: None,
        tools: None,
        ..request
    };
    let mut reviewer = Reviewer { project: &project, events };
    with_sandbox(&project, &request, events, &mut reviewer).await.map_err(StartError::into_error)
}

struct Reviewer<'a> {
    project: &'a Arc<Project>,
    events: &'a EventSink,
}

impl Workload for Reviewer<'_> {
    type Output = RunReport;

    fn before_sandbox(&mut self, _: &Prepared, _: &dyn Provider) -> Result<Option<RunReport>> {
        Ok(None)
    }

    fn register(
        &mut self,
        prepared: &Prepared,
        provider: Box<dyn Provider>,
    ) -> Result<(Run, Lock)> {
        register_without_session(self.project, prepared, provider)
    }

    async fn use_sandbox(
        &mut self,
        run: &Run,
        prepared: &Prepared,
        sandbox: ProvisionedSandbox,
        interrupts: &mut Interrupts,
    ) -> Used<RunReport> {
        let supervisor = Supervisor { run, sandbox: &sandbox, prepared, events: self.events };
        let report = supervisor.supervise(interrupts, |_| ()).await;
        Used::NothingToKeep(Ok(run.without_secrets(report)))
    }

    fn unregister(&self, run: &Run, _prepared: &Prepared) -> Result<()> {
        runs::discard(self.project, run.folder.dir())
    }
}
