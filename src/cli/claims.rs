//! `git pcc claim`, `release` and `claims`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::claim::Mode;
use pcc_core::error::Result;
use pcc_core::terminal::line;
use pcc_core::{Claim, units};
use pcc_repo::coordination::claims::{self, Request, sentence};
use pcc_repo::project::Project;
use serde_json::json;

use super::Exit;
use super::args::{ClaimArgs, ClaimsArgs, ReleaseArgs};
use super::output::{self, BAD, BOLD, CAUTION, DIM, Output, paint, words};
use super::table::{self, plain};

const MAX_SHOWN: usize = 20;

fn listed(verb: &str, claims: &[Claim], more: impl Fn(&Claim) -> String) -> String {
    match claims.len() {
        0..=MAX_SHOWN => claims
            .iter()
            .map(|it| {
                format!(
                    "{verb} {} {}\n",
                    paint(BOLD, line(&it.target.to_string())),
                    paint(DIM, more(it))
                )
            })
            .collect(),
        all => format!("{verb} {}\n", units::count(all, "target")),
    }
}

pub fn claim(dir: &Path, args: ClaimArgs, out: Output) -> Result<ExitCode> {
    let mode = if args.exclusive { Mode::Exclusive } else { Mode::Advisory };
    let report = claims::claim(
        &Project::open(dir)?,
        &Request { targets: args.targets, mode, reason: args.reason, lifetime: args.ttl },
    )?;
    out.result(&report, || {
        listed("Claimed", &report.claims, |it| {
            format!("({}, for {})", words(it.mode), units::until(it.expires_at))
        })
    });
    for clash in report.conflicts.iter().take(MAX_SHOWN) {
        if clash.blocks {
            _ = output::eprint(&format!("{} {}\n", paint(BAD, "refused:"), sentence(clash)))
        } else {
            output::warn(&sentence(clash))
        }
    }
    if !report.granted {
        output::note("Nothing was claimed. Ask the holder with `git pcc send NAME TEXT`, or take it with `git pcc release --force TARGET`.".to_owned());
    }
    Ok(Exit::when(report.granted))
}

pub fn release(dir: &Path, args: &ReleaseArgs, out: Output) -> Result<ExitCode> {
    let report = claims::release(
        &Project::open(dir)?,
        args.session.as_deref(),
        &args.targets,
        &[],
        args.force,
    )?;
    out.result(&report, || listed("Released", &report.released, |it| format!("({})", it.session)));
    match (report.released.is_empty(), report.refused.first()) {
        (true, Some(claim)) => output::note(format!(
            "{} is claimed by {}; --force releases another session's claim",
            line(&claim.target.to_string()),
            claim.session
        )),
        (true, None) => output::note("There was no such claim".to_owned()),
        (false, _) => {}
    }
    Ok(Exit::when(!report.released.is_empty() || report.refused.is_empty()))
}

pub fn claims(dir: &Path, args: &ClaimsArgs, out: Output) -> Result<ExitCode> {
    let all = claims::list(&Project::open(dir)?, args.session.as_deref(), &args.targets)?;
    let row = |it: &Claim| {
        let mode = match it.mode {
            _ if it.stale => (DIM, "lapsed".to_owned()),
            Mode::Exclusive => (CAUTION, words(it.mode)),
            Mode::Advisory => plain(words(it.mode)),
        };
        let reason = it
            .reason
            .clone()
            .map_or((DIM, if it.automatic { "edited" } else { "-" }.to_owned()), plain);
        [
            (BOLD, it.target.to_string()),
            plain(it.session.to_string()),
            mode,
            plain(units::until(it.expires_at)),
            reason,
        ]
    };
    out.paged(&json!({ "claims": all }), || {
        table::unless_empty(
            ["TARGET", "SESSION", "MODE", "LEFT", "REASON"],
            all.iter().map(row).collect(),
        )
    });
    if all.is_empty() {
        out.advise("No claims. Take one with `git pcc claim TARGET`.");
    }
    Ok(Exit::when(true))
}
