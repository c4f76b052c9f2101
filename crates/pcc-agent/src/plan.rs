//! Picks one phase out of a Markdown plan. It never cuts a phase short on a guess: where the end of the
//! phase is in doubt, that is an error that names the line.

use pcc_core::error::{Error, Result};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use crate::markdown::{self, Checkbox, LineIndex, Strikethrough, ambiguous_line_error};

/// The plan files that are tried in order when a phase is asked for without a prompt.
pub const DEFAULT_FILES: [&str; 2] = ["PLAN.md", ".apm/Implementation_Plan.md"];
const MAX_PHASES_IN_HINT: usize = 50;
/// The sentence that is added to the prompt when part of the phase is marked as done.
const SKIP_DONE_WORK: &str = " What is ticked or struck out needs no work.";

/// How a heading is written.
#[derive(Clone, Copy, PartialEq)]
enum HeadingStyle {
    Hashes,
    Underlined,
    /// A line that is only bold text.
    Bold,
}

struct Heading<'a> {
    /// The heading's line in the plan, from zero.
    line: usize,
    level: usize,
    style: HeadingStyle,
    text: &'a str,
    /// The phase that the heading begins, if any. "Phase 2: Auth" and "🔐 **phase 02**" have the label "2".
    label: Option<String>,
}

impl<'a> Heading<'a> {
    fn new(line: usize, level: usize, style: HeadingStyle, typed: &'a str) -> Self {
        let text = typed.trim().trim_start_matches('#').trim();
        Self { line, level, style, text, label: phase_label(text) }
    }

    /// Whether this is phase 2.1 or 2a, and the other is phase 2.
    fn is_part_of(&self, phase: &Heading) -> bool {
        let (Some(label), Some(phase_label)) = (&self.label, &phase.label) else { return false };
        label.strip_prefix(phase_label.as_str()).is_some_and(|rest| !starts_with_a_digit(rest))
    }
}

fn starts_with_a_digit(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_digit())
}

/// Returns the label of the phase that a heading names, if it names one.
fn phase_label(heading: &str) -> Option<String> {
    let text = markdown::split_checkbox(heading).map_or(heading, |(_, rest)| rest);
    let text = text.trim_start_matches(|letter: char| !letter.is_alphabetic()).to_lowercase();
    let rest = text.strip_prefix("phase")?.trim_start_matches([' ', '\u{a0}', '\t', '#', '-', '_']);
    let label = rest.split(|letter: char| !letter.is_alphanumeric() && letter != '.').next()?;
    if starts_with_a_digit(label) { Some(normalize_label(label)) } else { None }
}

/// Gives a label the one form in which labels are compared: in lower case, without a final dot or surplus leading
/// zeros.
fn normalize_label(label: &str) -> String {
    let label = label.trim_end_matches('.').trim_start_matches('0').to_lowercase();
    if starts_with_a_digit(&label) { label } else { format!("0{label}") }
}

/// A plan's lines, and those of them that count as headings.
struct Plan<'a> {
    lines: Vec<&'a str>,
    headings: Vec<Heading<'a>>,
    /// The line of a code block or a comment that is never closed, and so hides all later headings.
    unclosed_block: Option<usize>,
}

impl<'a> Plan<'a> {
    fn read(text: &'a str) -> Self {
        let mut plan =
            Self { lines: text.lines().collect(), headings: Vec::new(), unclosed_block: None };
        let index = LineIndex::new(text);
        // Whether a line is in code or in a comment, or is a heading already.
        let mut is_classified = vec![false; plan.lines.len()];
        let mut depth = 0;
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            if matches!(event, Event::End(_)) {
                depth -= 1;
            }
            let Event::Start(tag) = event else { continue };
            depth += 1;
            let lines = index.lines_of(&range);
            let source = &text[range];
            let is_closed = match tag {
                Tag::Heading { level, .. } if depth == 1 => {
                    // An underlined heading's text is on the line before its last.
                    let line = (*lines.end()).saturating_sub(1).max(*lines.start());
                    is_classified[line] = plan.add_heading(lines, level as usize);
                    continue;
                }
                Tag::CodeBlock(CodeBlockKind::Fenced(_)) => markdown::is_closed_fence(source),
                Tag::CodeBlock(CodeBlockKind::Indented) => true,
                Tag::HtmlBlock if source.trim_start().starts_with("<!--") => source.contains("-->"),
                _ => continue,
            };
            if !is_closed && depth == 1 {
                plan.unclosed_block = Some(*lines.start());
            }
            is_classified[lines].fill(true);
        }

