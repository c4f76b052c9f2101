//! `git pcc install` and `git pcc uninstall`.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::{Error, Result};
use pcc_core::terminal::line;
use pcc_repo::install::{self, Direction, Part, PartReport, Report, Request, Shell};
use pcc_repo::project::Project;

use super::Exit;
use super::args::{InstallArgs, PartsArgs};
use super::help::manual;
use super::output::{self, BOLD, DIM, GOOD, Output, paint};

fn name(part: Part) -> &'static str {
    match part {
        Part::GitHooks => "git hooks",
        Part::MergeDriver => "merge driver",
        Part::ClaudeHooks => "Claude Code hooks",
        Part::Mcp => "MCP server",
        Part::Alias => "shell alias",
        Part::ManPage => "man page",
    }
}

/// Empty if no flag names any.
fn chosen(args: &PartsArgs) -> Vec<Part> {
    let flags = [
        (args.hooks, Part::GitHooks),
        (args.hooks, Part::MergeDriver),
        (args.hooks, Part::ClaudeHooks),
        (args.mcp, Part::Mcp),
        (args.alias || args.shell.is_some(), Part::Alias),
        (args.man, Part::ManPage),
    ];
    flags
        .into_iter()
        .filter_map(|(is_given, part)| (is_given || args.all).then_some(part))
        .collect()
}

fn or_usual(parts: Vec<Part>, with_alias: bool, with_man_page: bool) -> Vec<Part> {
    let usual = [Part::GitHooks, Part::MergeDriver, Part::ClaudeHooks, Part::Mcp]
        .into_iter()
        .chain(with_alias.then_some(Part::Alias))
        .chain(with_man_page.then_some(Part::ManPage));
    if parts.is_empty() { usual.collect() } else { parts }
}

/// The alias and the man page need no repository.
fn scope(dir: &Path, args: &PartsArgs) -> Result<Option<Project>> {
    let parts = chosen(args);
    let is_the_users = |part: &Part| [Part::Alias, Part::ManPage].contains(part);
    match (args.global, !parts.is_empty() && parts.iter().all(is_the_users)) {
        (true, _) => Ok(None),
        (false, true) => Project::around(dir),
        (false, false) => Project::open(dir)
            .map(Some)
            .map_err(|error| error.hint("run this inside a git repository, or add --global")),
    }
}

pub fn install(dir: &Path, args: &InstallArgs, out: Output) -> Result<ExitCode> {
    let project = scope(dir, &args.parts)?;
    let flags = &args.parts;
    let mut parts = or_usual(
        chosen(flags),
        (args.status || args.interactive) && Shell::of_the_user().is_ok(),
        true,
    );
    parts.retain(|part| ![Part::GitHooks, Part::MergeDriver].contains(part) || project.is_some());
    if args.interactive {
        parts = ask_about(parts)?;
    }
    let dry_run = flags.dry_run || args.status;
    let report = install::install(&Request {
        project: project.as_ref(),
        parts,
        shell: flags.shell,
        man_page: &manual::page(),
        direction: Direction::Install,
        dry_run,
    })?;
    show(
        &report,
        out,
        |part| match (part.installed, part.changed.is_empty()) {
            (true, _) if args.status => "installed",
            (false, _) if args.status => "not installed",
            (true, true) => "already installed",
            (true, false) => "installed",
            (false, _) => "would install",
        },
        flags.dry_run,
    );
    let is_new = |wanted| {
        !dry_run
            && !out.json
            && report.parts.iter().any(|it| it.part == wanted && !it.changed.is_empty())
    };
    if is_new(Part::Alias) {
        output::note("Open a new shell to use `claude` and `pcd NAME`".to_owned());
    }
    if is_new(Part::ClaudeHooks) || is_new(Part::Mcp) {
        output::note(
            "Claude Code reads these when it next starts; `git pcc uninstall` takes them out"
                .to_owned(),
        );
    }
    Ok(Exit::when(true))
}

pub fn uninstall(dir: &Path, flags: &PartsArgs, out: Output) -> Result<ExitCode> {
    let project = scope(dir, flags)?;
    let leaves_man_page =
        chosen(flags).is_empty() && install::is_manual_wanted_elsewhere(project.as_ref());
    let parts =
        or_usual(chosen(flags), install::alias_came_from(project.as_ref()), !leaves_man_page);
    let request = Request {
        project: project.as_ref(),
        parts,
        shell: flags.shell,
        man_page: "",
        direction: Direction::Uninstall,
        dry_run: flags.dry_run,
    };
    show(
        &install::install(&request)?,
        out,
        |part| match (part.installed, part.changed.is_empty()) {
            (true, _) => "would remove",
            (false, true) => "not installed",
            (false, false) => "removed",
        },
        flags.dry_run,
    );
    if leaves_man_page && !flags.dry_run {
        install::leave_manual(project.as_ref())?;
        out.advise(
            "The man page stays for your other repositories; `git pcc uninstall --man` removes it",
        );
    }
    Ok(Exit::when(true))
}

fn show(
    report: &Report,
    out: Output,
    state: impl Fn(&PartReport) -> &'static str,
    lists_files: bool,
) {
    let describe = |part: &PartReport| {
        let state = paint(
            if part.installed { GOOD } else { DIM },
            format_args!(
                "{:17}",
                if part.installed_globally && state(part) == "not installed" {
                    "only by --global"
                } else {
                    state(part)
                }
            ),
        );
        let files =
            part.changed.iter().filter(|_| lists_files).map(|file| format!("    {}\n", line(file)));
        format!(
            "{}  {state}  {}\n",
            paint(BOLD, format_args!("{:17}", name(part.part))),
            line(&part.location)
        ) + &files.collect::<String>()
    };
    out.result(report, || report.parts.iter().map(describe).collect());
    output::warn_all(&report.warnings);
}

fn ask_about(parts: Vec<Part>) -> Result<Vec<Part>> {
    if !std::io::stdin().is_terminal() {
        return Err(Error::usage("--interactive needs a terminal")
            .hint("choose with --hooks, --mcp, --alias, --man or --all"));
    }
    let mut wanted = Vec::new();
    for part in parts {
        let purpose = match part {
            Part::GitHooks => "beside your own",
            Part::MergeDriver => "which resolves conflicts by the structure of the code",
            Part::ClaudeHooks => "for status and for snapshots after each turn",
            Part::Mcp => "so that agents can see each other",
            Part::Alias => "so that `claude` runs `git pcc start`",
            Part::ManPage => "for `git pcc --help`",
        };
        loop {
            let Some(answer) =
                output::ask(&format!("Install the {}, {purpose}? [Y/n] ", name(part)))
            else {
                return Err(Error::usage("there was no answer").hint(
                    "nothing was changed; to choose without questions, see `git pcc install -h`",
                ));
            };
            match &*answer {
                "" | "y" | "yes" => break wanted.push(part),
                "n" | "no" => break,
                _ => {}
            }
        }
    }
    Ok(wanted)
}
