//! Sends tracing events where they belong: to stderr for `--verbose`, and to the repository's failure log for the
//! warnings of a process that has no terminal to show them on.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use pcc_core::error::OrLog;
use pcc_core::process::env_var;
use pcc_git::WorktreePaths;
use pcc_repo::failure_log;
use pcc_store::StateDir;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

/// The prefixes of git-pcc's own tracing targets. Events of libraries can hold request bodies and logins.
const OWN_TARGETS: [&str; 2] = ["git_pcc", "pcc_"];

/// The name under which this process's failures are logged. It is unset in a command that reports them itself.
static SOURCE: OnceLock<String> = OnceLock::new();
static REPOSITORY: Mutex<Option<Repository>> = Mutex::new(None);

/// The repository whose failure log this process writes to.
#[derive(Clone)]
pub enum Repository {
    /// The one that contains this folder, if any does. It is only looked for once something has failed.
    Containing(PathBuf),
    /// The one with this common git folder.
    GitDir(PathBuf),
}

/// Starts printing events on stderr, if `--verbose` or `PCC_LOG` asks for that. Returns whether any will be printed.
pub fn print_events_if_asked(verbose: bool) -> bool {
    let level = match env_var("PCC_LOG") {
        Some(name) => name.parse().unwrap_or(LevelFilter::DEBUG),
        None if verbose => LevelFilter::DEBUG,
        None => return false,
    };
    let printer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .with_filter(own_events_up_to(level));
    let recorder = WarningRecorder.with_filter(own_events_up_to(LevelFilter::WARN));
    tracing_subscriber::registry().with(printer).with(recorder).init();
    level != LevelFilter::OFF
}

/// Starts sending this process's warnings to the failure log. This reads and writes nothing until there is one.
///
/// Call it after [`print_events_if_asked`].
pub fn record_failures_as(source: String, repository: Repository) {
    SOURCE.get_or_init(|| source);
    set_repository(repository);
    if !tracing::dispatcher::has_been_set() {
        tracing::subscriber::set_global_default(WarningRecorder).or_trace("cannot record warnings");
    }
}

pub fn set_repository(repository: Repository) {
    *lock_repository() = Some(repository);
}

/// Appends a message to the failure log, if this process keeps one.
pub fn record_failure(message: &str) {
    let repository = lock_repository().clone();
    match repository {
        Some(Repository::Containing(dir)) => record_failure_in(&dir, message),
        Some(Repository::GitDir(git_dir)) => append(&git_dir, message),
        None => {}
    }
}

/// Appends a message to the failure log of the repository that contains `dir`. Outside a repository, it does nothing.
pub fn record_failure_in(dir: &Path, message: &str) {
    if let Some(worktree) = WorktreePaths::discover(dir) {
        append(&worktree.common_dir, message);
    }
}

fn append(git_dir: &Path, message: &str) {
    if let Some(source) = SOURCE.get() {
        failure_log::append(&StateDir::of(git_dir), source, message);
    }
}

fn lock_repository() -> MutexGuard<'static, Option<Repository>> {
    REPOSITORY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn own_events_up_to(level: LevelFilter) -> Targets {
    Targets::new().with_targets(OWN_TARGETS.map(|target| (target, level)))
}

fn record_event(event: &Event) {
    let mut parts = Vec::new();
    event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
        "message" => parts.push(format!("{value:?}")),
        name => parts.push(format!("{name}={value:?}")),
    });
    record_failure(&parts.join(" "));
}

/// Appends each warning to the failure log.
///
/// It is a layer where events are also printed. Otherwise it is the whole subscriber, which spares every hook call the
/// cost of setting up a registry of spans.
struct WarningRecorder;

impl<S: Subscriber> Layer<S> for WarningRecorder {
    fn on_event(&self, event: &Event, _: Context<S>) {
        record_event(event);
    }
}

impl Subscriber for WarningRecorder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event()
            && *metadata.level() <= Level::WARN
            && OWN_TARGETS.iter().any(|prefix| metadata.target().starts_with(prefix))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::WARN)
    }

    fn event(&self, event: &Event) {
        record_event(event);
    }

    // No span is ever enabled, so the rest has nothing to do.
    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
