//! Finds the question that an agent has for the user: in a tool call, or in the words on which it has ended.

use pcc_core::terminal::excerpt;
use serde_json::Value;

/// How many characters of a question are kept, with its choices.
pub(crate) const MAX_QUESTION_CHARS: usize = 2000;

/// Returns the question that a call of Claude Code's own tool asks, or of git-pcc's. Any other tool asks none.
pub fn in_tool_call(name: &str, input: &Value) -> Option<String> {
    let questions = match name {
        "AskUserQuestion" => input["questions"].as_array()?.as_slice(),
        "mcp__pcc__ask_user" => std::slice::from_ref(input),
        _ => return None,
    };
    let texts: Vec<_> = questions.iter().filter_map(with_its_choices).collect();
    let text = on_one_line(&texts.join(" "));
    if text.is_empty() { None } else { Some(excerpt(&text, MAX_QUESTION_CHARS)) }
}

fn with_its_choices(question: &Value) -> Option<String> {
    let text = question["question"].as_str()?;
    let options = question["options"].as_array().into_iter().flatten();
    let choices: Vec<_> = options.filter_map(|option| option["label"].as_str()).collect();
    if choices.is_empty() {
        Some(text.to_owned())
    } else {
        Some(format!("{text} ({})", choices.join(" / ")))
    }
}

fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Words after a question which show that it still waits for an answer.
const WAITING_PHRASES: [&str; 10] = [
    "let me know",
    "tell me",
    "please ",
    "i need",
    "wait",
    "once you",
    "until you",
    "changed nothing",
    "no changes",
    "your call",
];

/// The beginnings of sentences that ask for a decision without a question mark.
const REQUESTS: [&str; 11] = [
    "tell me whether",
    "tell me which",
    "tell me what",
    "tell me how",
    "let me know which",
    "let me know how to proceed",
    "i need to know",
    "i need you to",
    "i need a decision",
    "please clarify",
    "please choose",
];

/// An agent says that it has given up with one of these, followed by one of [`ENDINGS`].
const INABILITIES: [&str; 9] = [
    "i could not",
    "i couldn't",
    "i cannot",
    "i can't",
    "i did not",
    "i didn't",
    "i was unable to",
    "i was not able to",
    "i wasn't able to",
];
const ENDINGS: [&str; 4] = ["finish", "complete", "proceed", "continue"];
/// What may follow those, for them to be about the whole task.
const OBJECTS: [&str; 7] = [".", ":", ",", " because", " without", " the task", " this task"];
/// The beginnings of other sentences with which it says so.
const ADMISSIONS: [&str; 6] = [
    "i am blocked",
    "i'm blocked",
    "the rest is blocked",
    "the task is blocked",
    "the task is not done",
    "the task is not finished",
];
/// These say so only as its very first words. Further down, they introduce what was beyond the task.
const OPENING_ADMISSIONS: [&str; 2] = ["not done", "not finished"];

/// Returns the part of an agent's closing words that waits for the user, if any does. That is a question or a request
/// for a decision at their end, or a statement that the agent has given up.
pub fn find(closing_words: &str) -> Option<String> {
    let outside_blocks: Vec<&str> = closing_words.split("```").step_by(2).collect();
    let text = outside_blocks.join("\n\n");
    let paragraphs: Vec<_> =
        text.split("\n\n").map(str::trim).filter(|part| !part.is_empty()).collect();
    last_question(&paragraphs).or_else(|| {
        let last = paragraphs.last().filter(|last| asks_for_a_decision(last));
        let first = paragraphs.first().filter(|first| begins_with_any(first, &OPENING_ADMISSIONS));
        let waiting = last.or(first).or(paragraphs.iter().find(|paragraph| gives_up(paragraph)))?;
        Some(excerpt(&on_one_line(waiting), MAX_QUESTION_CHARS))
    })
}

fn without_code(paragraph: &str) -> String {
    paragraph.split('`').step_by(2).collect::<Vec<_>>().join("code")
}

fn asks_for_a_decision(paragraph: &str) -> bool {
    let prose = on_one_line(&without_code(paragraph)).to_lowercase();
    prose.split(['.', ':', '!']).map(str::trim).any(|sentence| {
        let after_please = sentence.trim_start_matches("please ");
        REQUESTS.iter().any(|start| sentence.starts_with(start) || after_please.starts_with(start))
    })
}

/// Whether an agent says in this text that it cannot do its task.
pub fn gives_up(text: &str) -> bool {
    let prose = on_one_line(&without_code(text)).to_lowercase().replace('’', "'");
    let is_about_the_task = |rest: &str| {
        if prose.starts_with("done.") {
            // Any other object is then less than the task, such as a slow test.
            OBJECTS.iter().any(|object| rest.starts_with(object))
        } else {
            // "I did not completely …" says something else.
            !rest.starts_with(char::is_alphabetic)
        }
    };
    let is_unable = |inability: &&str| {
        ENDINGS.iter().any(|ending| {
            prose.split(&format!("{inability} {ending}")).skip(1).any(is_about_the_task)
        })
    };
    let is_admission = |sentence| begins_with_any(sentence, &ADMISSIONS);
    INABILITIES.iter().any(is_unable) || prose.split(['.', '!']).any(is_admission)
}

