//! Parses the arguments, and turns a mistake in them into an error with a next step.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches};
use pcc_agent::arguments::is_surely_a_subcommand;
use pcc_core::error::{Error, Result};

use super::args::{Cli, Command, MergeFileArgs, RunArgs};
use super::{help, output};

/// Parses the arguments. Returns `None` after it has printed help or the version.
pub fn parse(mut args: Vec<OsString>) -> Result<Option<Cli>> {
    if let Some(cli) = parse_merge_driver_call(&args) {
        return Ok(Some(cli));
    }
    if let Some(index) = start_of_agent_arguments(&args) {
        args.insert(index, "--".into());
    }
    let matches = match Cli::command().try_get_matches_from(&args) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() => return Err(explain(&error, &args)),
        Err(short_help) => {
            let full_help = help::command().try_get_matches_from(&args).err().unwrap_or(short_help);
            output::print(&full_help.render().ansi().to_string());
            return Ok(None);
        }
    };
    // clap would silently drop `--network none` in `sandbox --network none run`.
    if let Some(("sandbox", sandbox)) = matches.subcommand()
        && let Some(verb) = sandbox.subcommand_name()
    {
        let own = RunArgs::augment_args(clap::Command::default());
        let is_given = |arg: &&clap::Arg| {
            sandbox.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
        };
        if let Some(flag) = own.get_arguments().find(is_given).and_then(clap::Arg::get_long) {
            return Err(Error::usage(format!("--{flag} cannot come before '{verb}'"))
                .hint(format!("see `git pcc sandbox {verb} -h`")));
        }
    }
    Cli::from_arg_matches(&matches).map(Some).map_err(|error| explain(&error, &args))
}

/// Parses a call of the merge driver without the other commands. Git calls it for each file, and building the full_help
/// parser takes as long as a small merge.
fn parse_merge_driver_call(args: &[OsString]) -> Option<Cli> {
    let own = args.get(1..).filter(|own| own.first().is_some_and(|name| name == "merge-file"))?;
    let matches = MergeFileArgs::augment_args(clap::Command::default()).try_get_matches_from(own);
    let command = Command::MergeFile(MergeFileArgs::from_arg_matches(&matches.ok()?).ok()?);
    Some(Cli { repo: None, json: false, verbose: false, command: Some(command) })
}

/// Returns the index index which the arguments for Claude Code begin, if no `--` says so.
///
/// With `alias claude='git pcc start'`, Claude Code's own flags and subcommands come without `--`.
fn start_of_agent_arguments(args: &[OsString]) -> Option<usize> {
    if args.get(1)? != "start" || args.iter().any(|arg| arg == "--") {
        return None;
    }
    let mut command = Cli::command();
    command.build();
    let flags: Vec<&clap::Arg> = command.find_subcommand("start")?.get_arguments().collect();
    let is_for_the_agent = |arg: &OsString| {
        let word = arg.to_string_lossy();
        match word.strip_prefix("--").and_then(|long| long.split('=').next()) {
            Some(long) => flags.iter().all(|flag| flag.get_long() != Some(long)),
            None => {
                word.starts_with('-')
                    && !["-h", "-C"].iter().any(|ours| word.starts_with(ours))
                    && (word != "-v" || args.len() == 3)
            }
        }
    };

    let rest = &args[2..];
    let has_our_flag = rest.iter().any(|arg| {
        arg.to_string_lossy().starts_with("--") && !is_for_the_agent(arg) && arg != "--json"
    });
    let index = if is_surely_a_subcommand(rest) && !has_our_flag {
        Some(0)
    } else {
        rest.iter().position(is_for_the_agent)
    };
    index.map(|index| index + 2)
}

/// Looks for `--json` in arguments that could not be parsed, so that the error is printed as JSON.
pub fn asks_for_json() -> bool {
    std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json")
}

/// Adds a pointer to the list of commands, for someone who has typed `git pcc` alone and may be new to it.
pub fn with_hint_about_commands(error: Error) -> Error {
    let hint = format!("{}\n`git pcc -h` lists the commands", error.next_step());
    error.hint(hint)
}

/// Turns clap's error into one with a next step.
fn explain(error: &clap::Error, args: &[OsString]) -> Error {
    let root = Cli::command();
    let words = args.iter().skip(1).filter_map(|arg| arg.to_str());
    let named =
        help::named_by(&root, words.skip_while(|word| root.find_subcommand(word).is_none()));
    let command = [&["git pcc"], &named[..]].concat().join(" ");
    if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let inner = named.iter().try_fold(&root, |outer, name| outer.find_subcommand(name));
        let verbs = inner
            .into_iter()
            .flat_map(|command| command.get_subcommands())
            .map(|command| command.get_name());
        let verbs = verbs.collect::<Vec<_>>().join(", ");
        return Error::usage(format!("`{command}` needs one of these: {verbs}"))
            .hint(format!("see `{command} -h`"));
    }

    let text = error.to_string();
    let message = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let similar = [ContextKind::SuggestedSubcommand, ContextKind::SuggestedArg]
        .into_iter()
        .find_map(|kind| error.get(kind));
    let is_stray_word = error.kind() == ErrorKind::InvalidSubcommand
        || error.kind() == ErrorKind::UnknownArgument
            && error
                .get(ContextKind::InvalidArg)
                .is_some_and(|arg| !arg.to_string().starts_with('-'));
    let is_text_with_a_dash = error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::InvalidArg).is_some_and(|arg| {
            let arg = arg.to_string();
            let after_dash = arg.strip_prefix('-').unwrap_or_default();
            after_dash.starts_with(|letter: char| letter == ' ' || letter.is_ascii_digit())
        });
    if is_text_with_a_dash {
        return Error::usage(message).hint(
            "put -- before a text that begins with a dash, or join it to its flag as in --flag=TEXT",
        );
    }
    Error::usage(message).hint(match (similar, is_stray_word) {
        (Some(similar), _) => format!("did you mean {similar}?"),
        (None, true) if std::env::args_os().any(|arg| arg == "sandbox") => {
            "`git pcc sandbox` takes a prompt after --prompt, a command after --, or a subcommand such as list".to_owned()
        }
        (None, _) => format!("see `{command} -h`"),
    })
}
