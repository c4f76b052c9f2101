//! `git pcc review`, which shows work, approves it, or sends comments to its agent. `show` renders a review.

mod show;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::{Error, Result};
use pcc_core::process::Process;
use pcc_core::{Oid, units};
use pcc_repo::backlog::view::{self, View};
use pcc_repo::project::Project;
use pcc_repo::views::review::{FlagKind, Review, Reviews};
use pcc_workflow::review::draft::Draft;
use pcc_workflow::review::{self, Comments, reviewer};
use pcc_workflow::steering::Route;
use serde_json::json;

use super::args::ReviewArgs;
use super::output::{self, ACCENT, GOOD, Output, Rendered, paint};
use super::sandbox::{self, with_events, with_events_async};
use super::{Exit, messages, pager, screen};

pub fn review(dir: &Path, args: &ReviewArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let Some(name) = &args.name else { return review_all(&project, out) };
    let seen = args
        .commit
        .as_deref()
        .map(|revision| review::find_commit(&project, revision))
        .transpose()?;

    if args.approve {
        approve(&project, name, seen.as_ref(), out)?;
        return Ok(Exit::when(true));
    }
    match &args.request_changes {
        Some(Some(text)) => {
            let request =
                ChangeRequest { project: &project, name, seen, detaches: args.detach, out };
            request.send(&Comments::Text(text.clone()))
        }
        Some(None) => comment_in_editor(&project, &review::show(&project, name)?, args.detach, out),
        None => {
            if args.reviewer {
                with_events_async(async |events| reviewer::read_now(&project, name, events).await)?;
            }
            let review = review::show(&project, name)?;
            out.paged(&review, || show::render(&review) + &show::next_steps(&review));
            Ok(Exit::when(true))
        }
    }
}

fn approve(project: &Project, name: &str, seen: Option<&Oid>, out: Output) -> Result<()> {
    let review = review::approve(project, name, seen)?;
    out.rendered(&review, render_approval(project, &review));
    Ok(())
}

/// Says that work is approved, and what moves it on.
pub fn render_approval(project: &Project, review: &Review) -> Rendered {
    let name = &review.name;
    let commit = review.commit.as_ref().map(Oid::short).unwrap_or_default();
    let mut rendered = Rendered::new(format!("{} {name} at {commit}\n", paint(GOOD, "Approved")));
    let task = View::load(project).and_then(|tasks| tasks.details(name)).ok().map(|task| task.row);
    let needs_trust = review.flags.iter().any(|flag| flag.kind == FlagKind::SensitiveFile);
    let advice = match task {
        Some(task) if task.state.needs_the_user() => {
            format!("It still needs you: {}", task.reason.unwrap_or_default())
        }
        Some(_) if needs_trust => format!(
            "It changes files that tools obey, which `work` never accepts. Give --trust to `git pcc land {name}` or `git pcc pr {name}`."
        ),
        Some(task) if task.next_command.as_deref() == Some(view::WORK) => {
            "Run `git pcc work` to go on with it.".to_owned()
        }
        Some(task) if task.state != view::State::Ready => {
            "The running `git pcc work` goes on with it.".to_owned()
        }
        _ => format!("`git pcc land {name}` lands it."),
    };
    rendered.advice.push(advice);
    rendered
}

/// Comments that are about to be sent.
struct ChangeRequest<'a> {
    project: &'a Project,
    name: &'a str,
    seen: Option<Oid>,
    detaches: bool,
    out: Output,
}

impl ChangeRequest<'_> {
    fn send(&self, comments: &Comments) -> Result<ExitCode> {
        let Self { project, name, out, .. } = *self;
        let mut delivery = with_events(|events| {
            review::request_changes(project, name, comments, self.seen.as_ref(), events)
        })?;
        if let Some(request) = delivery.run.take() {
            return sandbox::run(project.clone(), request, self.detaches, out);
        }
        let report = json!({ "name": name, "approved": false, "deliveries": [&delivery] });
        out.rendered(&report, messages::render_delivery(&delivery));
        Ok(Exit::when(delivery.route != Route::None))
    }
}

