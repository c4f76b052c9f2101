//! Picks one phase out of a Markdown plan.

use crate::error::{Error, Result};

/// Tried in order when a phase is asked for without a prompt.
pub const USUAL_FILES: [&str; 2] = ["PLAN.md", ".apm/Implementation_Plan.md"];
const MAX_NAMED: usize = 50;

struct Heading<'a> {
    line: usize,
    /// 7 for a line that is only bold text.
    level: usize,
    text: &'a str,
}

impl Heading<'_> {
    /// "Phase 2: Auth" and "🔐 **phase 02**" are phase "2".
    fn phase(&self) -> Option<String> {
        let text =
            self.text.trim_start_matches(|letter: char| !letter.is_alphabetic()).to_lowercase();
        let rest =
            text.strip_prefix("phase")?.trim_start_matches([' ', '\u{a0}', '\t', '#', '-', '_']);
        let label = rest.split(|letter: char| !letter.is_alphanumeric() && letter != '.').next()?;
        label.starts_with(|letter: char| letter.is_ascii_digit()).then(|| normal(label))
    }
}

fn normal(label: &str) -> String {
    let label = label.trim_end_matches('.').trim_start_matches('0').to_lowercase();
    if label.starts_with(|letter: char| letter.is_ascii_digit()) {
        label
    } else {
        format!("0{label}")
    }
}

fn headings<'a>(lines: &[&'a str]) -> Vec<Heading<'a>> {
    let (mut found, mut fence) = (Vec::new(), None);
    for (line, text) in lines.iter().map(|text| text.trim()).enumerate() {
        let marker = ["```", "~~~"].into_iter().find(|marker| text.starts_with(marker));
        let hashes = text.bytes().take_while(|byte| *byte == b'#').count();
        let underlined_with = |mark| {
            lines.get(line + 1).is_some_and(|next| {
                next.len() > 2 && next.trim_end().bytes().all(|byte| byte == mark)
            })
        };
        let level = match () {
            () if fence.is_some() || marker.is_some() => {
                fence = if fence == marker { None } else { fence.or(marker) };
                continue;
            }
            () if (1..=6).contains(&hashes) => hashes,
            () if !text.is_empty() && underlined_with(b'=') => 1,
            () if !text.is_empty()
                && underlined_with(b'-')
                && (line == 0 || lines[line - 1].trim().is_empty()) =>
            {
                2
            }
            () if text.starts_with("**") && text.trim_end_matches(':').ends_with("**") => 7,
            () => continue,
        };
        found.push(Heading { line, level, text: text.trim_start_matches('#').trim() });
    }
    // Bold lines stand for headings only in a plan that has no real heading for a phase.
    let has_real_phases =
        found.iter().any(|heading| heading.level < 7 && heading.phase().is_some());
    found.retain(|heading| heading.level < 7 || !has_real_phases && heading.phase().is_some());
    found
}

/// The phase's title, and a prompt made of the plan's introduction and that phase alone.
pub fn focus(plan: &str, wanted: &str) -> Result<(String, String)> {
    let lines: Vec<&str> = plan.lines().collect();
    let headings = headings(&lines);
    let phases: Vec<(&Heading, String)> =
        headings.iter().filter_map(|heading| Some((heading, heading.phase()?))).collect();
    let matching =
        || phases.iter().filter(|(_, label)| *label == normal(wanted)).map(|(heading, _)| *heading);
    let Some(start) = matching().min_by_key(|heading| heading.level) else {
        let labels = Vec::from_iter(phases.iter().take(MAX_NAMED).map(|(_, label)| &**label));
        return Err(Error::usage(format!("the plan has no phase {wanted}")).hint(
            match &labels[..] {
                [] => "start each phase with a heading such as \"## Phase 1: Set-up\"".to_owned(),
                labels => format!("its phases are {}", labels.join(", ")),
            },
        ));
    };
    if let Some(twin) =
        matching().find(|other| other.level == start.level && other.line != start.line)
    {
        let (first, second) = (start.line + 1, twin.line + 1);
        return Err(Error::usage(format!(
            "the plan has phase {wanted} twice, on lines {first} and {second}"
        ))
        .hint("renumber one of them"));
    }
    let next =
        headings.iter().find(|heading| heading.line > start.line && heading.level <= start.level);
    let introduction = lines[..phases[0].0.line].join("\n");
    let phase = lines[start.line..next.map_or(lines.len(), |heading| heading.line)].join("\n");
    let task = format!("Carry out phase {wanted} of this plan, and no other.");
    let parts = [task.as_str(), introduction.trim(), phase.trim()]
        .into_iter()
        .filter(|part| !part.is_empty());
    Ok((start.text.to_owned(), parts.collect::<Vec<_>>().join("\n\n")))
}

#[cfg(test)]
mod tests {
    use super::focus;

    const PLAN: &str = "# Shop\nIntro\n## Phase 1: Base\none\n## PHASE 02 – Auth\ntwo\n```\n# Phase 3\n```\n\
                        ### Task 2.1\nmore\n## Phase 20\ntwenty\n## Notes\nend";

    #[test]
    fn a_phase_runs_to_the_next_heading_of_its_level() {
        let (title, prompt) = focus(PLAN, "2").unwrap();
        assert_eq!(title, "PHASE 02 – Auth");
        assert!(prompt.ends_with(
            "# Shop\nIntro\n\n## PHASE 02 – Auth\ntwo\n```\n# Phase 3\n```\n### Task 2.1\nmore"
        ));
        assert!(focus(PLAN, "20").unwrap().1.ends_with("twenty"));
    }

    #[test]
    fn underlined_and_bold_headings_count() {
        for plan in
            ["Phase 1\n---\na\n\nPhase 2\n---\nb", "**Phase 1:**\n**Goal**\na\n\n**Phase 2**\nb"]
        {
            assert!(focus(plan, "1").unwrap().1.ends_with("\na"), "{plan}");
        }
    }

    #[test]
    fn a_missing_or_doubled_phase_is_named() {
        assert_eq!(focus(PLAN, "3").unwrap_err().hint.unwrap(), "its phases are 1, 2, 20");
        assert!(focus("# Phase 1\n# Phase 1", "1").unwrap_err().message.contains("lines 1 and 2"));
    }
}
