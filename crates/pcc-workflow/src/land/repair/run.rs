//! Runs the agent of one repair for `land --fix`, and waits out the model API's limits.

use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::{Interruption, RunReport, SessionName, units};
use pcc_repo::project::Project;
use pcc_run::{EventSink, Request};

use crate::watcher::{Watcher, launch_and_warn, with_events};

/// How often one repair waits out a limit before it fails.
const MAX_PAUSES: u32 = 5;
/// The first pause, unless the model API names a time. Each further one is twice as long.
const FIRST_PAUSE: Duration = Duration::from_secs(15);

/// A repair that a limit has cut short has left nothing on the branch, so it is started again as it was.
pub async fn run_repair(
    project: &Project,
    request: &Request,
    watcher: &Watcher,
    name: &SessionName,
) -> Result<RunReport> {
    let mut pauses = 0;
    loop {
        let run_once = async |events: &EventSink| {
            let run = launch_and_warn(project, request.clone(), events).await?;
            let limit = run.interruption.filter(|interruption| {
                matches!(interruption, Interruption::RateLimit | Interruption::UsageLimit)
            });
            let Some(limit) = limit else { return Ok(Some(run)) };
            if run.parked_on.is_some() || pauses >= MAX_PAUSES {
                return Ok(Some(run));
            }

            let until =
                run.retry_at.unwrap_or_else(|| project.now() + FIRST_PAUSE * 2_u32.pow(pauses));
            let when = units::format_coming_time(until, project.now());
            events.warn(format!("{}; going on {when}", limit.description()));
            // The clock is read again and again, since a timer stands still while the machine sleeps.
            while project.now() < until {
                let stopped = request.group.until_stopped();
                if let Ok(reason) = tokio::time::timeout(Duration::from_secs(1), stopped).await {
                    return Err(Error::environment(reason));
                }
            }
            Ok(None)
        };
        if let Some(run) = with_events(watcher, name, run_once).await? {
            return Ok(run);
        }
        pauses += 1;
    }
}
