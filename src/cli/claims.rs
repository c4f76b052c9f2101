//! `git pcc claim`, `release` and `claims`, which take, release and list claims on files and symbols.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::claim::Mode;
use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_core::{Claim, units};
use pcc_repo::coordination::claims::{self, Request, describe_clash};
use pcc_repo::project::Project;
use serde_json::json;

use super::Exit;
use super::args::{ClaimArgs, ClaimsArgs, ReleaseArgs};
use super::output::{self, BAD, BOLD, CAUTION, DIM, Output, paint, words};
use super::table::{self, or_dash, plain};

const MAX_SHOWN: usize = 20;

/// Renders a line for each claim with its `detail`, or only their number if there are many.
fn describe_all(verb: &str, claims: &[Claim], detail: impl Fn(&Claim) -> String) -> String {
    if claims.len() > MAX_SHOWN {
        return format!("{verb} {}\n", units::count_noun(claims.len(), "target"));
    }
    let mut text = String::new();
    for claim in claims {
        let target = paint(BOLD, escape_line(&claim.target.to_string()));
        text += &format!("{verb} {target} {}\n", paint(DIM, detail(claim)));
    }
    text
}

pub fn claim(dir: &Path, args: ClaimArgs, out: Output) -> Result<ExitCode> {
    let mode = if args.exclusive { Mode::Exclusive } else { Mode::Advisory };
    let project = Project::open(dir)?;
    let report = claims::claim(
        &project,
        &Request { targets: args.targets, mode, reason: args.reason, lifetime: args.ttl },
    )?;
    out.result(&report, || {
        describe_all("Claimed", &report.claims, |claim| {
            let time_left = units::format_time_until(claim.expires_at, project.now());
            format!("({}, for {time_left})", words(claim.mode))
        })
    });
    for clash in report.conflicts.iter().take(MAX_SHOWN) {
        if clash.blocks {
            output::eprint(&format!(
                "{} {}\n",
                paint(BAD, "refused:"),
                describe_clash(clash, project.now())
            ));
        } else {
            output::warn(&describe_clash(clash, project.now()))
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
    out.result(&report, || {
        describe_all("Released", &report.released, |claim| format!("({})", claim.session))
    });
    match (report.released.is_empty(), report.refused.first()) {
        (true, Some(claim)) => output::note(format!(
            "{} is claimed by {}; --force releases another session's claim",
            escape_line(&claim.target.to_string()),
            claim.session
        )),
        (true, None) => output::note("There was no such claim".to_owned()),
        (false, _) => {}
    }
    Ok(Exit::when(!report.released.is_empty() || report.refused.is_empty()))
}

pub fn claims(dir: &Path, args: &ClaimsArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let all = claims::list(&project, args.session.as_deref(), &args.targets)?;
    let row = |claim: &Claim| {
        let mode = match claim.mode {
            _ if claim.stale => (DIM, "lapsed".to_owned()),
            Mode::Exclusive => (CAUTION, words(claim.mode)),
            Mode::Advisory => plain(words(claim.mode)),
        };
        let reason = match &claim.reason {
            Some(reason) => plain(reason),
            None if claim.automatic => (DIM, "edited".to_owned()),
            None => or_dash(None),
        };
        [
            (BOLD, claim.target.to_string()),
            plain(claim.session.to_string()),
            mode,
            plain(units::format_time_until(claim.expires_at, project.now())),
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
