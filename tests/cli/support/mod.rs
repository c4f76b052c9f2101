//! The helpers that all command-line tests share.
//!
//! A test makes a [`World`], which is a scratch home folder with a repository in it. It runs `git
//! pcc` there with [`World::pcc`], and asserts on the [`Finished`] command.
//!
//! `world` and `local` set up repositories and sessions, and `remote` and `places` add the remote
//! providers. `model` and `forge` are fake servers on loopback, built on `http`. `terminal` runs a
//! program on a pseudo-terminal, `help` reads the program's own help, and `needs` checks that the
//! machine has what a test requires.

#[macro_use]
pub mod forge;
pub mod help;
pub mod http;
mod local;
pub mod model;
pub mod needs;
pub mod places;
pub mod referee;
mod remote;
mod terminal;
mod world;

use std::time::{Duration, Instant};

pub use local::tree;
pub use needs::ignore_failure;
pub use remote::kubectl;
pub use terminal::Terminal;
pub use world::{Finished, World};

/// Defines the tests `name::docker` and `name::native` for each named function. The function takes
/// a world whose runs use that provider.
macro_rules! on_each_provider {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn docker() {
                $crate::support::World::on("docker").map(super::$name);
            }

            #[test]
            fn native() {
                $crate::support::World::on("native").map(super::$name);
            }
        }
    )*};
}

/// Unwraps an `Option`, or returns from the test. Use it only on helpers that call [`needs::need`],
/// which has by then reported what the machine lacks, and has failed the test under CI.
macro_rules! or_leave_out {
    ($found:expr) => {
        match $found {
            Some(value) => value,
            None => return,
        }
    };
}

/// Returns from the test unless the condition holds. Like [`or_leave_out`], it is only for
/// conditions that come from [`needs`].
macro_rules! leave_out_unless {
    ($is_available:expr) => {
        if !$is_available {
            return;
        }
    };
}

/// Polls until the condition holds, and fails the test after two minutes. `what` completes the
/// message "gave up waiting until".
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Turns a JSON list into one line for each item, with the values of `fields` separated by spaces.
pub fn rows(list: &serde_json::Value, fields: &[&str]) -> Vec<String> {
    let items = list.as_array().unwrap_or_else(|| panic!("{list} is no list"));
    let mut rows = Vec::new();
    for item in items {
        let values: Vec<_> =
            fields.iter().map(|name| item[name].to_string().replace('"', "")).collect();
        rows.push(values.join(" "));
    }
    rows
}

/// Deletes a file that may be absent. Any other failure fails the test.
#[track_caller]
pub fn remove_file_if_present(path: impl AsRef<std::path::Path>) {
    if let Err(error) = std::fs::remove_file(&path) {
        let path = path.as_ref().display();
        assert_eq!(error.kind(), std::io::ErrorKind::NotFound, "cannot delete {path}: {error}");
    }
}

/// Asserts that `text` contains `part`, and prints all of the text if it does not.
#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
