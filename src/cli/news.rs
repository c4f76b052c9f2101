//! `git pcc send` and `git pcc inbox`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::units;
use pcc_repo::notifications;
use pcc_repo::project::Project;

use super::Exit;
use super::args::{InboxArgs, SendArgs};
use super::output::{self, BOLD, DIM, Output, hanging, paint, words};

pub fn send(dir: &Path, args: &SendArgs, out: Output) -> Result<ExitCode> {
    let sent = notifications::send(&Project::open(dir)?, &args.name, &args.text.join(" "))?;
    let names: Vec<_> = sent.to.iter().map(ToString::to_string).collect();
    out.result(&sent, || {
        if names.is_empty() {
            String::new()
        } else {
            format!("Sent to {}\n", output::some_of(&names))
        }
    });
    if names.is_empty() {
        output::note("There is no other session, so nothing was sent".to_owned());
    }
    Ok(Exit::when(!names.is_empty()))
}

pub fn inbox(dir: &Path, args: &InboxArgs, out: Output) -> Result<ExitCode> {
    let inbox = notifications::inbox(&Project::open(dir)?, args.name.as_deref(), args.all)?;
    let item = |it: &notifications::Item| {
        let source = it.from.as_ref().map_or(words(it.kind), |name| format!("from {name}"));
        format!(
            "{} {}\n  {}\n",
            paint(BOLD, source),
            paint(DIM, units::age(it.at) + " ago"),
            hanging(&it.text, 2)
        )
    };
    out.result(&inbox, || inbox.messages.iter().map(item).collect());
    if inbox.messages.is_empty() {
        out.advise(format!("Nothing {}for {}", if args.all { "" } else { "new " }, inbox.session));
    }
    Ok(Exit::when(true))
}