/// Opens the diff in the user's editor, and sends what they write into it.
fn comment_in_editor(
    project: &Project,
    review: &Review,
    detaches: bool,
    out: Output,
) -> Result<ExitCode> {
    let editor = screen::settings().editor().ok_or_else(|| {
        Error::usage("git knows of no editor").hint("set core.editor, or give the comments as TEXT")
    })?;
    let draft = Draft::open(project, review)?;
    let kept = format!(
        "your comments are kept in {}, which the same command opens again until the branch moves",
        draft.file.display()
    );
    let keep_draft =
        |error: Error| Error { hint: Some(format!("{}; {kept}", error.next_step())), ..error };

    let edit = Process::shell_line(&format!("{editor} \"$@\"")).arg(&editor).arg(&draft.file);
    super::progress::end();
    if let status @ 1.. = edit.run_on_terminal(drop)? {
        let failure = Error::environment(format!("the editor ended with status {status}"));
        return Err(keep_draft(failure.hint("nothing was sent")));
    }
    let Some(comments) = draft.comments()? else {
        draft.delete();
        out.result(
            &json!({ "name": review.name, "approved": review.approved, "deliveries": [] }),
            String::new,
        );
        out.advise("There is no comment, so nothing was sent.");
        return Ok(Exit::when(false));
    };

    let request =
        ChangeRequest { project, name: &review.name, seen: review.commit.clone(), detaches, out };
    let status = request.send(&comments).map_err(keep_draft)?;
    if status == Exit::when(true) {
        draft.delete();
    } else {
        out.advise(format!("Note: {kept}."));
    }
    Ok(status)
}

/// Goes through all work that waits. At a terminal, it asks for a decision on each.
fn review_all(project: &Project, out: Output) -> Result<ExitCode> {
    let reviews = Reviews::load(project)?;
    let waiting = reviews.waiting()?;
    if out.json || waiting.is_empty() {
        out.result(&json!({ "reviews": waiting }), String::new);
        out.advise("Nothing waits for a review.");
        return Ok(Exit::when(true));
    }

    output::print(&show::table(&waiting));
    let is_interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
    for (listed, number) in waiting.iter().zip(1..) {
        if !is_interactive {
            review::record_look(project, &reviews, listed)?;
            output::print(&format!("\n{}{}", show::render(listed), show::next_steps(listed)));
            continue;
        }
        // The work may have changed or landed while the user was reading the others.
        let position = format!("{number} of {}", waiting.len());
        match review::show(project, &listed.name)
            .and_then(|review| decide(project, &review, &position, out))
        {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) => out.error(&error),
        }
    }
    if is_interactive {
        let left = Reviews::load(project)?.waiting()?.len();
        out.advise(format!("{} left to review.", units::count_noun(left, "change")));
    }
    Ok(Exit::when(true))
}

/// Shows one review, and does what the user chooses. Returns false if they want to stop.
fn decide(project: &Project, review: &Review, position: &str, out: Output) -> Result<bool> {
    let heading = paint(ACCENT, format!("Review {position}"));
    let show = || pager::show(&format!("\n{heading}\n{}", show::render(review)));
    show();
    let name = paint(ACCENT, format!("{} ({position}):", review.name));
    loop {
        let question = format!("{name} [a]pprove, [c]omment, [v]iew again, [s]kip, [q]uit? ");
        match output::ask(&question).as_deref() {
            Some("a" | "approve") => approve(project, &review.name, review.commit.as_ref(), out)?,
            Some("c" | "comment") => {
                if comment_in_editor(project, review, true, out)? != Exit::when(true) {
                    continue;
                }
            }
            Some("v" | "view") => {
                show();
                continue;
            }
            Some("s" | "skip") => {}
            Some("q" | "quit") | None => return Ok(false),
            Some(_) => continue,
        }
        return Ok(true);
    }
}
