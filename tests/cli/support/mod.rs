//! A sealed world for each test, and servers on loopback for what would lie across the internet.

pub mod github;
pub mod help;
pub mod http;
mod local;
pub mod model;
pub mod needs;
pub mod places;
mod remote;
mod terminal;
mod world;

use std::time::{Duration, Instant};

pub use local::tree;
pub use remote::kubectl;
pub use terminal::Terminal;
pub use world::{Finished, World};

/// Makes `name::docker` and `name::native` from a function that takes a world set to that provider.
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

/// The value, or the end of a test that has said what it lacks.
macro_rules! or_leave_out {
    ($found:expr) => {
        match $found {
            Some(value) => value,
            None => return,
        }
    };
}

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// One line for each item of a list: the fields' values, with spaces between.
pub fn rows(list: &serde_json::Value, fields: &[&str]) -> Vec<String> {
    let row = |it: &serde_json::Value| {
        fields
            .iter()
            .map(|name| it[name].to_string().replace('"', ""))
            .collect::<Vec<_>>()
            .join(" ")
    };
    list.as_array().unwrap_or_else(|| panic!("{list} is no list")).iter().map(row).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