        for line in (0..plan.lines.len()).filter(|line| !is_classified[*line]) {
            plan.headings.extend(informal_phase_heading(line, plan.lines[line]));
        }
        plan.headings.sort_by_key(|heading| heading.line);
        plan.rank_bold_headings();
        plan
    }

    /// Adds what Markdown takes for a heading, and returns whether it counts as one. Markdown makes a heading of any
    /// text above a rule, so several lines, or a sentence, do not count.
    fn add_heading(&mut self, lines: std::ops::RangeInclusive<usize>, level: usize) -> bool {
        let (first, last) = lines.into_inner();
        let heading = if first == last {
            Heading::new(first, level, HeadingStyle::Hashes, self.lines[first])
        } else {
            Heading::new(last - 1, level, HeadingStyle::Underlined, self.lines[last - 1])
        };
        let is_text = heading.style == HeadingStyle::Underlined
            && ((heading.line > first && heading.label.is_none()) || heading.text.ends_with('.'));
        if !is_text {
            self.headings.push(heading);
        }
        !is_text
    }

    /// Drops the bold lines, or gives them a level. They stand for headings only in a plan that has no real heading for
    /// a phase, and then lie one level below the heading above them.
    fn rank_bold_headings(&mut self) {
        if self.phases().any(|heading| heading.style != HeadingStyle::Bold) {
            self.headings.retain(|heading| heading.style != HeadingStyle::Bold);
        }
        let above =
            self.headings.iter().take_while(|heading| heading.style != HeadingStyle::Bold).last();
        let level = above.map_or(1, |heading| heading.level + 1);
        for heading in
            self.headings.iter_mut().filter(|heading| heading.style == HeadingStyle::Bold)
        {
            heading.level = level;
        }
    }

    fn phases(&self) -> impl Iterator<Item = &Heading<'a>> {
        self.headings.iter().filter(|heading| heading.label.is_some())
    }

    /// Whether a heading of a higher level names the same phase. A deeper "Phase 2", inside phase 1 or in an overview,
    /// is then only a mention of it.
    fn has_higher_duplicate(&self, heading: &Heading) -> bool {
        self.phases().any(|other| other.label == heading.label && other.level < heading.level)
    }

    fn ambiguity_error(&self, line: usize, problem: &str, hint: &str) -> Error {
        ambiguous_line_error(line, self.lines[line], problem, hint).during("the plan is unclear")
    }

    /// Fails if a code block or a comment that is never closed begins before the line `end`.
    fn require_closed_before(&self, end: usize) -> Result<()> {
        match self.unclosed_block {
            Some(line) if line < end => Err(self.ambiguity_error(
                line,
                "begins a code block or a comment that is never closed",
                "close it, so that the headings below it count",
            )),
            _ => Ok(()),
        }
    }

    /// Finds the heading of the wanted phase. It fails if there is none, if there are two, or if the phase is marked as
    /// done.
    fn find(&self, wanted: &str) -> Result<&Heading<'a>> {
        let label = Some(normalize_label(wanted));
        let matching = || self.phases().filter(|heading| heading.label == label);
        let Some(start) = matching().min_by_key(|heading| heading.level) else {
            self.require_closed_before(self.lines.len())?;
            let phases = self.phases().take(MAX_PHASES_IN_HINT);
            let labels: Vec<&str> = phases.filter_map(|phase| phase.label.as_deref()).collect();
            let hint = if labels.is_empty() {
                "start each phase with a heading such as \"## Phase 1: Set-up\"".to_owned()
            } else {
                format!("its phases are {}", labels.join(", "))
            };
            return Err(Error::usage(format!("the plan has no phase {wanted}")).hint(hint));
        };
        if let Some(duplicate) =
            matching().find(|other| other.level == start.level && other.line != start.line)
        {
            return Err(Error::usage(format!(
                "the plan has phase {wanted} twice, on lines {} and {}",
                start.line + 1,
                duplicate.line + 1
            ))
            .hint("renumber one of them"));
        }
        // A tick that is an emoji may be only an ornament.
        if markdown::strikethrough(start.text) != Strikethrough::None
            || (start.text.starts_with('[') && is_ticked(start.text))
        {
            let hint = "choose another phase, or take that mark off";
            return Err(self.ambiguity_error(start.line, "is ticked or struck out", hint));
        }
        Ok(start)
    }

    /// Returns the line after the phase's last, or fails if that is in doubt.
    fn end_of(&self, phase: &Heading) -> Result<usize> {
        let later = || self.headings.iter().filter(|heading| heading.line > phase.line);
        let ends_phase = |heading: &&Heading| match heading.label {
            Some(_) if heading.level <= phase.level => true,
            Some(_) => !heading.is_part_of(phase) && !self.has_higher_duplicate(heading),
            None if phase.style == HeadingStyle::Bold => heading.level < phase.level,
            // Among headings with hashes, dashes below a line are a rule.
            None if heading.style == HeadingStyle::Underlined
                && phase.style == HeadingStyle::Hashes =>
            {
                false
            }
            None => heading.level <= phase.level,
        };
        let Some(end) = later().find(ends_phase) else { return Ok(self.lines.len()) };

        let next_phase = later().find(|other| other.line >= end.line && other.label.is_some());
        let has_a_peer =
            self.phases().any(|other| other.level == phase.level && other.line != phase.line);
        if end.level > phase.level && has_a_peer {
            return Err(self.ambiguity_error(
                end.line,
                "could begin another phase, or be part of this one",
                "give it the level of the other phases, or begin it with another word",
            ));
        }
        if end.label.is_none() && self.may_be_part_of(phase, end, next_phase) {
            return Err(self.ambiguity_error(
                end.line,
                "could end the phase, or be part of it",
                "make it a deeper heading than the phase's or put it in a code block, or else move its section above the first phase",
            ));
        }
        Ok(end.line)
    }

    /// Whether the section under `heading`, which by Markdown's rules follows the phase, may be meant as
    /// part of it.
    fn may_be_part_of(&self, phase: &Heading, heading: &Heading, next: Option<&Heading>) -> bool {
        let has_words =
            |lines: &[&str]| lines.iter().any(|text| text.contains(char::is_alphanumeric));
        let is_blank = |line: usize| self.lines.get(line).is_none_or(|text| text.trim().is_empty());
        let is_like_a_shell_comment = heading.level < phase.level
            && heading.style == HeadingStyle::Hashes
            && !is_blank(heading.line + 1);
        if !has_words(&self.lines[phase.line + 1..heading.line]) {
            return true;
        }
        match next {
            // Between two phases, only the title of a group of phases plainly belongs to neither.
            Some(next) => {
                has_words(&self.lines[heading.line + 1..next.line])
                    && (heading.level == phase.level || is_like_a_shell_comment)
            }
            None => is_like_a_shell_comment && heading.text.starts_with(char::is_lowercase),
        }
    }
}

