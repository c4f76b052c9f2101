//! Defines a tour: a sequence of commands that run with `--json`. It asserts the exit status of
//! each, and collects the fields and types of what they print.

use std::collections::BTreeSet;

use serde_json::Value;

use super::record;
use crate::support::{Finished, World};

/// A kind of object that many commands print, and that is recorded only once.
struct SharedObject {
    name: &'static str,
    /// The field by which it is recognised.
    has: &'static str,
    /// A field that it lacks, if another kind of object also has the first.
    lacks: Option<&'static str>,
}

const SHARED_OBJECTS: [SharedObject; 10] = [
    SharedObject { name: "(stored task)", has: "next_command", lacks: None },
    SharedObject { name: "(run)", has: "start_commit", lacks: Some("state") },
    SharedObject { name: "(check)", has: "passed", lacks: Some("environment") },
    SharedObject { name: "(error)", has: "message", lacks: None },
    SharedObject { name: "(forecast)", has: "resolvable", lacks: None },
    SharedObject { name: "(landing)", has: "archived", lacks: None },
    SharedObject { name: "(task)", has: "is_chosen", lacks: None },
    SharedObject { name: "(template)", has: "allow_hosts", lacks: None },
    SharedObject { name: "(rebased)", has: "dropped", lacks: None },
    SharedObject { name: "(removed)", has: "branch_deleted", lacks: None },
];

impl SharedObject {
    fn matches(&self, value: &Value) -> bool {
        value.get(self.has).is_some() && self.lacks.is_none_or(|field| value.get(field).is_none())
    }
}

/// The fields whose values are words that scripts compare with, so that the values are recorded
/// too.
const ENUM_FIELDS: [&str; 8] = ["form", "goal", "how", "kind", "mode", "outcome", "scope", "state"];
/// The objects whose keys are data, and are not recorded.
const MAPS: [&str; 4] = [".prices.models", ".prices.providers", ".prices.rates", ".env"];

/// The facts that the commands of one tour have shown so far.
#[derive(Default)]
pub struct Tour {
    facts: BTreeSet<String>,
}

/// Returns the name of the command or subcommand that these arguments run.
fn command_name(words: &[String]) -> String {
    match (&*words[0], words.get(1).filter(|word| !word.starts_with('-'))) {
        (outer @ ("sandbox" | "config" | "task" | "templates"), Some(inner)) => {
            format!("{outer} {inner}")
        }
        (name, _) => name.to_owned(),
    }
}

impl Tour {
    /// Runs `git pcc --json LINE` in the main checkout, and asserts its exit status. Returns the
    /// last JSON value that it printed.
    #[track_caller]
    pub fn call(&mut self, world: &World, status: i32, line: &str) -> Value {
        self.call_in(world, "", status, line)
    }

    /// Works like [`Self::call`], in the worktree of a session.
    #[track_caller]
    pub fn call_in(&mut self, world: &World, session: &str, status: i32, line: &str) -> Value {
        let words = shlex::split(line).unwrap();
        let dir = if session.is_empty() { world.repo.clone() } else { world.worktree(session) };
        let finished =
            Finished::of(world.command("git-pcc").current_dir(dir).arg("--json").args(&words));
        assert!(
            finished.code == status,
            "This is a break: scripts rely on status {status} from `git pcc {line}` here, and got {}:\n{}",
            finished.code,
            finished.all()
        );

        let values = serde_json::Deserializer::from_str(&finished.stdout).into_iter::<Value>();
        let values: Vec<_> = values.map(Result::unwrap).collect();
        // An error alone must not count as a command's report.
        let owner = if status == 2 { "(failure)".to_owned() } else { command_name(&words) };
        for value in &values {
            self.add_report(&owner, value);
        }
        values.last().unwrap_or_else(|| panic!("`git pcc {line}` printed no JSON")).clone()
    }

    /// Adds the facts of a report that the caller has obtained by itself.
    pub fn add_report(&mut self, command: &str, value: &Value) {
        self.add_facts(command, "", value);
    }

    /// Adds the type of `value` and of everything in it. `owner` is the command or the shared
    /// object that `path` starts at.
    fn add_facts(&mut self, owner: &str, path: &str, value: &Value) {
        let shared = SHARED_OBJECTS
            .iter()
            .find(|object| object.name != owner && object.matches(value))
            .map(|object| object.name);
        let is_an_enum = ENUM_FIELDS.iter().any(|name| path.ends_with(&format!(".{name}")));
        let kind = match value {
            Value::Null => String::new(),
            Value::Bool(_) => "boolean".to_owned(),
            Value::Number(_) => "number".to_owned(),
            Value::String(word) if is_an_enum => format!("text {word:?}"),
            Value::String(_) => "text".to_owned(),
            Value::Array(_) => "list".to_owned(),
            Value::Object(_) => shared.unwrap_or("object").to_owned(),
        };
        if !path.is_empty() || shared.is_some() {
            self.facts.insert(
                format!("{owner}: .{} {kind}", path.trim_start_matches('.')).trim_end().to_owned(),
            );
        }

        if let Some(shared) = shared {
            return self.add_facts(shared, "", value);
        }
        for item in value.as_array().into_iter().flatten() {
            self.add_facts(owner, &format!("{path}[]"), item);
        }
        let is_a_map = MAPS.iter().any(|end| path.ends_with(end));
        for (key, field) in value.as_object().into_iter().flatten() {
            self.add_facts(owner, &format!("{path}.{}", if is_a_map { "*" } else { key }), field);
        }
    }

    /// Compares the facts with `recorded/json-NAME.txt`. That a field was null is left out if it
    /// was also seen with a type.
    #[track_caller]
    pub fn check(self, name: &str) {
        let has_a_type =
            |field: &String| self.facts.iter().any(|other| other.starts_with(&format!("{field} ")));
        let facts = self.facts.iter().filter(|fact| !has_a_type(fact)).cloned().collect();
        record::check(&format!("json-{name}"), &facts);
    }
}
