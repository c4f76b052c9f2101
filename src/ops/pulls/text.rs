//! The body of a pull request. Only the part between two marks is ours, so what the user adds is kept.

const BEGIN: &str = "<!-- git-pcc: begin -->";
const END: &str = "<!-- git-pcc: end -->";
const RELATED: &str = "### Related pull requests";
/// GitHub takes 65,536 characters in all.
const MAX_PROMPT: usize = 20_000;

/// Neither a prompt nor an agent's commit can close our part, or hide the rest in a comment.
fn inert(text: &str) -> String {
    text.replace("<!--", "&lt;!--").replace(RELATED, "Related pull requests")
}

pub fn describe(prompt: Option<&str>, subjects: &[&str]) -> String {
    let quoted = |prompt: &str| {
        String::from_iter(
            String::from_iter(prompt.chars().take(MAX_PROMPT))
                .lines()
                .map(|line| format!("> {}\n", inert(line))),
        )
    };
    let task = prompt.map(|prompt| format!("### Task\n\n{}\n", quoted(prompt))).unwrap_or_default();
    let commits =
        String::from_iter(subjects.iter().map(|subject| format!("- {}\n", inert(subject))));
    if commits.is_empty() { task } else { format!("{task}### Commits\n\n{commits}") }
}

fn parts(body: &str) -> Option<[&str; 3]> {
    let (before, rest) = body.split_once(BEGIN)?;
    rest.split_once(END).map(|(ours, after)| [before, ours, after])
}

pub fn with_ours(body: &str, ours: &str) -> String {
    let apart =
        if body.trim().is_empty() { String::new() } else { format!("{}\n\n", body.trim_end()) };
    let [before, _, after] = parts(body).unwrap_or([&apart, "", ""]);
    format!("{before}{BEGIN}\n{}\n{END}{after}", ours.trim())
}

pub fn with_links(body: &str, siblings: &[u64]) -> String {
    let Some([_, ours, _]) = parts(body).filter(|_| !siblings.is_empty()) else {
        return body.to_owned();
    };
    let links = String::from_iter(siblings.iter().map(|number| format!("- #{number}\n")));
    with_ours(
        body,
        &format!(
            "{}\n\n{RELATED}\n\n{links}",
            ours.split(RELATED).next().unwrap_or_default().trim()
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_part_changes_however_often() {
        let first =
            with_links(&with_ours("Mine", &describe(Some(END), &["One"])), &[2]) + "\nAlso mine";
        let second =
            with_links(&with_links(&with_ours(&first, &describe(None, &["Two"])), &[2]), &[2, 3]);
        assert_eq!(
            second,
            format!(
                "Mine\n\n{BEGIN}\n### Commits\n\n- Two\n\n{RELATED}\n\n- #2\n- #3\n{END}\nAlso mine"
            )
        );
    }
}
