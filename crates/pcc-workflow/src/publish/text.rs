//! Writes the body of a pull request. Only the part between two marker comments is git-pcc's, so what the user adds
//! around it is kept.

use pcc_core::units;
use pcc_repo::forge::inert_text;

const BEGIN: &str = "<!-- git-pcc: begin -->";
const END: &str = "<!-- git-pcc: end -->";
const RELATED: &str = "### Related pull requests";
/// How many characters of a prompt are shown. GitHub takes 65,536 in all.
const MAX_PROMPT: usize = 20_000;
/// How many characters the list of commits may have.
const MAX_LIST: usize = 30_000;
/// How many characters of one commit's message are shown.
const MAX_MESSAGE: usize = 4_000;

fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Returns our part of the body, from the prompt and the messages of the commits, oldest first.
pub fn describe(prompt: Option<&str>, messages: &[&str]) -> String {
    let mut list = String::new();
    for (listed, message) in messages.iter().enumerate() {
        // The indentation keeps a message's paragraphs and code blocks inside its list item.
        let item = shortened(message.trim(), MAX_MESSAGE).replace('\n', "\n  ");
        let item = inert_text::markdown(&format!("- {}\n", item.replace("\n  \n", "\n\n")));
        if list.len() + item.len() > MAX_LIST {
            list +=
                &format!("- and {}\n", units::count_noun(messages.len() - listed, "more commit"));
            break;
        }
        list += &item;
    }
    let mut text = String::new();
    if let Some(prompt) = prompt {
        text +=
            &format!("### Task\n\n{}\n", inert_text::code_block(&shortened(prompt, MAX_PROMPT)));
    }
    if !list.is_empty() {
        text += &format!("### Commits\n\n{list}");
    }
    // Even in a code block, these would be taken for our own markers.
    text.replace("<!-- git-pcc", "<!- - git-pcc").replace(RELATED, "Related pull requests")
}

/// Returns our part with the keyword that closes an issue. It comes first, where no open code block can swallow it.
pub fn closing(issue: Option<u64>, description: &str) -> String {
    match issue {
        Some(number) => format!("Closes #{number}\n\n{description}"),
        None => description.to_owned(),
    }
}

/// Splits a body into the text before our part, our part, and the text after it.
fn split_at_markers(body: &str) -> Option<[&str; 3]> {
    let (before, rest) = body.split_once(BEGIN)?;
    rest.split_once(END).map(|(ours, after)| [before, ours, after])
}

/// Returns the body with our part replaced, or appended if the body has none.
pub fn with_our_part(body: &str, ours: &str) -> String {
    let marked = format!("{BEGIN}\n{}\n{END}", ours.trim());
    match split_at_markers(body) {
        Some([before, _, after]) => format!("{before}{marked}{after}"),
        None if body.trim().is_empty() => marked,
        None => format!("{}\n\n{marked}", body.trim_end()),
    }
}

/// Returns the body with links to the related pull requests at the end of our part, in place of any earlier links.
pub fn with_links(body: &str, related: &[String]) -> String {
    let Some([_, ours, _]) = split_at_markers(body) else { return body.to_owned() };
    if related.is_empty() {
        return body.to_owned();
    }
    let description = ours.split(RELATED).next().unwrap_or_default().trim();
    let links: String = related.iter().map(|reference| format!("- {reference}\n")).collect();
    with_our_part(body, &format!("{description}\n\n{RELATED}\n\n{links}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_fits_whatever_the_commits_and_the_prompt_hold() {
        let long = "@a <b> ".repeat(10_000);
        let body = describe(Some(&long), &[long.as_str(); 200]);
        assert!(body.len() < 60_000 && body.contains("more commits"));
    }

    #[test]
    fn only_our_part_changes_however_often() {
        let first =
            with_links(&with_our_part("Mine", &describe(Some(END), &["One"])), &["#2".into()])
                + "\nAlso mine";
        let second = with_links(
            &with_links(&with_our_part(&first, &describe(None, &["Two"])), &["#2".into()]),
            &["#2".into(), "#3".into()],
        );
        assert_eq!(
            second,
            format!(
                "Mine\n\n{BEGIN}\n### Commits\n\n- Two\n\n{RELATED}\n\n- #2\n- #3\n{END}\nAlso mine"
            )
        );
    }
}
