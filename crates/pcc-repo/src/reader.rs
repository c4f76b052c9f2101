//! Adapts what git-pcc tells an agent to where that agent runs. A sandbox has no git-pcc, so advice to run one of its
//! commands is replaced by what does the same there, or else left out.
//!
//! This is done when a text is delivered, since a notification may be written long before anyone knows who reads it.

use serde_json::Value;

/// How each mention of a command begins.
const COMMAND: &str = "`git pcc";
const REBASE: &str = "`git pcc rebase`";

/// The phrases that name a command, each with what a sandboxed agent is told in its place.
const REPLACEMENTS: [(&str, &str); 4] = [
    ("see `git pcc status`", "see the get_parallel_status tool"),
    ("from `git pcc status`", "from the get_parallel_status tool"),
    (" (outside a sandbox, `git pcc send`)", ""),
    (", or `git pcc forecast` outside a sandbox,", ""),
];

/// The fields of a report that hold someone's own words, which are never changed.
const QUOTED_FIELDS: [&str; 6] = ["command", "output", "reason", "subject", "task", "text"];

/// The agent that a text is for.
#[derive(Clone)]
pub enum Reader {
    OnHost,
    InSandbox {
        /// The branch that the agent can rebase onto, unless it has none or git-pcc has caught up for it.
        rebase_onto: Option<String>,
    },
}

impl Reader {
    /// Returns git-pcc's own words as this reader is to get them.
    pub fn adapt(&self, text: &str) -> String {
        let Self::InSandbox { rebase_onto } = self else { return text.to_owned() };
        let mut text = text.to_owned();
        for (phrase, replacement) in REPLACEMENTS {
            text = text.replace(phrase, replacement);
        }
        if let Some(target) = rebase_onto {
            text = text.replace(REBASE, &format!("`git rebase {target}`"));
        }
        if !text.contains(COMMAND) {
            return text;
        }
        let kept: String = clauses(&text).filter(|clause| !clause.contains(COMMAND)).collect();
        kept.trim_end_matches([' ', ';']).to_owned()
    }

    /// Adapts each text in a report or an error.
    pub fn adapt_report(&self, report: &mut Value) {
        match report {
            Value::String(text) if text.contains(COMMAND) => {
                *text = self.adapt(text);
                if text.is_empty() {
                    text.push_str("only the user can see to that, so tell them");
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.adapt_report(item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    if !QUOTED_FIELDS.contains(&name.as_str()) {
                        self.adapt_report(field);
                    }
                }
            }
            _ => {}
        }
    }
}

/// Splits a text after each full stop and semicolon that a space follows, except inside backticks.
fn clauses(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_code = false;
    let mut previous = ' ';
    text.split_inclusive(move |letter| {
        is_in_code ^= letter == '`';
        let ends_a_clause = !is_in_code && letter == ' ' && matches!(previous, '.' | ';');
        previous = letter;
        ends_a_clause
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MERGED: &str = "pcc/a was merged into main. Catch up with `git pcc rebase`.";

    fn in_sandbox(rebase_onto: Option<&str>) -> Reader {
        Reader::InSandbox { rebase_onto: rebase_onto.map(str::to_owned) }
    }

    #[test]
    fn a_command_is_replaced_by_what_does_the_same_in_a_sandbox() {
        assert_eq!(Reader::OnHost.adapt(MERGED), MERGED);
        assert_eq!(
            in_sandbox(Some("main")).adapt(MERGED),
            "pcc/a was merged into main. Catch up with `git rebase main`."
        );
    }

    #[test]
    fn advice_that_has_no_counterpart_is_left_out() {
        let reader = in_sandbox(None);
        assert_eq!(reader.adapt(MERGED), "pcc/a was merged into main.");
        assert_eq!(reader.adapt("it is busy; end it with `git pcc stop a; b`"), "it is busy");
        assert_eq!(reader.adapt("One. Run `git pcc new`. Three."), "One. Three.");
    }

    #[test]
    fn a_report_keeps_the_words_of_other_people() {
        let mut report = json!({
            "claims": [{ "reason": "speeds up `git pcc land`" }],
            "warnings": ["run `git pcc cleanup` first"],
        });
        in_sandbox(None).adapt_report(&mut report);
        assert_eq!(report["claims"][0]["reason"], "speeds up `git pcc land`");
        assert_eq!(report["warnings"][0], "only the user can see to that, so tell them");
    }
}
