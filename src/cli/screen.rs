//! What git's settings say of colour and paging. They are read only once there is styled text to show.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anstream::ColorChoice;
use pcc_core::config::boolean;
use pcc_core::process::variable;
use pcc_git::DisplaySettings;
use rustix::fs::{FileType, fstat};

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The command's folder, and whether its result is a diff.
static COMMAND: OnceLock<(PathBuf, bool)> = OnceLock::new();

pub fn set_command(dir: &Path, is_a_diff: bool) {
    let _ = COMMAND.set((dir.to_owned(), is_a_diff));
}

pub fn settings() -> &'static DisplaySettings {
    static SETTINGS: OnceLock<DisplaySettings> = OnceLock::new();
    SETTINGS.get_or_init(|| DisplaySettings::load(COMMAND.get().map_or(Path::new("."), |it| &it.0)))
}

/// Whether git itself has put a pager on stdout, for `git -p pcc` or `pager.pcc`.
pub fn is_in_gits_pager() -> bool {
    variable("GIT_PAGER_IN_USE").is_some_and(|value| boolean(&value) == Ok(true))
        && fstat(io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo())
}

/// Whether stdout ends on a terminal, which must not be given an agent's control characters.
pub fn is_watched() -> bool {
    io::stdout().is_terminal() || is_in_gits_pager()
}

/// The room for a result. `None` unless it ends on a terminal.
pub fn columns() -> Option<usize> {
    let from_git = || variable("COLUMNS").filter(|_| is_in_gits_pager())?.parse().ok();
    super::output::width(io::stdout()).or_else(from_git).filter(|columns| *columns > 0)
}

pub fn has_colour(stream: Stream) -> bool {
    wants_colour(stream, stream == Stream::Stdout && is_in_gits_pager())
}

pub fn has_colour_in_a_pager() -> bool {
    wants_colour(Stream::Stdout, true)
}

fn wants_colour(stream: Stream, is_paged: bool) -> bool {
    if variable("NO_COLOR").is_some() {
        return false;
    } else if variable("CLICOLOR_FORCE").is_some() {
        return true;
    }
    let is_a_diff = COMMAND.get().is_some_and(|it| it.1);
    let keys = ["color.pcc"].into_iter().chain(is_a_diff.then_some("color.diff"));
    let chosen = keys.chain(["color.ui"]).find_map(|key| settings().get(key));
    let is_off = |value: &str| boolean(value) == Ok(false);
    match chosen.map(str::to_lowercase).as_deref() {
        Some("always") => true,
        Some(value) if value == "never" || is_off(value) => false,
        _ if is_paged => {
            variable("TERM").is_some_and(|name| name != "dumb")
                && !settings().get("color.pager").is_some_and(is_off)
        }
        _ if stream == Stream::Stdout => {
            anstream::Stdout::choice(&io::stdout()) != ColorChoice::Never
        }
        _ => anstream::Stderr::choice(&io::stderr()) != ColorChoice::Never,
    }
}