/// Recognises the heading of a phase that Markdown does not take for one, such as "##Phase 2" or "**Phase 2**".
fn informal_phase_heading(line: usize, typed: &str) -> Option<Heading<'_>> {
    let text = typed.trim();
    let hashes = text.len() - text.trim_start_matches('#').len();
    let is_an_issue = starts_with_a_digit(&text[hashes..]);
    let heading = if hashes > 0 && !is_an_issue {
        Heading::new(line, hashes, HeadingStyle::Hashes, text)
    } else if text.starts_with("**") && text.trim_end_matches(':').ends_with("**") {
        Heading::new(line, 0, HeadingStyle::Bold, text)
    } else {
        return None;
    };
    if heading.label.is_some() { Some(heading) } else { None }
}

fn is_ticked(text: &str) -> bool {
    markdown::split_checkbox(text).is_some_and(|(state, _)| state == Checkbox::Ticked)
}

/// Whether a line is a ticked item, or has struck-out words.
fn has_done_work(line: &str) -> bool {
    let is_a_bullet = |letter: char| {
        letter.is_whitespace() || letter.is_ascii_digit() || "-*+•.)".contains(letter)
    };
    is_ticked(line.trim_start_matches(is_a_bullet)) || line.matches("~~").count() == 2
}

/// Returns the phase's title, and a prompt made of the plan's introduction and that phase alone.
pub fn phase_prompt(text: &str, wanted: &str) -> Result<(String, String)> {
    let plan = Plan::read(text);
    let start = plan.find(wanted)?;
    let end = plan.end_of(start)?;
    plan.require_closed_before(end)?;

    let first_phase =
        plan.phases().find(|heading| !plan.has_higher_duplicate(heading)).unwrap_or(start);
    let introduction = plan.lines[..first_phase.line].join("\n");
    let phase = &plan.lines[start.line..end];

    let mut prompt = format!("Carry out phase {wanted} of this plan, and no other.");
    if phase.iter().any(|line| has_done_work(line)) {
        prompt += SKIP_DONE_WORK;
    }
    for part in [introduction.trim(), phase.join("\n").trim()] {
        if !part.is_empty() {
            prompt += "\n\n";
            prompt += part;
        }
    }
    Ok((start.text.to_owned(), prompt))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: &str = "# Shop\nIntro\n## Phase 1: Base\none\n## PHASE 02 – Auth\ntwo\n```\n# Phase 3\n```\n\
                        ### Task 2.1\nmore\n## Phase 20\ntwenty\n## Notes\nend";

    #[test]
    fn a_phase_runs_to_the_next_heading_of_its_level() {
        let (title, prompt) = phase_prompt(PLAN, "2").unwrap();
        assert_eq!(title, "PHASE 02 – Auth");
        assert!(prompt.ends_with(
            "# Shop\nIntro\n\n## PHASE 02 – Auth\ntwo\n```\n# Phase 3\n```\n### Task 2.1\nmore"
        ));
        assert!(phase_prompt(PLAN, "20").unwrap().1.ends_with("twenty"));
    }

    #[test]
    fn no_line_that_only_looks_like_a_heading_cuts_a_phase_short() {
        let styles =
            ["## Phase N", "##Phase N", "Phase N\n-------", "**Phase N:**", "##\u{a0}Phase N"];
        let middles = [
            "#123 has the background.",
            "#hashtag",
            "#!/bin/sh",
            "\n    # a comment in indented code\n    ## Phase 2\n",
            "````\n```\n## Phase 2\n```\n````",
            "~~~\n```\n# a comment\n~~~",
            "- a step\n  # a comment",
            "> ## A quoted heading\n",
            "<!--\n## Phase 2\n-->",
            "\nA sentence above a rule.\n---",
            "two lines\nabove a rule\n---",
            "\n---\nbetween two rules.\n---",
            "### A deeper heading",
            "**Goal**",
            "- [x] a step that is done",
        ];
        for style in styles {
            let [first, second] = ["1", "2"].map(|number| style.replace('N', number));
            for middle in middles {
                let phase = format!("{first}\nBegin.\n{middle}\nEnd.");
                let plan = format!("{phase}\n\n{second}\nOther.");
                let prompt =
                    phase_prompt(&plan, "1").unwrap_or_else(|error| panic!("{plan}: {error}")).1;
                assert!(prompt.ends_with(&phase), "{plan}\n\ngave\n\n{prompt}");
                assert_eq!(prompt.contains(SKIP_DONE_WORK), middle.contains("[x]"));
                assert!(
                    phase_prompt(&plan, "2")
                        .unwrap()
                        .1
                        .ends_with(&format!("other.\n\n{second}\nOther."))
                );
            }
        }
    }

    #[test]
    fn another_phase_ends_a_phase_however_it_is_written() {
        for next in [
            "### Phase 2",
            "</details>\n## Phase 2",
            "Phase 2\n---",
            "## [x] Phase 2",
            "\n# Part B\n\nAbout it.\n\n## Phase 2",
        ] {
            let prompt = phase_prompt(&format!("## Phase 1\nOne.\n{next}\nTwo."), "1").unwrap().1;
            assert!(prompt.contains("One.") && !prompt.contains("Two."), "{next}");
        }
        let plan = "## Phase 1\n### Phase 1.1\na\n### Phase 2 needs\nb\n## Phase 2\nc";
        assert!(phase_prompt(plan, "1").unwrap().1.ends_with("\nb"));
    }

    #[test]
    fn a_doubt_about_the_end_of_a_phase_names_the_line() {
        for (plan, line) in [
            ("## Phase 1\nRun:\n# Make the tables\nmake db\n## Phase 2\nb", 3),
            ("## Phase 1\nRun:\n# make the tables\nmake db", 3),
            ("## Phase 1\na\n\n## Tests\n\nb\n## Phase 2\nc", 4),
            ("## Phase 1\n## Goal\na", 2),
            ("## Phase 0\na\n## Phase 1\nb\n### Phase 2 preparation\nc", 5),
            ("## Phase 1\n```\na\n## Phase 2\nb", 2),
            ("<!--\n## Phase 1\na", 1),
            ("\n## ~~Phase 1~~\na", 2),
        ] {
            let message = phase_prompt(plan, "1").unwrap_err().message;
            assert!(message.contains(&format!("unclear: line {line},")), "{plan}: {message}");
        }
    }

    #[test]
    fn an_overview_of_the_phases_is_part_of_the_introduction() {
        let plan = "## Overview\n### Phase 1\nShort.\n## Rules\nNo new crates.\n## Phase 1\nLong.";
        assert!(
            phase_prompt(plan, "1").unwrap().1.ends_with("No new crates.\n\n## Phase 1\nLong.")
        );
    }

    #[test]
    fn a_missing_or_doubled_phase_is_named() {
        assert_eq!(phase_prompt(PLAN, "3").unwrap_err().hint.unwrap(), "its phases are 1, 2, 20");
        assert!(
            phase_prompt("# Phase 1\n# Phase 1", "1")
                .unwrap_err()
                .message
                .contains("lines 1 and 2")
        );
    }
}
