//! `git pcc dashboard`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::{Error, Result};
use pcc_repo::project::Project;

use super::Exit;
use super::args::DashboardArgs;
use super::output::{self, Output};
use crate::tui::{self, Alerts};

pub fn dashboard(dir: &Path, args: &DashboardArgs, out: Output) -> Result<ExitCode> {
    if out.json {
        return Err(
            Error::usage("the dashboard has no JSON form").hint("use `git pcc status --json`")
        );
    }
    let project = Project::open(dir)?;
    let alerts = Alerts::new(&project.settings, args.bell, args.notify)?;
    for command in tui::run(project, dir, alerts)? {
        output::note(format!("`{command}` goes on in the background"));
    }
    Ok(Exit::when(true))
}
