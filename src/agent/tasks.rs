//! Reads a list of tasks: one a line, or a Markdown list.

use crate::error::{Error, Result};
use crate::model::terminal::excerpt;
use crate::model::units;

const MAX_LINES: usize = 50_000;

#[derive(Debug, Default, PartialEq)]
pub struct Listed {
    pub prompt: String,
    pub name: Option<String>,
    pub after: Option<String>,
}

/// The text of a list item, if the line begins one.
fn item(line: &str) -> Option<&str> {
    let after_number = line.trim_start_matches(|it: char| it.is_ascii_digit());
    let rest = match after_number.len() < line.len() {
        true => after_number.strip_prefix(['.', ')'])?,
        false => line.strip_prefix(['-', '*', '+'])?,
    };
    let is_a_rule = line.chars().all(|it| "-* \t".contains(it));
    (rest.starts_with(char::is_whitespace) && !is_a_rule).then(|| rest.trim_start())
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn without_comments(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    // Knowing the last end spares a search to the end of the text from each start.
    let unclosed = text.rfind("-->").map_or(text.len(), |at| text.len() - at);
    while let Some((before, after)) = rest.split_once("<!--").filter(|it| it.1.len() >= unclosed) {
        // In the middle of a line, it may be what the task is about.
        let is_a_block = before.rsplit('\n').next().is_some_and(|it| it.is_empty())
            && (kept.is_empty() || before.contains('\n'));
        match is_a_block.then(|| after.split_once("-->")).flatten() {
            Some((_, after)) => (kept, rest) = (kept + before, after),
            None => (kept, rest) = (kept + before + "<!--", after),
        }
    }
    kept + rest
}

/// Each outermost item, with the lines that belong to it; and the lines of text that belong to none.
fn items(text: &str) -> (Vec<String>, Vec<&str>) {
    let mut prose = Vec::new();
    let (mut all, mut outer, mut is_fenced) = (Vec::<String>::new(), usize::MAX, false);
    // Whether the last item may go on, and whether it may without an indent.
    let (mut is_open, mut is_adjacent) = (false, false);
    for line in text.lines() {
        let (bare, is_inside) = (line.trim(), is_open && indent(line) > outer);
        let is_a_fence = bare.starts_with("```") || bare.starts_with("~~~");
        match item(bare).filter(|_| !is_fenced && !is_inside) {
            Some(first) => {
                all.push(first.to_owned());
                (outer, is_open) = (indent(line), true);
            }
            None => {
                let is_prose = is_adjacent && bare.starts_with(|it: char| !"#-*<".contains(it));
                is_open &= is_inside || is_fenced || is_prose || bare.is_empty();
                if let Some(last) = all.last_mut().filter(|_| is_open) {
                    *last += &format!("\n{}", line.trim_end());
                } else if bare.starts_with(char::is_alphanumeric) {
                    prose.push(bare);
                }
            }
        }
        (is_fenced, is_adjacent) = (is_fenced != is_a_fence, !bare.is_empty());
    }
    (all, prose)
}

/// Takes `(name: NAME)` and `(after: NAME)` off the end of its first line.
pub fn task(text: &str) -> Listed {
    let (mut first, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
    let mut task = Listed::default();
    while let Some((before, mark)) =
        first.trim_end().strip_suffix(')').and_then(|it| it.rsplit_once('('))
    {
        let Some((key, value)) =
            mark.split_once(':').filter(|(_, value)| value.split_whitespace().count() == 1)
        else {
            break;
        };
        let field = match key.trim().to_lowercase().as_str() {
            "name" => &mut task.name,
            "after" => &mut task.after,
            _ => break,
        };
        if field.is_some() {
            break;
        }
        (*field, first) = (Some(value.trim().to_owned()), before);
    }
    Listed { prompt: format!("{}{rest}", first.trim_end()).trim().to_owned(), ..task }
}

pub fn check_length(text: &str) -> Result<()> {
    text.lines().nth(MAX_LINES).map_or(Ok(()), |_| {
        Err(Error::usage(format!("the task file has more than {MAX_LINES} lines"))
            .hint("commit the long texts, and name their files in short tasks"))
    })
}

/// Where there is a list, only its items count, and not those that are ticked. Otherwise `#` begins a comment.
pub fn parse(text: &str) -> Vec<Listed> {
    let text = without_comments(text);
    let mut all = items(&text).0;
    if all.is_empty() {
        all.extend(
            text.lines().map(str::trim).filter(|line| !line.starts_with('#')).map(str::to_owned),
        );
    }
    let open = all.iter().filter(|it| !it.starts_with("[x]") && !it.starts_with("[X]"));
    open.map(|it| task(it.strip_prefix("[ ]").unwrap_or(it)))
        .filter(|it| !it.prompt.is_empty())
        .collect()
}

/// What [`parse`] may read otherwise than its writer meant.
pub fn doubts(text: &str) -> Vec<String> {
    let plain = without_comments(text);
    let (all, prose) = items(&plain);
    let left_out = prose.first().filter(|_| !all.is_empty()).map(|first| {
        format!(
            "only the list's items are tasks; {} left out, from {:?}",
            units::count(prose.len(), "line") + if prose.len() == 1 { " is" } else { " are" },
            excerpt(first, 60)
        )
    });
    left_out.into_iter().chain(parse(text).iter().filter_map(Listed::doubt)).collect()
}

impl Listed {
    pub fn doubt(&self) -> Option<String> {
        let first = self.prompt.lines().next()?;
        ["(name:", "(after:"].iter().any(|mark| first.to_lowercase().contains(mark)).then(|| {
            format!("{:?} is all read as text; a mark such as (after: NAME) goes last, alone in its brackets, and once", excerpt(first, 80))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompts(text: &str) -> Vec<String> {
        parse(text).into_iter().map(|it| it.prompt).collect()
    }

    #[test]
    fn plain_lines_are_tasks_but_for_comments() {
        assert_eq!(
            prompts("# Today\n\n add auth \n-v is broken\n3.5 is too slow"),
            ["add auth", "-v is broken", "3.5 is too slow"]
        );
    }

    #[test]
    fn an_item_keeps_its_details_and_a_ticked_one_is_left_out() {
        let list = "# Plan\nIntro\n\n- [ ] one\n  - detail\n\n  ```\n- no item\n  ```\n- [x] done\n* two\nwrapped\n\nProse\n* * *\n## Later\n12) three";
        assert_eq!(
            prompts(list),
            ["one\n  - detail\n\n  ```\n- no item\n  ```", "two\nwrapped", "three"]
        );
    }

    #[test]
    fn a_comment_holds_no_task() {
        assert_eq!(
            prompts("<!--\n- old\n-->\n- drop <!-- x --> from a.html\n<!-- y -->"),
            ["drop <!-- x --> from a.html"]
        );
    }

    #[test]
    fn lines_beside_a_list_and_marks_that_do_not_count_are_pointed_out() {
        assert!(
            doubts("add auth\nadd tests\n- use pytest")[0]
                .contains("2 lines are left out, from \"add auth\"")
        );
        for text in ["a (name: z, after: b)", "a (after: b).", "a (after: b) (after: c)"] {
            assert_eq!(doubts(text).len(), 1, "{text}");
        }
        assert_eq!([doubts("# Plan\n- a (name: z) (after: b)"), doubts("a\nb")].concat(), [""; 0]);
    }

    #[test]
    fn marks_name_a_task_and_what_it_builds_on() {
        let named = |name: &str| Some(name.to_owned());
        assert_eq!(
            task("test f(x) (name: t) (After: auth)\nmore"),
            Listed { prompt: "test f(x)\nmore".to_owned(), name: named("t"), after: named("auth") }
        );
        assert_eq!(task("log in (after: a long wait)").after, None);
    }
}
