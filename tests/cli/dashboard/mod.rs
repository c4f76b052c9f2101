//! `dashboard`, on a terminal of 80 by 24.

mod actions;
mod reviewing;
mod terminal;
mod watching;

use crate::support::{Terminal, World, eventually};

pub struct Dashboard(Terminal);

impl Dashboard {
    pub fn open(world: &World, flags: &[&str]) -> Self {
        let mut command = world.command("git-pcc");
        let mut it = Self(Terminal::run(command.arg("dashboard").args(flags), 24, 80));
        it.wait_for("NAME");
        it
    }

    /// With one space between words.
    fn lines(&mut self) -> Vec<String> {
        let words = |row: String| row.split_whitespace().collect::<Vec<_>>().join(" ");
        self.0.screen().rows(0, u16::MAX / 2).map(words).collect()
    }

    #[track_caller]
    fn wait_until(&mut self, what: &str, is_so: impl Fn(&[String]) -> bool) {
        eventually(what, || is_so(&self.lines()));
    }

    /// For one line that has all the parts between the stars.
    #[track_caller]
    pub fn wait_for(&mut self, pattern: &str) {
        let matches = |line: &String| pattern.split('*').all(|part| line.contains(part));
        self.wait_until(&format!("the screen shows {pattern:?}"), |all| all.iter().any(matches));
    }

    #[track_caller]
    fn press(&mut self, keys: &str, then: &str) {
        self.0.press(keys);
        self.wait_for(then);
    }

    #[track_caller]
    fn select(&mut self, name: &str) {
        let is_its = |line: &String| line.trim_start_matches('▸').starts_with(&format!("{name} "));
        self.wait_until(&format!("{name} is listed"), |all| all.iter().any(is_its));
        let row = self.lines().iter().position(is_its).unwrap();
        self.press(&("k".repeat(20) + &"j".repeat(row - 2)), &format!("▸{name} "));
    }

    #[track_caller]
    fn confirm(&mut self, key: &str, preview: &str, result: &str) {
        self.press(key, preview);
        self.wait_for("y confirm");
        self.press("y", result);
    }

    #[track_caller]
    fn assert_gone(&mut self, status: i32) {
        assert_eq!(self.0.finish(), status);
        let screen = self.0.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
    }

    #[track_caller]
    pub fn quit(&mut self) {
        self.0.press("q");
        self.assert_gone(0);
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.screen().contents());
            let _ = self.0.child.kill();
        }
    }
}
