//! Takes random histories of ordinary work through `land`, `rebase`, `undo` and `cleanup`, and
//! checks each command with plain git. Every line that anyone writes is unique, so a line that is
//! lost, doubled or misplaced is noticed. Such a line is called a mark.
//!
//! `stories` turns a seed into `steps`. `user` takes the user's steps, and `commands` runs
//! git-pcc's. `model` holds what the user intended, and `oracle` reads what is really there.
//! `invariants` and `liveness` compare the two, and `effects` then updates the model.
//!
//! `docs/testing.md` describes the variables that make a long run.

mod commands;
mod editor;
mod effects;
mod failure;
mod history;
mod invariants;
mod liveness;
mod model;
mod oracle;
mod record;
mod steps;
mod stories;
mod tally;
mod user;

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs, thread};

use failure::Failure;
use history::{History, Setup};
use tally::Tally;

use crate::support::needs::need;

/// How many histories run by default.
const QUICK_HISTORIES: u64 = 52;

/// The events that a run of at least [`QUICK_HISTORIES`] must contain. Without one of them, it has
/// not tested what it is meant to.
const MUST_OCCUR: &[&str] = &[
    "user: amend",
    "user: equal patch",
    "user: foreign worktree",
    "user: landed line deleted on main",
    "user: merge by hand",
    "user: pull that rebased main",
    "user: revert of a landing",
    "outcome of land: check_failed",
    "outcome of land: several landed",
    "outcome of land: idle session rebased",
    "outcome of land: landed again",
    "outcome of land: landed again after a revert",
    "outcome of land: landed from a stack",
    "outcome of land: main caught up with its upstream",
    "outcome of land: pushed",
    "sure answer: is cleaned up",
    "sure answer: is rebased",
    "sure answer: is undone",
    "sure answer: lands",
];

#[test]
fn no_line_is_dropped_doubled_or_misattributed() {
    let first_seed = number_from_env("PCC_SEED", 1);
    let histories = number_from_env("PCC_HISTORIES", QUICK_HISTORIES);
    let workers = number_from_env("PCC_WORKERS", 1);
    assert!(histories > 0 && workers > 0, "PCC_HISTORIES and PCC_WORKERS must be at least 1");
    let setup = match env::var_os("PCC_PROGRAM") {
        None => Setup::new(PathBuf::from(env!("CARGO_BIN_EXE_git-pcc")), true),
        Some(path) => {
            let program = fs::canonicalize(&path).unwrap_or_else(|error| {
                panic!("PCC_PROGRAM names {path:?}, which cannot be read: {error}")
            });
            let has_push =
                need(history::knows_push(&program), "`land --push`, and lands without it");
            Setup::new(program, has_push)
        }
    };

    let started = AtomicU64::new(0);
    let tally = Mutex::new(Tally::default());
    thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(|| {
                loop {
                    let index = started.fetch_add(1, Ordering::Relaxed);
                    if index >= histories {
                        break;
                    }
                    play(&setup, first_seed + index, histories == 1, &tally);
                }
            });
        }
    });

    let tally = tally.into_inner().unwrap();
    println!("{tally}");
    assert_eq!(tally.failures(), 0, "some histories failed; their seeds and steps are above");
    if histories >= QUICK_HISTORIES {
        let missing: Vec<_> =
            MUST_OCCUR.iter().filter(|event| !tally.events.contains_key(**event)).collect();
        assert!(missing.is_empty(), "no history had {missing:?}; run more with PCC_HISTORIES");
    }
}

/// Runs the history of one seed, prints its steps if it fails, and adds it to the tally.
fn play(setup: &Setup, seed: u64, always_prints: bool, tally: &Mutex<Tally>) {
    let mut history = History::new(setup, seed);
    let failure = history.play(seed).err();
    if let Some(Failure { invariant, detail }) = &failure {
        println!("# Seed {seed} breaks {invariant:?}: {detail}\n{}\n", history.replay());
    } else if always_prints {
        println!("# Seed {seed} passes.\n{}\n", history.replay());
    }
    tally.lock().unwrap().add(seed, history.events, failure.map(|failure| failure.invariant));
}

pub fn number_from_env(variable: &str, default: u64) -> u64 {
    let Ok(text) = env::var(variable) else { return default };
    text.parse().unwrap_or_else(|_| panic!("{variable} is {text:?}, and must be a whole number"))
}
