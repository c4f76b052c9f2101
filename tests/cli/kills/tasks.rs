//! The backlog's part in the kills: the commands that add tasks and work on them, and what must hold of the tasks.

use fastrand::Rng;
use serde_json::Value;

use super::model::{LINE_PREFIX, Model};

/// The check of tasks and of batches. It fails on the file of a bad task.
pub const CHECK_FLAG: &str = "--check=! ls bad-* 2>/dev/null";

/// A task is named after the line that its agent writes, so a command that is given again is refused.
fn name_of_task(line: &str) -> String {
    line.replace(LINE_PREFIX, "task-")
}

impl Model {
    /// Returns the arguments of a random command on the backlog.
    pub fn backlog_command(&self, rng: &mut Rng) -> Vec<String> {
        let stored = self.tasks.lock().unwrap().clone();
        let some_task = rng.choice(&stored).map(String::as_str);
        let args = match (rng.u8(..10), some_task) {
            (0..4, _) | (_, None) => return self.add_task_command(rng),
            (4, Some(name)) => vec!["task", ["cancel", "retry"][rng.usize(..2)], name],
            _ => vec!["work", "--land", CHECK_FLAG, "--retries=0", "--max-concurrent=2"],
        };
        args.into_iter().map(str::to_owned).collect()
    }

    fn add_task_command(&self, rng: &mut Rng) -> Vec<String> {
        let line = self.new_line();
        let name = name_of_task(&line);
        let file = if rng.u8(..6) == 0 { format!("bad-{name}") } else { name.clone() };
        // The prompt is kept in commit messages, so it must not hold the line as it is written.
        let number = line.trim_start_matches(LINE_PREFIX);
        let prompt = format!("printf '{LINE_PREFIX}%s\\n' {number} | tee {file}");
        vec!["task".to_owned(), "add".to_owned(), format!("--name={name}"), prompt]
    }

    /// Records the task that a successful command has added, if it has added one.
    pub fn note_stored_task(&self, args: &[String]) {
        if let Some(name) = args.iter().find_map(|arg| arg.strip_prefix("--name=")) {
            self.tasks.lock().unwrap().push(name.to_owned());
        }
    }

    fn listed_tasks(&self) -> Vec<Value> {
        let mut listing = self.require_success(&["task", "list", "--all", "--json"]).json();
        serde_json::from_value(listing["tasks"].take()).unwrap()
    }

    /// Checks that each stored task is listed once, and that no bad one has reached main. The line of a task that has
    /// passed its check must survive from now on.
    pub fn check_tasks(&self) {
        let listed = self.listed_tasks();
        for name in self.tasks.lock().unwrap().iter() {
            let count = listed.iter().filter(|task| task["name"] == **name).count();
            self.require(count == 1, || format!("LOST or doubled: {name} is listed {count} times"));
        }
        for task in
            listed.iter().filter(|task| task["state"] == "landed" || task["state"] == "ready")
        {
            let line = task["name"].as_str().unwrap().replace("task-", LINE_PREFIX);
            self.lines.lock().unwrap().insert(line);
        }
        self.require_no_output(
            "main has pointed to a commit that fails the check",
            "git log --walk-reflogs --format=%H main | git log --stdin --format= --name-only -- 'bad-*'",
        );
    }

    /// Checks that one more `work` brings each task to an end, and that a task which it lands is on main.
    pub fn check_backlog_ends(&self) {
        let before = self.listed_tasks();
        let work = self.run_pcc(&["work", "--land", CHECK_FLAG, "--retries=0"]);
        self.require(work.code < 2, || "`work` cannot go on".to_owned());
        for (task, earlier) in self.listed_tasks().iter().zip(before) {
            let name = task["name"].as_str().unwrap();
            let has_ended = match task["state"].as_str().unwrap() {
                "landed" => earlier["state"] == "landed" || self.world.repo.join(name).exists(),
                "failed" | "needs_you" | "cancelled" => task["reason"].is_string(),
                _ => false,
            };
            self.require(has_ended, || format!("a task has not ended rightly: {task:#}"));
        }
    }
}
