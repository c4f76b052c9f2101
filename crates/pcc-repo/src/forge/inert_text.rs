//! Rewrites text that was not written for a forge, so that it notifies nobody, closes no issue and gives no command
//! there.
//!
//! Both forges look for closing keywords in the raw text of commit messages, backticks or not, and a pull request's
//! title and body can become one. So "fixes #7" becomes "fixes ticket #7", which is a keyword on neither. GitLab would
//! still act on "fixes issue #7".

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::{Captures, Regex};

/// The words that close an issue on either forge.
const CLOSING_WORD: &str =
    "(?i:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?)";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Matches a keyword that closes an issue, and the reference to the issue after it.
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    let keyword = format!(r"(?:\b|_){CLOSING_WORD}[*_]*:?[*_]*");
    let link = r"https?://\S+/(?:issues|pull|work_items|issues/incident)/";
    let issue = format!(r"\s*[*_\[<]*(?:(?:[\w.-]+/[\w.-]+)?#|g[hl]-|{link})\d");
    let issue_on_gitlab = r"\s+(?:[\w./-]+#|\[(?:issue|work_item):(?:[\w./-]+/)?)\d";
    pattern(&format!(r"(?i)({keyword})(?:\s+issues?)?({issue}|{issue_on_gitlab})"))
});

/// Matches a keyword before the key of an issue in Jira, which GitLab closes too.
static CLOSING_IN_JIRA: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"\b({CLOSING_WORD}:?(?: +issues?)?) +([A-Z][A-Z0-9_]+-\d)"))
});

/// Matches a mention of a user or a team, but not the middle of an email address.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(^|[^A-Za-z0-9`])@(\.?[A-Za-z0-9_][\w-]*(?:/[\w-]+)?)"));

/// Matches a mention as [`MENTION`] does, and also one in backticks.
static ANY_MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^A-Za-z0-9])@([\w.])"));

/// Matches the start of a line that GitLab may take for a quick action, such as `/merge`. GitLab drops carriage returns
/// before it looks.
static QUICK_ACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^([ \t\r]*)(/[\w\r]+(?:[ \t]|$))"));

fn without_closing_keywords(text: &str) -> String {
    let broken_up = |found: &Captures| format!("{} ticket {}", &found[1], found[2].trim_start());
    CLOSING.replace_all(text, broken_up).into_owned()
}

/// Puts a no-break space before a Jira key. A word there would spoil a text such as "Fix UTF-8".
fn without_jira_keywords(text: &str) -> String {
    CLOSING_IN_JIRA.replace_all(text, "$1\u{a0}$2").into_owned()
}

/// Makes the result of [`subject`] safe as a title on GitLab, where backticks do not make code.
pub fn gitlab_title(title: &str) -> String {
    ANY_MENTION.replace_all(&without_jira_keywords(title), "$1@\u{200b}$2").into_owned()
}

/// Makes the results of [`markdown`] and [`code_block`] safe in a description on GitLab. A quick action gets a zero-width
/// space before it even in a code block, since some versions of GitLab end a block at any line of three backticks.
pub fn gitlab_description(text: &str) -> String {
    QUICK_ACTION.replace_all(&without_jira_keywords(text), "$1\u{200b}$2").into_owned()
}

/// Applies `change` to each stretch of Markdown that is not code.
fn map_outside_code(text: &str, change: impl Fn(&str) -> String) -> String {
    let mut changed = String::new();
    let mut copied_up_to = 0;
    for (event, range) in Parser::new(text).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) {
            changed += &change(&text[copied_up_to..range.start]);
            changed += &text[range.clone()];
            copied_up_to = range.end;
        }
    }
    changed + &change(&text[copied_up_to..])
}

/// Makes one line safe that people also read in plain git: a commit's subject, or a pull request's title.
pub fn subject(line: &str) -> String {
    map_outside_code(&without_closing_keywords(line), |text| {
        if !MENTION.is_match(text) {
            return text.to_owned();
        }
        // A backtick without a partner would pair with one of those that are added.
        MENTION.replace_all(&text.replace('`', "'"), "$1`@$2`").into_owned()
    })
}

/// Makes a part of a pull request's body safe. HTML in it is shown as text, so that it can hide nothing.
pub fn markdown(text: &str) -> String {
    let mut text = without_closing_keywords(text);
    // HTML can hide a fence. Once that HTML is escaped, other parts of the text are code than before.
    loop {
        let escaped = map_outside_code(&text, |text| text.replace('<', "&lt;"));
        if escaped == text {
            break;
        }
        text = escaped;
    }
    // A zero-width space after the @ does not show, and is no part of any name.
    map_outside_code(&text, |text| text.replace('@', "@&#8203;"))
}

/// Wraps the text in a code block, with a fence that nothing in the text can close.
pub fn code_block(text: &str) -> String {
    let longest_backtick_run =
        text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    // A text full of backticks would otherwise be three times its size.
    let (text, longest_backtick_run) = match longest_backtick_run {
        0..100 => (text.to_owned(), longest_backtick_run),
        _ => (text.replace('`', "'"), 0),
    };
    let fence = "`".repeat(longest_backtick_run.max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", without_closing_keywords(text.trim_end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_closing_keyword_is_broken_up() {
        for (typed, wanted) in [
            ("Do not fix #41", "Do not fix ticket #41"),
            ("CLOSES: #1, resolved me/shop#2", "CLOSES: ticket #1, resolved ticket me/shop#2"),
            ("Fixes GH-3, `fixed #4`", "Fixes ticket GH-3, `fixed ticket #4`"),
            ("**Fixes**\n#5", "**Fixes** ticket #5"),
            (
                "close https://a.test/me/shop/issues/6",
                "close ticket https://a.test/me/shop/issues/6",
            ),
            ("Fixes issue #1, closing issues #2", "Fixes ticket #1, closing ticket #2"),
            (
                "Implements a/b/c#3, fixing shop#4",
                "Implements ticket a/b/c#3, fixing ticket shop#4",
            ),
            ("Fix GL-5, fix [issue:6]", "Fix ticket GL-5, fix ticket [issue:6]"),
            ("Fix https://a.test/b/-/work_items/7", "Fix ticket https://a.test/b/-/work_items/7"),
            ("Prefix #7, and fix the #8", "Prefix #7, and fix the #8"),
        ] {
            assert_eq!(subject(typed), wanted);
            assert_eq!(subject(wanted), wanted);
        }
    }

    #[test]
    fn gitlab_gets_no_quick_action_and_no_mention_in_a_title() {
        assert_eq!(
            gitlab_description("/merge\r\n\r/close now\n/usr/bin a /b\nFixes AB-1"),
            "\u{200b}/merge\r\n\r\u{200b}/close now\n/usr/bin a /b\nFixes\u{a0}AB-1"
        );
        assert_eq!(gitlab_title("Ask `@all`, at c@a.test"), "Ask `@\u{200b}all`, at c@a.test");
    }

    #[test]
    fn mentions_are_kept_as_text() {
        let wanted = "`@a` asks (`@org/team`) for `@b`, at c@example.com";
        assert_eq!(subject("@a asks (@org/team) for `@b`, at c@example.com"), wanted);
        assert_eq!(subject(wanted), wanted);
        assert_eq!(subject("it`s @a"), "it's `@a`");
        assert_eq!(
            markdown("<p>\n@a `@b`\n\n```\n@c<d>\n```"),
            "&lt;p>\n@&#8203;a `@b`\n\n```\n@c<d>\n```"
        );
        assert_eq!(code_block("```\n@a"), "````text\n```\n@a\n````\n");
    }
}
