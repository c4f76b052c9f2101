//! `git pcc send` and `git pcc inbox`, which pass messages between sessions.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::units;
use pcc_repo::coordination::inbox;
use pcc_repo::notifications;
use pcc_repo::project::Project;

use super::Exit;
use super::args::{InboxArgs, SendArgs};
use super::output::{self, BOLD, DIM, Output, Rendered, hanging, paint, words};

pub fn send(dir: &Path, args: &SendArgs, out: Output) -> Result<ExitCode> {
    let sent = notifications::send(&Project::open(dir)?, &args.name, &args.text.join(" "))?;
    out.rendered(&sent, render_sent(&sent));
    Ok(Exit::when(!sent.to.is_empty()))
}

pub fn render_sent(sent: &notifications::Sent) -> Rendered {
    let names: Vec<_> = sent.to.iter().map(ToString::to_string).collect();
    if names.is_empty() {
        let refusals = paint(DIM, "There is no other session, so nothing was sent") + "\n";
        return Rendered { refusals, ..Rendered::default() };
    }
    Rendered::new(format!("Sent to {}\n", output::format_short_list(&names)))
}

pub fn inbox(dir: &Path, args: &InboxArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let inbox = inbox::inbox(&project, args.name.as_deref(), args.all)?;
    let item = |message: &notifications::Notification| {
        let source =
            message.from.as_ref().map_or(words(message.kind), |name| format!("from {name}"));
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
