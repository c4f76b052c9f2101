//! The flags of the commands that merge.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use pcc_core::{ProviderChoice, units};
use pcc_run::RunOptions;

#[derive(Args)]
#[command(group(ArgGroup::new("applying").args(["apply", "continues", "dry_run"]).multiple(true)))]
pub struct ConflictsArgs {
    /// Only these files or folders; with --apply, also the ids of suggestions to take
    #[arg(value_name = "PATH|ID")]
    pub wanted: Vec<PathBuf>,
    /// Write the automatic suggestions, or those named, and stage each file that has no conflict left
    #[arg(long)]
    pub apply: bool,
    /// Also apply likely suggestions, which keep both sides whole; run your tests afterwards
    #[arg(long, requires = "applying", conflicts_with = "min_confidence")]
    pub likely: bool,
    /// Apply what was right at least this often; choices of policy only at 0, which takes every first suggestion
    #[arg(long, value_name = "X", value_parser = parse_confidence, requires = "applying")]
    pub min_confidence: Option<f64>,
    /// Choose a suggestion for each hunk that is left
    #[arg(short, long)]
    pub interactive: bool,
    /// Apply, and let git continue through all the commits of a rebase
    #[arg(long = "continue")]
    pub continues: bool,
    /// Show what --apply would write
    #[arg(long)]
    pub dry_run: bool,
    /// List past conflicts, and how they ended
    #[arg(long, conflicts_with_all = ["applying", "interactive", "ai"])]
    pub history: bool,
    /// Have Claude Code, in a sandbox, suggest something for what is not automatic
    #[arg(long, conflicts_with = "dry_run", help_heading = "Agent")]
    pub ai: bool,
    #[command(flatten)]
    pub agent: AgentOptions,
}

#[derive(Args)]
#[group(requires = "ai")]
pub struct AgentOptions {
    /// The model, as Claude Code names it
    #[arg(long, help_heading = "Agent")]
    model: Option<String>,
    /// auto, docker or native [default: auto]
    #[arg(long, help_heading = "Agent")]
    provider: Option<ProviderChoice>,
    /// Stop it after this long, such as 90s or 10m [default: 60m]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration, help_heading = "Agent")]
    timeout: Option<Duration>,
}

impl AgentOptions {
    pub fn into_run_options(self) -> RunOptions {
        RunOptions {
            model: self.model,
            provider: self.provider,
            timeout: self.timeout,
            ..RunOptions::default()
        }
    }
}

#[derive(Args)]
pub struct MergeFileArgs {
    /// The common ancestor
    pub base: PathBuf,
    /// Our version, which the result replaces
    pub ours: PathBuf,
    /// Their version
    pub theirs: PathBuf,
    /// The file's path in the repository, which tells its language [default: OURS]
    #[arg(long, allow_hyphen_values = true)]
    pub path: Option<PathBuf>,
    /// The length of conflict markers
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    pub marker_size: u16,
    /// Also make likely resolutions, which keep both sides whole; run your tests afterwards
    #[arg(long, conflicts_with = "min_confidence")]
    pub likely: bool,
    /// Use every strategy that was right at least this often, guesses too; 0 resolves all conflicts
    #[arg(long, value_name = "X", value_parser = parse_confidence)]
    pub min_confidence: Option<f64>,
    /// The base's name in conflict markers
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub base_label: Option<String>,
    /// Our name in conflict markers
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub ours_label: Option<String>,
    /// Their name in conflict markers
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub theirs_label: Option<String>,
}

fn parse_confidence(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| (0.0..=1.0).contains(number))
        .ok_or("expected a number from 0 to 1")
}
