//! Shows a long result in the pager that git would use.

use std::io::{IsTerminal, Write};
use std::process::Stdio;

use pcc_core::process::{Process, find_program, variable};

use super::{output, progress, screen};

/// The shell's status for a program that is not installed.
const NOT_FOUND: u8 = 127;

pub fn show(text: &str) {
    progress::end();
    let is_wanted = std::io::stdout().is_terminal() && !text.is_empty();
    let pager = is_wanted.then(|| screen::settings().pager()).flatten();
    if pager.filter(|it| may_exist(it)).and_then(|it| page(&it, text)).is_none() {
        output::print(text);
    }
}

/// Git's default pager is missing from many small systems, which is worth no complaint from the shell.
fn may_exist(pager: &str) -> bool {
    !pager.chars().all(|letter| letter.is_ascii_alphabetic()) || find_program(pager).is_some()
}

fn page(pager: &str, text: &str) -> Option<()> {
    let plain = anstream::adapter::strip_str(text).to_string();
    let text = if screen::has_colour_in_a_pager() { text } else { &plain };
    let or_gits = |name, usual: &str| variable(name).unwrap_or(usual.to_owned());
    let pager = Process::shell_line(pager)
        .env("LESS", or_gits("LESS", "FRX"))
        .env("LV", or_gits("LV", "-c"));
    let (reader, mut writer) = std::io::pipe().ok()?;
    std::thread::scope(|scope| {
        scope.spawn(move || writer.write_all(text.as_bytes()));
        let status = pager.stdin(Stdio::from(reader)).attend(drop).ok()?;
        (status != NOT_FOUND).then_some(())
    })
}
