//! Prepares the choice among several attempts at one task.

use pcc_core::error::Result;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Sessions;
use pcc_run::check::Checker;
use pcc_run::{EventSink, Request};

use crate::compare;
use crate::compare::checks::check_with_target_tests;

/// Runs the target's tests on each attempt that the landing chooses among, since that decides their order.
pub async fn check_with_their_targets_tests(
    project: &Project,
    request: &super::Request,
    shared_commands: &[String],
    common: &Request,
    events: &EventSink,
) -> Result<()> {
    let sessions = Sessions::load(project)?;
    let mut attempts = Vec::new();
    for session in &sessions.all {
        let Some(task) = session.attempt_of() else { continue };
        let is_chosen = request.all || request.names.iter().any(|name| name == task.as_str());
        if is_chosen && session.checkout.head.is_some() {
            attempts.push(session);
        }
    }
    if attempts.len() < 2 {
        return Ok(());
    }

    common.group.start_batch()?;
    for mut attempt in compare::measure(project, &attempts)? {
        let checked = async {
            let checker = Checker::for_own_check(project, &attempt.own_check, common)?;
            let checker = checker.with_shared(project, shared_commands, &attempt.runs, common)?;
            check_with_target_tests(project, &mut attempt, &checker, events).await
        };
        if let Err(error) = checked.await {
            if common.group.stop_reason().await.is_some() {
                break;
            }
            events.warn(format!(
                "{} could not be checked: {}",
                attempt.name,
                error.with_next_step()
            ));
        }
    }
    Ok(())
}
