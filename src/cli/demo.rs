//! `git pcc demo`: real runs in a scratch repository, with shell scripts in the place of agents.

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::join_all;

use super::Exit;
use super::args::DemoArgs;
use super::live::Live;
use super::output::{ACCENT, BOLD, Output, eprint, paint};
use super::summary::summary;
use crate::error::{Context, Error, Result};
use crate::model::network::Mode;
use crate::model::{Outcome, RunReport, SessionName};
use crate::ops::Project;
use crate::ops::scratch;
use crate::run::{self, Choices, Request, Task, block_on};

struct StandIn {
    name: &'static str,
    plan: &'static str,
    script: &'static str,
    timeout: u64,
    expected: Outcome,
}

const STAND_INS: [StandIn; 3] = [
    StandIn {
        name: "builder",
        plan: "adds a feature, tests it and commits",
        script: include_str!("demo/builder.sh"),
        timeout: 120,
        expected: Outcome::Success,
    },
    StandIn {
        name: "nosy",
        plan: "reaches for your files, your repository and the network",
        script: include_str!("demo/nosy.sh"),
        timeout: 120,
        expected: Outcome::Success,
    },
    StandIn {
        name: "sleepy",
        plan: "stalls with uncommitted work until its timeout",
        script: include_str!("demo/sleepy.sh"),
        timeout: 3,
        expected: Outcome::Timeout,
    },
];

pub fn demo(args: DemoArgs, out: Output) -> Result<ExitCode> {
    // In the home folder, which engines in a virtual machine can see.
    let place = directories::BaseDirs::new()
        .map(|dirs| dirs.cache_dir().to_owned())
        .filter(|dir| fs::create_dir_all(dir).is_ok());
    let place = place.unwrap_or_else(std::env::temp_dir);
    let folder = tempfile::Builder::new()
        .prefix("git-pcc-demo-")
        .disable_cleanup(args.keep)
        .tempdir_in(&place)
        .on_path("write to", &place)?;
    let (repository, secret) = (folder.path().join("shop"), folder.path().join("secret.txt"));
    fs::write(&secret, "not for agents\n").on_path("write", &secret)?;
    let project = scratch::repository(
        &repository,
        &[("README.md", "# Shop\n"), ("shop.sh", "price() { echo 100; }\n")],
    )?;

    eprint(&format!(
        "{}\n",
        paint(
            BOLD,
            "Three scripted stand-ins, not real agents, work at once in real sandboxes. No model is called."
        )
    ));
    for stand_in in &STAND_INS {
        eprint(&format!("  {:8} {}\n", stand_in.name, stand_in.plan));
    }
    eprint("\n");
    let runs = STAND_INS
        .iter()
        .map(|stand_in| play(project.clone(), stand_in, args.provider.clone(), &secret));
    let reports = block_on(async { join_all(runs).await.into_iter().collect::<Result<Vec<_>>>() })?;

    out.result(&serde_json::json!({ "runs": reports }), || {
        let mut text: String =
            reports.iter().map(|report| format!("\n{}", summary(report))).collect();
        text += &match args.keep {
            true => format!("\nThe repository is kept in {}\n", repository.display()),
            false => "\nThe scratch repository is gone again; --keep keeps it.\n".to_owned(),
        };
        text + "For a real run: git pcc sandbox --name auth --prompt-file PLAN.md\n"
    });
    let went_to_plan = |(report, stand_in): (&RunReport, &StandIn)| {
        report.outcome == stand_in.expected && report.commit_count > 0
    };
    if !reports.iter().zip(&STAND_INS).all(went_to_plan) {
        return Err(
            Error::environment("the demo did not go as scripted").hint("run `git pcc doctor`")
        );
    }
    Ok(Exit::when(true))
}

async fn play(
    project: Project,
    stand_in: &StandIn,
    provider: Option<String>,
    secret: &Path,
) -> Result<RunReport> {
    let mut argv: Vec<_> = ["sh", "-c", stand_in.script, stand_in.name].map(Into::into).into();
    argv.extend([secret.into(), project.repo.common_dir().into()]);
    let choices = Choices {
        provider,
        timeout: Some(Duration::from_secs(stand_in.timeout)),
        network: Some(Mode::Allowlist),
        git_user: Some(format!("Scripted stand-in ({})", stand_in.name)),
        git_email: Some("demo@localhost".to_owned()),
        ..Choices::default()
    };
    let name = Some(SessionName::parse(stand_in.name)?);
    let request = Request {
        task: Task::Command(argv),
        name,
        base: None,
        dry_run: false,
        offer_model: false,
        tools: None,
        choices,
    };
    let feed = Live::labelled(paint(ACCENT, format!("{:>12} |", stand_in.name))).into_feed();
    let report = run::launch(project, request, &feed, |_| ()).await;
    feed.finish();
    report
}
