//! `git pcc install` and `git pcc uninstall`, which set up and remove the hooks and the other integrations.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::{Error, Result};
use pcc_core::terminal::escape_line;
use pcc_repo::install::{self, Direction, Part, PartReport, Report, Request, Shell};
use pcc_repo::project::Project;

use super::Exit;
use super::args::{InstallArgs, PartsArgs};
use super::help::manual;
use super::output::{self, BOLD, DIM, GOOD, Output, paint};

fn part_name(part: Part) -> &'static str {
    match part {
        Part::GitHooks => "git hooks",
        Part::MergeDriver => "merge driver",
        Part::ClaudeHooks => "Claude Code hooks",
        Part::Mcp => "MCP server",
        Part::Alias => "shell alias",
        Part::ManPage => "man page",
    }
}

/// Returns the parts that the flags name, which may be none.
fn named_parts(args: &PartsArgs) -> Vec<Part> {
    let mut parts = Vec::new();
    if args.all || args.hooks {
        parts.extend([Part::GitHooks, Part::MergeDriver, Part::ClaudeHooks]);
    }
    if args.all || args.mcp {
        parts.push(Part::Mcp);
    }
    if args.all || args.alias || args.shell.is_some() {
        parts.push(Part::Alias);
    }
    if args.all || args.man {
        parts.push(Part::ManPage);
    }
    parts
}

/// Returns the parts that the flags name, or else the default ones.
fn parts_or_default(args: &PartsArgs, with_alias: bool, with_man_page: bool) -> Vec<Part> {
    let named = named_parts(args);
    if !named.is_empty() {
        return named;
    }

    let mut parts = vec![Part::GitHooks, Part::MergeDriver, Part::ClaudeHooks, Part::Mcp];
    if with_alias {
        parts.push(Part::Alias);
    }
    if with_man_page {
        parts.push(Part::ManPage);
    }
    parts
}

/// Opens the repository to install into. Returns `None` for `--global`, and for parts that need no repository.
fn open_project(dir: &Path, args: &PartsArgs) -> Result<Option<Project>> {
    if args.global {
        return Ok(None);
    }
    let parts = named_parts(args);
    let needs_no_repository = |part: &Part| [Part::Alias, Part::ManPage].contains(part);
    if !parts.is_empty() && parts.iter().all(needs_no_repository) {
        return Project::around(dir);
    }
    Project::open(dir)
        .map(Some)
        .map_err(|error| error.hint("run this inside a git repository, or add --global"))
}

pub fn install(dir: &Path, args: &InstallArgs, out: Output) -> Result<ExitCode> {
    let project = open_project(dir, &args.parts)?;
    let flags = &args.parts;
    let mut parts = parts_or_default(
        flags,
        (args.status || args.interactive) && Shell::login_shell().is_ok(),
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
            && report.parts.iter().any(|part| part.part == wanted && !part.changed.is_empty())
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
    let project = open_project(dir, flags)?;
    let leaves_man_page =
        named_parts(flags).is_empty() && install::is_man_page_needed_elsewhere(project.as_ref());
    let parts = parts_or_default(
        flags,
        install::was_alias_installed_from(project.as_ref()),
        !leaves_man_page,
    );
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
        install::release_man_page(project.as_ref())?;
        out.advise(
            "The man page stays for your other repositories; `git pcc uninstall --man` removes it",
        );
    }
    Ok(Exit::when(true))
}

/// Prints a line for each part, with the word that `state_of` gives it.
fn show(
    report: &Report,
    out: Output,
    state_of: impl Fn(&PartReport) -> &'static str,
    lists_files: bool,
) {
    let describe = |part: &PartReport| {
        let state = match state_of(part) {
            "not installed" if part.installed_globally => "only by --global",
            state => state,
        };
        let state = paint(if part.installed { GOOD } else { DIM }, format!("{state:17}"));
        let name = paint(BOLD, format!("{:17}", part_name(part.part)));

        let mut text = format!("{name}  {state}  {}\n", escape_line(&part.location));
        if lists_files {
            for file in &part.changed {
                text += &format!("    {}\n", escape_line(file));
            }
        }
        text
    };
    out.result(report, || report.parts.iter().map(describe).collect());
    output::warn_all(&report.warnings);
}

/// Asks about each part, and returns those that the user wants.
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
                output::ask(&format!("Install the {}, {purpose}? [Y/n] ", part_name(part)))
            else {
                return Err(Error::usage("there was no answer").hint(
                    "nothing was changed; to choose without questions, see `git pcc install -h`",
                ));
            };
            match &*answer {
                "" | "y" | "yes" => {
                    wanted.push(part);
                    break;
                }
                "n" | "no" => break,
                _ => {}
            }
        }
    }
    Ok(wanted)
}
