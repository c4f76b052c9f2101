//! Reads a list of tasks: one a line, or a Markdown list. It never guesses: a line that may or may not
//! be meant to run is an error that names it.
//!
//! `lines` classifies each line, `entry` reads an outermost line with its details, and `outline` decides which entries
//! are tasks. `headings` and `marks` read the words of a heading and the marks at the end of a task.

mod entry;
mod headings;
mod lines;
mod marks;
mod outline;
#[cfg(test)]
mod tests;

use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;

use crate::prompt;
use marks::Marks;
use outline::OutlineTask;

const MAX_LINES: usize = 50_000;

/// A task as the user wrote it.
#[derive(Debug, PartialEq)]
pub struct ListedTask {
    pub prompt: String,
    /// The name that the task gives its session.
    pub name: Option<String>,
    pub after: Vec<TaskDependency>,
    /// The files, folders and globs that it is expected to change.
    pub touches: Vec<String>,
    /// The task's line in the task file, from 1.
    pub line: Option<usize>,
}

/// What a task builds on.
#[derive(Clone, Debug, PartialEq)]
pub enum TaskDependency {
    /// A task or a session as the user named it.
    Named(String),
    /// An open task of the same file, by its place among those, from zero.
    Open(usize),
    /// A task of the same file that is done, by the name that its session would have.
    Done(String),
}

/// The contents of a task file.
#[derive(Debug, PartialEq)]
pub struct TaskFile {
    /// The tasks that are not done.
    pub tasks: Vec<ListedTask>,
    /// The first line of each task that is done.
    pub done: Vec<String>,
    pub warnings: Vec<String>,
}

/// Reads a task that was given as an argument. Only its first line may have marks.
pub fn from_argument(text: &str) -> Result<ListedTask> {
    let text = text.trim();
    let (first, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
    let mut marks = Marks::default();
    let first = marks.take_from(first);
    if marks::has_unreadable_mark(first) {
        let message = format!("the task {:?} has a mark that cannot be read", excerpt(first, 80));
        return Err(Error::usage(message).hint(marks::HINT));
    }
    let prompt = format!("{first}{rest}").trim().to_owned();
    if prompt.is_empty() {
        return Err(Error::usage("a task is empty").hint("say what the agent should do"));
    }
    Ok(ListedTask {
        prompt,
        name: marks.name,
        after: marks.after.into_iter().map(TaskDependency::Named).collect(),
        touches: marks.touches,
        line: None,
    })
}

/// Reads a task file, or fails with the first line that is ambiguous.
pub fn parse(text: &str) -> Result<TaskFile> {
    if text.lines().nth(MAX_LINES).is_some() {
        return Err(Error::usage(format!("the task file has more than {MAX_LINES} lines"))
            .hint("commit the long texts, and name their files in short tasks"));
    }
    read_open_tasks(text).map_err(|error| error.during("the task file is unclear"))
}

fn read_open_tasks(text: &str) -> Result<TaskFile> {
    let lines = lines::read(text)?;
    let outline = outline::read(&lines)?;

    let references = References::new(&outline.tasks);
    let mut tasks = Vec::new();
    for task in outline.tasks.iter().filter(|task| !task.content.is_done) {
        let marks = &task.content.marks;
        let after = marks.after.iter().map(|wanted| references.resolve(task, wanted));
        tasks.push(ListedTask {
            prompt: task.content.prompt.clone(),
            name: marks.name.clone(),
            after: after.collect::<Result<_>>()?,
            touches: marks.touches.clone(),
            line: Some(task.line.index + 1),
        });
    }

    let mut warnings = Vec::new();
    if let Some(first) = outline.introductions.first() {
        let numbers: Vec<String> =
            outline.introductions.iter().map(|line| (line.index + 1).to_string()).collect();
        warnings.push(format!(
            "text that introduces a list is sent to no agent: {:?} (line {})",
            excerpt(first.text, 60),
            pcc_core::units::format_short_list(&numbers)
        ));
    }
    let done = outline.tasks.iter().filter(|task| task.content.is_done);
    Ok(TaskFile { tasks, done: done.map(|task| task.content.prompt.clone()).collect(), warnings })
}

/// Finds the task that an `(after: …)` means, among those that are open and those that are done.
struct References<'a> {
    all: &'a [OutlineTask<'a>],
    /// The index in `all` of each open task.
    open: Vec<usize>,
    /// The name that each task's session would have.
    names: Vec<String>,
    /// Whether the items are numbered. A list whose items all have the same numeral, as Markdown allows, is not.
    has_numerals: bool,
}

impl<'a> References<'a> {
    fn new(all: &'a [OutlineTask<'a>]) -> Self {
        let name = |task: &OutlineTask| {
            let derived =
                || SessionName::from_text(prompt::title(&task.content.prompt)).to_string();
            task.content.marks.name.clone().unwrap_or_else(derived)
        };
        Self {
            all,
            open: (0..all.len()).filter(|index| !all[*index].content.is_done).collect(),
            names: all.iter().map(name).collect(),
            has_numerals: all.iter().any(|task| task.line.numeral != all[0].line.numeral),
        }
    }

    /// Resolves one name or number in a task's `(after: …)`.
    fn resolve(&self, task: &OutlineTask, wanted: &str) -> Result<TaskDependency> {
        let is_named = |index: &usize| self.names[*index].eq_ignore_ascii_case(wanted);
        if self.open.iter().any(is_named) {
            return Ok(TaskDependency::Named(wanted.to_owned()));
        }

        let mut place = (0..self.all.len()).find(is_named);
        if place.is_none()
            && let Ok(number) = wanted.parse()
        {
            place = self.find_by_number(task, number)?;
        }
        Ok(match place {
            None => TaskDependency::Named(wanted.to_owned()),
            Some(index) => match self.open.binary_search(&index) {
                Ok(among_open) => TaskDependency::Open(among_open),
                Err(_) => TaskDependency::Done(self.names[index].clone()),
            },
        })
    }

    /// Returns the index of the task that a number means, or `None` if the file has no task of that number, which may
    /// then be a session's name.
    fn find_by_number(&self, task: &OutlineTask, number: usize) -> Result<Option<usize>> {
        let unclear = |problem: &str| {
            let hint = "give the other task a (name: NAME), and write (after: NAME) here";
            Err(task.line.ambiguity_error(&format!("is to follow task {number}, {problem}"), hint))
        };
        let place = number.checked_sub(1).filter(|index| *index < self.all.len());
        if self.has_numerals {
            let has_number = |index: &usize| self.all[*index].line.numeral == Some(number);
            return match (0..self.all.len()).filter(has_number).collect::<Vec<_>>()[..] {
                [only] => Ok(Some(only)),
                [] if place.is_none() => Ok(None),
                [] => unclear("but no item has that number"),
                _ => unclear("but several items have that number"),
            };
        }
        match place {
            Some(index) if self.open.get(index) != Some(&index) => {
                unclear("but which that is depends on whether the ticked tasks are counted")
            }
            _ => Ok(place),
        }
    }
}
