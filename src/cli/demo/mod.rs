//! `git pcc demo`: real runs and a real backlog in scratch repositories, with shell scripts in the place of agents.

mod backlog;
mod isolation;

use std::fs;
use std::process::ExitCode;

use pcc_core::ProviderChoice;
use pcc_core::error::{Context, Error, Result};
use pcc_core::network::Mode;
use pcc_run::RunOptions;
use pcc_workflow::scratch;

use super::args::DemoArgs;
use super::output::{self, BOLD, Output, eprint, paint};
use super::summary::summary;
use super::{Exit, task_table};

fn announce(text: &str) {
    eprint(&format!("\n{}\n", paint(BOLD, text)));
}

fn run_options(provider: Option<ProviderChoice>) -> RunOptions {
    RunOptions {
        provider,
        network: Some(Mode::Allowlist),
        template: Some("none".to_owned()),
        git_user: Some("Scripted stand-in".to_owned()),
        git_email: Some("demo@localhost".to_owned()),
        ..RunOptions::default()
    }
}

pub fn demo(args: DemoArgs, out: Output) -> Result<ExitCode> {
    // The repositories go in the home folder, which engines in a virtual machine can see.
    let parent = directories::BaseDirs::new()
        .map(|dirs| dirs.cache_dir().to_owned())
        .filter(|dir| fs::create_dir_all(dir).is_ok());
    let parent = parent.unwrap_or_else(std::env::temp_dir);
    let folder = tempfile::Builder::new()
        .prefix("git-pcc-demo-")
        .disable_cleanup(args.keep)
        .tempdir_in(&parent)
        .on_path("write to", &parent)?;
    let secret = folder.path().join("secret.txt");
    let print = |text: String| !out.json && output::print(&text);
    fs::write(&secret, "not for agents\n").on_path("write", &secret)?;

    let shop = scratch::create_repository(
        &folder.path().join("shop"),
        &[("README.md", "# Shop\n"), ("shop.sh", "price() { echo 100; }\n")],
        &[],
    )?;
    let (runs, was_isolated) = isolation::show(&shop, args.provider, &secret)?;
    print(runs.iter().map(|run| format!("\n{}", summary(run))).collect());

    let report = backlog::show(&folder.path().join("fees"), args.provider)?;
    print(format!("\n{}", task_table::describe(&report.backlog)));
    let surprise = backlog::surprise(&report);
    if !was_isolated || surprise.is_some() {
        let why = surprise
            .map(|row| format!(": {}: {}", row.name, row.short_detail()))
            .unwrap_or_default();
        return Err(Error::environment(format!("the demo did not go as scripted{why}"))
            .hint("run `git pcc doctor`"));
    }
    out.result(&serde_json::json!({ "runs": runs, "tasks": report.backlog.tasks }), || {
        let kept = match args.keep {
            true => format!("The repositories are kept in {}", folder.path().display()),
            false => "The scratch repositories are gone again; --keep keeps them.".to_owned(),
        };
        format!("\nMain has the work of seven tasks, and passed its check after each landing. {kept}\nFor real work: git pcc work --task-file TODO.md --land --check COMMAND --budget 10\n")
    });
    Ok(Exit::when(true))
}
