//! Tells a front end what happens in each of several sessions at once.

use std::sync::Arc;

use pcc_core::error::Result;
use pcc_core::{LogEntry, RunReport, SessionName};
use pcc_repo::backlog::HistoryEntry;
use pcc_repo::project::Project;
use pcc_run::{EventSink, Request};

/// Progress of one task or session.
pub enum Update<'a> {
    Event(&'a LogEntry),
    /// Its run or its check has ended, so no event follows until the next one starts.
    Idle,
    /// A line has been added to its task's history.
    History(&'a HistoryEntry),
}

/// A callback for the progress of each task or session, under its name. Any thread may call it.
pub type Watcher = Arc<dyn Fn(&SessionName, Update) + Send + Sync>;

/// Returns a watcher for work that nobody watches.
pub fn unwatched() -> Watcher {
    Arc::new(|_, _| ())
}

/// Runs work whose events go to the watcher under this name.
pub(crate) async fn with_events<T>(
    watcher: &Watcher,
    name: &SessionName,
    work: impl AsyncFnOnce(&EventSink) -> T,
) -> T {
    let events = EventSink::new({
        let watcher = watcher.clone();
        let name = name.clone();
        move |entry| watcher(&name, Update::Event(entry))
    });
    let result = work(&events).await;
    events.finish();
    watcher(name, Update::Idle);
    result
}

/// Runs the request, and warns of any work that it leaves off its branch.
pub(crate) async fn launch_and_warn(
    project: &Project,
    request: Request,
    events: &EventSink,
) -> Result<RunReport> {
    let run = pcc_run::launch(project.clone(), request, events, |_| ()).await?;
    if !run.kept.is_empty() || run.kept_files.is_some() {
        events.warn(format!(
            "some of its work is kept off the branch; `git pcc sandbox logs {}` names it",
            run.id
        ));
    }
    Ok(run)
}
