//! `git pcc plan`: has an agent in a sandbox turn a goal into a task file. It stores and starts no task, and keeps nothing
//! else of what the agent does.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use pcc_core::error::{Context, Error, Result};
use pcc_core::{Event, LogEntry, Outcome, RunReport, lossy_path};
use pcc_repo::backlog::view::{Row, View};
use pcc_repo::backlog::{Editor, Origin, StoredBacklog, add, run_end};
use pcc_repo::project::Project;
use pcc_repo::session::for_run;
use pcc_run::{EventSink, Request, RunOptions, Task, launch};
use serde::Serialize;

use crate::task_list::{TaskFile, TaskList};

/// How many bytes of an agent's output are kept, in case it prints the list.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

pub struct PlanRequest {
    pub goal: String,
    pub output: PathBuf,
    /// Whether a file that is there already may be replaced.
    pub force: bool,
    pub options: RunOptions,
}

#[derive(Serialize)]
pub struct Report {
    /// The task file, unless the agent has written none.
    pub file: Option<String>,
    pub tasks: Vec<Row>,
    /// Why there is no file, or why `work` would refuse it as it is.
    pub problem: Option<String>,
    pub run: RunReport,
}

pub async fn plan(
    project: &Project,
    request: PlanRequest,
    on_event: impl FnMut(&LogEntry) + Send + 'static,
) -> Result<Report> {
    let output = project.dir.join(&request.output);
    let file_name = require_writable(&output, request.force)?;
    let task = Task::Agent {
        prompt: prompt(&request.goal, &file_name),
        title: "plan tasks".to_owned(),
        resume: false,
    };
    // The agent gets no MCP tools, since it must claim and propose nothing.
    let launch_request = Request::new(task, request.options);

    let (events, answer) = sink_that_keeps_the_answer(on_event);
    let launched = launch(project.clone(), launch_request.clone(), &events, |_| ()).await;
    events.finish();
    let mut run = launched?;
    let written = file_of(project, &run, &file_name)?;
    if run.parked_on.is_none()
        && let Some(tip) = run.end_commit.clone()
    {
        for_run::discard_session(project, &mut run, &tip)?;
    }

    let answer = list_in(&answer.lock().unwrap_or_else(PoisonError::into_inner));
    let (Outcome::Success, Some(text)) = (run.outcome, written.or(answer)) else {
        let problem = match (&run.question, run.outcome) {
            (Some(question), _) => format!("the agent asks: {question}"),
            (_, Outcome::Success) => {
                format!("the agent wrote no list; see `git pcc sandbox logs {}`", run.id)
            }
            _ => run_end::failure_reason(&run),
        };
        return Ok(Report { file: None, tasks: Vec::new(), problem: Some(problem), run });
    };

    // The user may have made the file while the agent worked. The run's record still has the answer then.
    require_writable(&output, request.force).map_err(|error| {
        error.hint(format!("`git pcc sandbox logs {}` says where the plan is kept", run.id))
    })?;
    std::fs::write(&output, &text).on_path("write to", &output)?;
    let (tasks, problem) = match preview(project, text, &launch_request, &events) {
        Ok(tasks) => (tasks, None),
        Err(error) => (Vec::new(), Some(error.with_next_step())),
    };
    Ok(Report { file: Some(lossy_path(&request.output)), tasks, problem, run })
}

/// Returns the file's name, if the file may be written.
fn require_writable(output: &Path, force: bool) -> Result<String> {
    let shown = output.strip_prefix(".").unwrap_or(output).display();
    let is_in_a_folder = !output.is_dir() && output.parent().is_some_and(Path::is_dir);
    let (true, Some(name)) = (is_in_a_folder, output.file_name()) else {
        return Err(Error::usage(format!("{shown} is not a file in a folder that exists"))
            .hint("give -o a file, such as TODO.md"));
    };
    if !force && output.symlink_metadata().is_ok() {
        return Err(Error::usage(format!("{shown} exists"))
            .hint("give -o another file; --force overwrites this one"));
    }
    Ok(name.to_string_lossy().into_owned())
}

