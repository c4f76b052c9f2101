//! `git pcc send`, `answer` and `inbox`, which pass on the words of the user and of other sessions.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::units;
use pcc_repo::coordination::inbox;
use pcc_repo::notifications;
use pcc_repo::project::Project;
use pcc_workflow::steering::{self, Delivery, Route, Sent};

use super::args::{AnswerArgs, InboxArgs, SendArgs};
use super::output::{self, BAD, BOLD, DIM, Output, Rendered, hanging, paint, words};
use super::sandbox::with_events;
use super::{Exit, sandbox};

pub fn send(dir: &Path, args: &SendArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let text = args.text.join(" ");
    let sent = with_events(|events| steering::send(&project, &args.name, &text, args.now, events))?;
    out.rendered(&sent, render_sent(&sent));
    Ok(Exit::when(sent.is_good()))
}

pub fn answer(dir: &Path, args: &AnswerArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let text = args.text.join(" ");
    let mut sent = with_events(|events| steering::answer(&project, &args.name, &text, events))?;
    if let Some(request) = sent.deliveries[0].run.take() {
        return sandbox::run(project, request, args.detach, out);
    }
    out.rendered(&sent, render_sent(&sent));
    Ok(Exit::when(sent.is_good()))
}

pub fn render_sent(sent: &Sent) -> Rendered {
    let names: Vec<_> = sent.to.iter().map(ToString::to_string).collect();
    match &sent.deliveries[..] {
        [] => {
            let refusals = paint(DIM, "There is no other session, so nothing was sent") + "\n";
            Rendered { refusals, ..Rendered::default() }
        }
        [delivery] if sent.as_user => render_delivery(delivery),
        deliveries if sent.as_user => render_deliveries(deliveries),
        _ => Rendered::new(format!(
            "Sent to {}, as the words of the session {}\n",
            output::format_short_list(&names),
            sent.from
        )),
    }
}

/// Says who gets the user's message to everyone, and why the others do not.
fn render_deliveries(deliveries: &[Delivery]) -> Rendered {
    let (missed, reached): (Vec<_>, Vec<_>) =
        deliveries.iter().partition(|delivery| delivery.route == Route::None);
    let names: Vec<_> = reached.iter().map(|delivery| delivery.name.to_string()).collect();
    let mut rendered = if names.is_empty() {
        Rendered::default()
    } else {
        Rendered::new(format!("Sent to {}\n", output::format_short_list(&names)))
    };
    rendered.refusals = missed.iter().map(|delivery| render_delivery(delivery).refusals).collect();
    rendered
}

/// Says when an agent gets the user's words, or that it does not.
pub fn render_delivery(Delivery { name, route, detail, .. }: &Delivery) -> Rendered {
    let when = match route {
        Route::None => {
            let reason = detail.as_deref().unwrap_or_default();
            let refusals =
                format!("{} {reason}\n", paint(BAD, format!("Not delivered to {name}:")));
            return Rendered { refusals, ..Rendered::default() };
        }
        Route::Input => "when its present response or command ends",
        Route::Interrupt => "at once, and is interrupted for it",
        Route::Task | Route::Run => "in its next run",
        Route::Inbox => "with its next tool call or prompt",
    };
    let mut rendered = Rendered::new(format!("Sent to {name}, whose agent gets it {when}\n"));
    rendered.advice.extend(detail.as_ref().map(|detail| format!("Note: {detail}.")));
    rendered
}

pub fn inbox(dir: &Path, args: &InboxArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let inbox = inbox::inbox(&project, args.name.as_deref(), args.all)?;
    let item = |message: &notifications::Notification| {
        let source = match &message.from {
            Some(name) if message.from_user => format!("from {name} (the user)"),
            Some(name) => format!("from {name}"),
            None => words(message.kind),
        };
        format!(
            "{} {}\n  {}\n",
            paint(BOLD, source),
            paint(DIM, units::format_age(message.at, project.now()) + " ago"),
            hanging(&message.text, 2)
        )
    };
    out.result(&inbox, || inbox.messages.iter().map(item).collect());
    if inbox.messages.is_empty() {
        out.advise(format!("Nothing {}for {}", if args.all { "" } else { "new " }, inbox.session));
    }
    Ok(Exit::when(true))
}
