//! The flags of the commands that merge.

use std::path::PathBuf;

use clap::Args;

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
    /// Use every strategy that was right at least this often, guesses too; 0 settles all conflicts
    #[arg(long, value_name = "X", value_parser = share)]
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

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a number from 0 to 1")
}
