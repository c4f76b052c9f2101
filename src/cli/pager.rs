//! Shows a long result in the pager that git would use.

use std::io::{IsTerminal, Write};
use std::process::Stdio;

use pcc_core::error::OrLog;
use pcc_core::process::{Process, env_var, find_program};

use super::{output, progress, screen};

/// The shell's status for a program that is not installed.
const NOT_FOUND: u8 = 127;

pub fn show(text: &str) {
    progress::end();
    if std::io::stdout().is_terminal()
        && !text.is_empty()
        && let Some(pager) = screen::settings().pager()
        && may_exist(&pager)
        && run_pager(&pager, text)
    {
        return;
    }
    output::print(text);
}

/// Returns false for a plain program name that is not installed.
///
/// Git's default pager is missing from many small systems, which is worth no complaint from the shell.
fn may_exist(pager: &str) -> bool {
    !pager.chars().all(|letter| letter.is_ascii_alphabetic()) || find_program(pager).is_some()
}

/// Shows the text in a pager. Returns false if the pager could not be run.
fn run_pager(pager: &str, text: &str) -> bool {
    let plain = anstream::adapter::strip_str(text).to_string();
    let text = if screen::has_colour_in_a_pager() { text } else { &plain };
    let variable_or = |name, gits_default: &str| env_var(name).unwrap_or(gits_default.to_owned());
    let pager = Process::shell_line(pager)
        .env("LESS", variable_or("LESS", "FRX"))
        .env("LV", variable_or("LV", "-c"));

    let Some((reader, mut writer)) = std::io::pipe().or_log("cannot create a pipe") else {
        return false;
    };
    std::thread::scope(|scope| {
        scope.spawn(move || writer.write_all(text.as_bytes()).or_trace("the pager has exited"));
        let status = pager.stdin(Stdio::from(reader)).run_on_terminal(drop);
        status.or_log("cannot run the pager").is_some_and(|status| status != NOT_FOUND)
    })
}
