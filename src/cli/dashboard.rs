//! `git pcc dashboard`, which opens the screen that `crate::tui` draws.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::{Error, Result};
use pcc_repo::project::Project;

use super::Exit;
use super::args::DashboardArgs;
use super::output::{self, Output};
use crate::logging::{self, Repository};
use crate::tui::{self, Alerts};

pub fn dashboard(dir: &Path, args: &DashboardArgs, out: Output) -> Result<ExitCode> {
    if out.json {
        return Err(
            Error::usage("the dashboard has no JSON form").hint("use `git pcc status --json`")
        );
    }
    let project = Project::open(dir)?;
    let git_dir = project.repo.common_dir().to_owned();
    logging::record_failures_as("dashboard".to_owned(), Repository::GitDir(git_dir));

    let alerts = Alerts::new(&project.settings, args.bell, args.notify)?;
    let unfinished = tui::run(project, dir, alerts)
        .inspect_err(|error| logging::record_failure(&error.message))?;
    for command in unfinished {
        output::note(format!("`{command}` goes on in the background"));
    }
    Ok(Exit::when(true))
}
