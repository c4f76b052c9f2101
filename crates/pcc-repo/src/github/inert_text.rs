//! Rewrites text that was not written for GitHub, so that it notifies nobody and closes no issue there.
//!
//! GitHub looks for closing keywords in the raw text of commit messages, backticks or not, and a pull
//! request's title and body can become one. So "fixes #7" becomes "fixes issue #7", which is no keyword.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

/// Matches a keyword that closes an issue, and the reference to the issue after it.
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    let keyword = r"(?:\b|_)(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)[*_]*:?[*_]*";
    let issue = r"[*_\[<]*(?:(?:[\w.-]+/[\w.-]+)?#|gh-|https?://\S+/(?:issues|pull)/)\d";
    Regex::new(&format!(r"(?i)({keyword})\s*({issue})")).expect("the pattern is valid")
});

/// Matches a mention of a user or a team, but not the middle of an email address.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|[^A-Za-z0-9`])@([A-Za-z0-9][\w-]*(?:/[\w-]+)?)").expect("the pattern is valid")
});

fn without_closing_keywords(text: &str) -> String {
    CLOSING.replace_all(text, "$1 issue $2").into_owned()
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
    let text = map_outside_code(&without_closing_keywords(text), |text| text.replace('<', "&lt;"));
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
            ("Do not fix #41", "Do not fix issue #41"),
            ("CLOSES: #1, resolved me/shop#2", "CLOSES: issue #1, resolved issue me/shop#2"),
            ("Fixes GH-3, `fixed #4`", "Fixes issue GH-3, `fixed issue #4`"),
            ("**Fixes**\n#5", "**Fixes** issue #5"),
            (
                "close https://a.test/me/shop/issues/6",
                "close issue https://a.test/me/shop/issues/6",
            ),
            ("Prefix #7, and fix the #8", "Prefix #7, and fix the #8"),
        ] {
            assert_eq!(subject(typed), wanted);
            assert_eq!(subject(wanted), wanted);
        }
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
