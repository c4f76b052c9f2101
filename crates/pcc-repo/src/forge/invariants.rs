//! Asserts what must hold of a forge's address and of the text that is sent there. The fuzz targets call these functions.

use pcc_core::invariants::split_fields;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use url::Url;

use super::address::Address;
use super::inert_text;

/// The token is chosen by the host's name, so it must go to that very host. The input is a remote's address.
pub fn check_address(input: &[u8]) {
    let [remote] = split_fields(input);
    let addresses =
        [Address::on_github(&remote, None, None), Address::on_gitlab(&remote, None, None)];
    for Address { api, host, repository, .. } in addresses.into_iter().flatten() {
        let Ok(url) = Url::parse(&format!("{api}/repos/{repository}")) else { continue };
        assert!(url.path().ends_with(&format!("/repos/{repository}")), "{url} is not on {host}");
        assert_eq!(url.username(), "");
    }
}

/// Checks that a text has no HTML and mentions nobody once it is made inert, and that none leaves its code block.
pub fn check_inert_text(input: &[u8]) {
    let [text] = split_fields(input);
    let markdown = inert_text::markdown(&text);
    let mut is_in_code_block = false;
    for (event, range) in Parser::new(&markdown).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_code_block = true,
            Event::End(TagEnd::CodeBlock) => is_in_code_block = false,
            Event::Html(_) | Event::InlineHtml(_) => panic!("{markdown:?} has HTML"),
            Event::Text(_) if !is_in_code_block => {
                for (at, _) in markdown[range.clone()].match_indices('@') {
                    let is_broken_up = markdown[range.start + at..].starts_with("@&#8203;");
                    assert!(is_broken_up, "{markdown:?} has a mention");
                }
            }
            _ => {}
        }
    }

    let block = inert_text::code_block(&text);
    let outside_text = Parser::new(&block).filter(|event| !matches!(event, Event::Text(_)));
    assert!(matches!(
        Vec::from_iter(outside_text)[..],
        [Event::Start(Tag::CodeBlock(_)), Event::End(TagEnd::CodeBlock)]
    ));
    let title = inert_text::gitlab_title(&inert_text::subject(&text.replace('\n', " ")));
    assert!(!title.contains('\n'));
}