fn begins_with_any(text: &str, beginnings: &[&str]) -> bool {
    let text = text.trim_start_matches([' ', '*']).to_lowercase();
    beginnings.iter().any(|beginning| text.starts_with(beginning))
}

/// Returns the last paragraph if that asks the user something, with any list of choices that follows it. A question
/// that the agent goes on to answer does not count, nor does a `?` in code.
fn last_question(paragraphs: &[&str]) -> Option<String> {
    let mut later_text = String::new();
    let mut choices = String::new();
    for paragraph in paragraphs.iter().rev() {
        let prose = without_code(paragraph);
        if let Some(rest) = text_after_last_question(&prose) {
            let rest: Vec<&str> = rest.lines().filter(|line| !is_list_item(line)).collect();
            let rest = (rest.join(" ") + &later_text).to_lowercase();
            let is_open = !rest.contains(char::is_alphanumeric)
                || WAITING_PHRASES.iter().any(|phrase| rest.contains(phrase));
            let is_a_courtesy = prose.to_lowercase().contains("anything else");
            if !is_open || is_a_courtesy {
                return None;
            }
            let question = on_one_line(&format!("{paragraph} {choices}"));
            let start =
                question.ceil_char_boundary(question.len().saturating_sub(MAX_QUESTION_CHARS));
            return Some(excerpt(&question[start..], MAX_QUESTION_CHARS));
        }
        if paragraph.lines().all(is_list_item) {
            choices = format!("{paragraph} {choices}");
        } else {
            // Only one paragraph, such as "Let me know.", may stand between the question and the end.
            if !later_text.is_empty() {
                return None;
            }
            later_text = format!(" {prose}");
        }
    }
    None
}

/// Returns what follows the last question mark that ends a sentence.
fn text_after_last_question(prose: &str) -> Option<&str> {
    prose.rmatch_indices(['?', '？']).find_map(|(index, mark)| {
        let rest = &prose[index + mark.len()..];
        let follows_a_word = prose[..index]
            .ends_with(|letter: char| letter.is_alphanumeric() || ")*_\"'".contains(letter));
        let ends_a_sentence = mark == "？"
            || !rest
                .trim_start_matches(['*', '_', ')'])
                .starts_with(|letter: char| !letter.is_whitespace());
        (follows_a_word && ends_a_sentence).then_some(rest)
    })
}

fn is_list_item(line: &str) -> bool {
    let line = line.trim_start();
    let after_label = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let is_numbered = after_label.len() < line.len() && after_label.starts_with(['.', ')']);
    is_numbered || line.starts_with("- ") || line.starts_with("* ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_that_waits_for_an_answer_is_found() {
        for text in [
            "Which table should I use?",
            "I added the form.\n\n**Should it also send a mail?**\n",
            "I need a decision first: deleted_at or is_deleted? I have changed nothing.",
            "Which do you prefer?\n\n1. A flag\n2. A date",
            "Which do you prefer?\n- A flag\n- A date\n\nLet me know, and I will go on.",
            "Should I call `drop()`?",
            "どちらにしますか？",
            "I stopped halfway. Tell me whether to use euros or dollars, and I will finish.",
            "The form is there.\n\nPlease let me know which table to use.",
            "I could not finish: the schema is missing.\n\nThe form is there.",
            "I wasn’t able to complete the task, since the API has no such call.",
            "I was unable to complete the migration, so I only added a stub.",
            "Done. I could not finish: the schema is missing.",
            "**Not done:** the API is unreachable. I left a TODO.",
            "I did half of it. The rest is blocked on which database you want.",
        ] {
            assert!(find(text).is_some(), "{text}");
        }
        assert_eq!(find("Done so far.\n\nRed or\nblue?").unwrap(), "Red or blue?");
        assert_eq!(find("Which?\n\n1. Red\n\n2. Blue").unwrap(), "Which? 1. Red 2. Blue");
    }

    #[test]
    fn other_question_marks_are_no_question() {
        for text in [
            "Done.",
            "Why did it fail? The index was missing, so I added it.",
            "What was wrong?\n\nThe index was missing.\n\nI added it, so please pull.",
            "It now calls `parse()?`",
            "The form is at /login?next=home",
            "I replaced it with:\n\n```rust\nlet value = parse()?\n```",
            "The dialog now says \"Are you sure?\"",
            "?? notes.txt",
            "Done. I could not test on Windows. Let me know if you want more.",
            "Done. I could not finish the slow tests here.",
            "The form is added.\n\nNot done: its translations, which are another task.",
            "I did not completely rewrite it.",
            "The logs did not tell me which call failed, so I added a field.",
            "It now prints `I cannot continue.` on an error.",
            "The form is added. Is there anything else that you need?",
        ] {
            assert_eq!(find(text), None, "{text}");
        }
    }
}
