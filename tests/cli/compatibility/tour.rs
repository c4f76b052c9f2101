//! Runs commands with `--json`, holds each to its exit status, and gathers the fields and types of what they print.

use std::collections::BTreeSet;

use serde_json::Value;

use super::record;
use crate::support::{Finished, World};

/// Objects that many commands print are recorded once. Each has a field that it is known by, and one that it lacks.
const SHARED: [(&str, &str, &str); 9] = [
    ("(run)", "start_commit", "state"),
    ("(check)", "passed", ""),
    ("(error)", "message", ""),
    ("(forecast)", "resolvable", ""),
    ("(landing)", "archived", ""),
    ("(task)", "is_chosen", ""),
    ("(template)", "allow_hosts", ""),
    ("(rebased)", "dropped", ""),
    ("(removed)", "branch_deleted", ""),
];
/// Fields whose values are words that scripts compare with.
const CHOICES: [&str; 7] = ["form", "how", "kind", "mode", "outcome", "scope", "state"];
/// Objects whose keys are data.
const MAPS: [&str; 4] = [".prices.models", ".prices.providers", ".prices.rates", ".env"];

#[derive(Default)]
pub struct Tour(BTreeSet<String>);

fn command_of(words: &[String]) -> String {
    match (&*words[0], words.get(1).filter(|it| !it.starts_with('-'))) {
        (outer @ ("sandbox" | "config" | "templates"), Some(inner)) => format!("{outer} {inner}"),
        (name, _) => name.to_owned(),
    }
}

impl Tour {
    /// `line` follows `git pcc`. Returns the last value that it printed.
    #[track_caller]
    pub fn call(&mut self, world: &World, status: i32, line: &str) -> Value {
        self.call_in(world, "", status, line)
    }

    #[track_caller]
    pub fn call_in(&mut self, world: &World, session: &str, status: i32, line: &str) -> Value {
        let words = shlex::split(line).unwrap();
        let dir = if session.is_empty() { world.repo.clone() } else { world.worktree(session) };
        let done =
            Finished::of(world.command("git-pcc").current_dir(dir).arg("--json").args(&words));
        assert!(
            done.code == status,
            "This is a break: scripts rely on status {status} from `git pcc {line}` here, and got {}:\n{}",
            done.code,
            done.all()
        );
        let values = serde_json::Deserializer::from_str(&done.stdout).into_iter::<Value>();
        let values: Vec<_> = values.map(Result::unwrap).collect();
        // An error alone must not count as a command's report.
        let owner = if status == 2 { "(failure)".to_owned() } else { command_of(&words) };
        values.iter().for_each(|value| self.note(&owner, value));
        values.last().unwrap_or_else(|| panic!("`git pcc {line}` printed no JSON")).clone()
    }

    pub fn note(&mut self, command: &str, value: &Value) {
        self.walk(command, "", value);
    }

    fn walk(&mut self, owner: &str, path: &str, value: &Value) {
        let is_it = |(name, has, lacks): &&(&str, &str, &str)| {
            *name != owner && value.get(has).is_some() && value.get(lacks).is_none()
        };
        let shared = SHARED.iter().find(is_it).map(|(name, ..)| *name);
        let is_a_choice = CHOICES.iter().any(|name| path.ends_with(&format!(".{name}")));
        let kind = match value {
            Value::Null => String::new(),
            Value::Bool(_) => "boolean".to_owned(),
            Value::Number(_) => "number".to_owned(),
            Value::String(word) if is_a_choice => format!("text {word:?}"),
            Value::String(_) => "text".to_owned(),
            Value::Array(_) => "list".to_owned(),
            Value::Object(_) => shared.unwrap_or("object").to_owned(),
        };
        if !path.is_empty() || shared.is_some() {
            self.0.insert(
                format!("{owner}: .{} {kind}", path.trim_start_matches('.')).trim_end().to_owned(),
            );
        }
        if let Some(shared) = shared {
            return self.walk(shared, "", value);
        }
        for item in value.as_array().into_iter().flatten() {
            self.walk(owner, &format!("{path}[]"), item);
        }
        let is_a_map = MAPS.iter().any(|end| path.ends_with(end));
        for (key, field) in value.as_object().into_iter().flatten() {
            self.walk(owner, &format!("{path}.{}", if is_a_map { "*" } else { key }), field);
        }
    }

    #[track_caller]
    pub fn check(self, name: &str) {
        let has_a_type =
            |field: &String| self.0.iter().any(|it| it.starts_with(&format!("{field} ")));
        let facts = self.0.iter().filter(|it| !has_a_type(it)).cloned().collect();
        record::check(&format!("json-{name}"), &facts);
    }
}