fn prompt(goal: &str, file_name: &str) -> String {
    format!(
        "{goal}

Do not carry this out. Read the repository, and split the work into tasks for other coding agents. Write them to the file \
{file_name} at the top of the repository, replacing what it has, and change nothing else.

Each agent sees only the repository and its own task, and cannot ask anyone. So each task says what to change, and how to \
tell that it is done. Each is merged by itself, and must leave the tests passing. Tasks run at the same time unless they \
name each other or the same paths, so prefer tasks that change different files.

The file is a Markdown list and nothing else, in this form:

- [ ] Add a deleted_at column to the users table (name: deleted-at) (touches: db/migrations, app/models/user.py)
  Further details go on indented lines.
- [ ] Hide deleted users from the API (name: hide-deleted) (after: deleted-at) (touches: app/api/users.py)

The marks end a task's first line. `name` is a few lower-case words joined by hyphens, and is different for each task. \
`after` lists the names of the tasks whose work it needs, and is left out if there are none. `touches` lists the files and \
folders that it will change, relative to the top of the repository, without those to which every task only adds a line, \
such as a changelog."
    )
}

/// Returns a sink that passes the agent's events on, and the text in which it keeps the agent's last message or its output.
fn sink_that_keeps_the_answer(
    mut on_event: impl FnMut(&LogEntry) + Send + 'static,
) -> (EventSink, Arc<Mutex<String>>) {
    let answer = Arc::new(Mutex::new(String::new()));
    let kept = answer.clone();
    let events = EventSink::new(move |entry| {
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        match &entry.event {
            Event::Said { text } => kept.clone_from(text),
            Event::Stdout { text } if kept.len() < MAX_OUTPUT_BYTES => kept.push_str(text),
            _ => {}
        }
        on_event(entry);
    });
    (events, answer)
}

/// Returns the file that the agent was told to write or, if it chose another name, the only Markdown file that it wrote.
fn file_of(project: &Project, run: &RunReport, file_name: &str) -> Result<Option<String>> {
    let Some(tip) = &run.end_commit else { return Ok(None) };
    let changed = project.repo.paths_that_differ(&run.start_commit, tip)?;
    let markdown: Vec<_> =
        changed.iter().filter(|path| path.extension().is_some_and(|end| end == "md")).collect();
    let path = match (changed.get(Path::new(file_name)), &markdown[..]) {
        (Some(path), _) | (None, &[path]) => path,
        _ => return Ok(None),
    };
    Ok(project.repo.file_at(tip, path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Returns the first Markdown list in an agent's answer, without the words around it.
fn list_in(answer: &str) -> Option<String> {
    let is_item = |line: &str| line.starts_with("- ") || line.starts_with("* ");
    let lines = answer.lines().skip_while(|line| !is_item(line));
    let lines: Vec<_> = lines
        .take_while(|line| is_item(line) || line.is_empty() || line.starts_with([' ', '\t']))
        .collect();
    if lines.is_empty() { None } else { Some(lines.join("\n").trim_end().to_owned() + "\n") }
}

/// Returns the tasks as `work` would store them, or the error with which it would refuse the file.
fn preview(
    project: &Project,
    text: String,
    given: &Request,
    events: &EventSink,
) -> Result<Vec<Row>> {
    let list = TaskList { file: Some(TaskFile::from_text(text)), ..TaskList::default() };
    let addition = list.parse(project, given, Origin::User, events)?;
    let mut copy = StoredBacklog::open(project)?.into_backlog();
    let ids = add::add(project, &addition, &mut Editor::new(&mut copy, project.now()))?.ids;
    Ok(View::of(copy, Vec::new(), project.now()).report(|task| ids.contains(&task.id)).tasks)
}
