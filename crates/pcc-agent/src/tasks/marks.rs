//! Reads the marks `(name: NAME)`, `(after: NAME, …)` and `(touches: PATH, …)` at the end of a task.

pub const HINT: &str = "write each mark once, at the end and in brackets of its own, as in \
                        (name: form) (after: users, db) (touches: src/form.rs); put it in backticks if it is only text";

/// A task's name, the tasks that it waits for, and the paths that it is expected to change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    pub name: Option<String>,
    pub after: Vec<String>,
    pub touches: Vec<String>,
}

impl Marks {
    /// Takes the marks off the end of a line, and returns the rest of it.
    pub fn take_from<'a>(&mut self, line: &'a str) -> &'a str {
        let mut rest = line.trim_end();
        while let Some((before, mark)) = split_last_brackets(rest) {
            let Some((key, value)) = mark.split_once(':') else { break };
            if is_a_call(before, key) || !self.set(key, value) {
                break;
            }
            rest = before.trim_end();
        }
        rest
    }

    /// Returns false if this is no mark, or one that has been given already.
    fn set(&mut self, key: &str, value: &str) -> bool {
        let items = split_list(value);
        let is_a_word = |item: &String| !item.is_empty() && !item.contains(char::is_whitespace);
        let is_a_path = |item: &String| !item.is_empty() && !item.contains(": ");
        match key.trim().to_lowercase().as_str() {
            "name" if self.name.is_none() && items.len() == 1 && is_a_word(&items[0]) => {
                self.name = Some(items[0].clone());
            }
            "after" if self.after.is_empty() && items.iter().all(is_a_word) => self.after = items,
            "touches" if self.touches.is_empty() && items.iter().all(is_a_path) => {
                self.touches = items;
            }
            _ => return false,
        }
        true
    }
}

/// Splits a line that ends with brackets into what is before them and what is in them. They may hold other brackets,
/// as a path such as `app/(shop)/page.tsx` does.
fn split_last_brackets(line: &str) -> Option<(&str, &str)> {
    let open = line.strip_suffix(')')?;
    let mut depth = 0;
    for (index, bracket) in open.rmatch_indices(['(', ')']) {
        match bracket {
            ")" => depth += 1,
            _ if depth == 0 => return Some((&open[..index], &open[index + 1..])),
            _ => depth -= 1,
        }
    }
    None
}

/// Splits at the commas, except those in a glob's braces. An item may be in backticks.
fn split_list(list: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let is_separator = |letter| {
        match letter {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        letter == ',' && depth == 0
    };
    list.split(is_separator).map(|item| item.trim().trim_matches('`').to_owned()).collect()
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
            matches!(key, Some("name" | "after" | "touches"))
                && !is_a_call(&part[..offset], &inside)
        })
    })
}
