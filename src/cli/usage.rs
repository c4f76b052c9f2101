//! Parses the arguments, and turns a mistake in them into an error with a next step.

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches};

use super::args::{Cli, RunArgs};
use crate::error::{Error, Result};

/// Prints help or the version itself, and exits.
pub fn parse() -> Result<Cli> {
    let matches = Cli::command().try_get_matches().map_err(explain)?;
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
    Cli::from_arg_matches(&matches).map_err(explain)
}

/// For an error in the very arguments that would say so.
pub fn asks_for_json() -> bool {
    std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json")
}

fn explain(error: clap::Error) -> Error {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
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
    Error::usage(message).hint(match (similar, is_stray_word) {
        (Some(similar), _) => format!("did you mean {similar}?"),
        (None, true) => {
            "`git pcc sandbox` takes a prompt after --prompt, a command after --, or a subcommand such as list".to_owned()
        }
        (None, false) => "add -h to the command to see its options".to_owned(),
    })
}
