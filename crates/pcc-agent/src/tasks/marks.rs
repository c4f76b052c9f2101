//! Reads the marks `(name: NAME)` and `(after: NAME)` at the end of a task.

pub const HINT: &str = "write each mark once, at the end and in brackets of its own, as in \
                        (name: form) (after: users); put it in backticks if it is only text";

/// The name that a task gives its session, and the task that it waits for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    pub name: Option<String>,
    pub after: Option<String>,
}

impl Marks {
    /// Takes the marks off the end of a line, and returns the rest of it.
    pub fn take_from<'a>(&mut self, line: &'a str) -> &'a str {
        let mut rest = line.trim_end();
        while let Some((before, mark)) =
            rest.strip_suffix(')').and_then(|open| open.rsplit_once('('))
        {
            let Some((key, value)) = mark.split_once(':') else { break };
            let field = match key.trim().to_lowercase().as_str() {
                "name" => &mut self.name,
                "after" => &mut self.after,
                _ => break,
            };
            if field.is_some() || value.split_whitespace().count() != 1 || is_a_call(before, key) {
                break;
            }
            *field = Some(value.trim().to_owned());
            rest = before.trim_end();
        }
        rest
    }
}

/// Whether brackets are code, as in `greet(name: str)`, rather than a mark.
fn is_a_call(before: &str, inside: &str) -> bool {
    before.ends_with(|letter: char| letter.is_alphanumeric() || letter == '_')
        && !inside.trim_start().to_lowercase().starts_with("after")
}

/// Yields the parts of a line that are not between backticks.
pub fn outside_code(line: &str) -> impl Iterator<Item = &str> {
    line.split('`').step_by(2)
}

/// Whether a line still has something like a mark, once its marks have been taken off. As text, that would be ignored
/// in silence.
pub fn has_unreadable_mark(line: &str) -> bool {
    outside_code(line).any(|part| {
        part.match_indices('(').any(|(offset, _)| {
            let inside = part[offset + 1..].chars().take(12).collect::<String>().to_lowercase();
            let key = inside.split_once(':').map(|(key, _)| key.trim());
            matches!(key, Some("name" | "after")) && !is_a_call(&part[..offset], &inside)
        })
    })
}
