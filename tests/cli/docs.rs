//! Checks the manual's links, and the messages that it quotes.

mod readme;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files(folder: &str, ending: &str) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(Path::new(ROOT).join(folder)).into_iter();
    let paths = all.map(|entry| entry.unwrap().path().to_owned());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == ending)).collect()
}

fn events(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

/// Returns the anchors that GitHub makes from a page's headings.
fn anchors(text: &str) -> Vec<String> {
    let mut titles = Vec::<String>::new();
    let mut is_in_a_heading = false;
    for event in events(text) {
        match event {
            Event::Start(Tag::Heading { .. }) => {
                is_in_a_heading = true;
                titles.push(String::new());
            }
            Event::End(TagEnd::Heading(_)) => is_in_a_heading = false,
            Event::Text(words) | Event::Code(words) if is_in_a_heading => {
                let kept = words
                    .chars()
                    .filter(|character| character.is_alphanumeric() || " -_".contains(*character));
                *titles.last_mut().unwrap() +=
                    &kept.collect::<String>().to_lowercase().replace(' ', "-");
            }
            _ => {}
        }
    }
    let numbered = |(at, title): (usize, &String)| match titles[..at]
        .iter()
        .filter(|other| *other == title)
        .count()
    {
        0 => title.clone(),
        earlier => format!("{title}-{earlier}"),
    };
    titles.iter().enumerate().map(numbered).collect()
}

fn broken_links(page: &Path) -> Vec<String> {
    let resolves = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target =
            if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
        let has_it = |text: String| anchors(&text).iter().any(|candidate| candidate == anchor);
        target.exists() && (anchor.is_empty() || fs::read_to_string(target).is_ok_and(has_it))
    };
    let text = fs::read_to_string(page).unwrap();
    let links = events(&text).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some(dest_url.to_string())
        }
        _ => None,
    });
    links.filter(|link| !link.contains("://") && !resolves(link)).collect()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    for page in files("docs", "md").into_iter().chain([Path::new(ROOT).join("README.md")]) {
        assert_eq!(broken_links(&page), [""; 0], "in {}", page.display());
    }
}

#[test]
fn a_missing_page_or_heading_is_a_broken_link() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("a.md");
    let text =
        "# `A.b` c\n# A.b c\n[1](#ab-c) [2](a.md#ab-c-1) [3](b.md) [4](a.md#d)\n```\n# d\n```\n";
    fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["b.md", "a.md#d"]);
}

#[test]
fn troubleshooting_quotes_only_messages_that_the_program_has() {
    let sources = [files("src", "rs"), files("crates", "rs")].concat();
    let source: String = sources.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let page = fs::read_to_string(Path::new(ROOT).join("docs/troubleshooting.md")).unwrap();
    let (_, ours) = page.split_once("\n## Repositories").unwrap();
    let messages: Vec<_> =
        ours.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert!(messages.len() > 20);
    for part in messages.iter().flat_map(|message| message.split('…')) {
        assert!(source.contains(part.trim()), "no message has {part:?}");
    }
}
