//! The flags of `git pcc templates`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use pcc_core::config::parse_pair;

use super::sandbox::hosts;

#[derive(Subcommand)]
pub enum TemplatesCommand {
    /// List the templates, marking the one that fits this project
    List,
    /// Print a template
    Show { name: String },
    /// List the templates that fit this project's files
    Suggest,
    /// Create a template
    Create(Box<CreateArgs>),
    /// Delete one of your templates
    Delete { name: String },
    /// Write a template to stdout or to a new file
    Export {
        name: String,
        /// The file to make
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Add a template from a file, or from stdin with -
    Import {
        #[arg(allow_hyphen_values = true)]
        file: PathBuf,
        /// [default: the name in the file, or the file's own]
        #[arg(long)]
        name: Option<String>,
        /// Overwrite a template of that name; this deletes the old one
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args)]
pub struct CreateArgs {
    pub name: String,
    /// Start from another template
    #[arg(long, value_name = "NAME")]
    pub from: Option<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    pub description: Option<String>,
    /// The container's image
    #[arg(long)]
    pub image: Option<String>,
    /// A shell line whose result is cached; may be repeated
    #[arg(long, value_name = "COMMAND")]
    pub setup: Vec<String>,
    /// A glob of the files that set-up sees, such as lock files [default: all]
    #[arg(long, value_name = "GLOB")]
    pub input: Vec<String>,
    /// A shell line that runs each time, after set-up
    #[arg(long, value_name = "COMMAND")]
    pub finish: Vec<String>,
    /// A variable; $HOME, $PWD and $PATH in it are those inside
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    pub env: Vec<(String, String)>,
    /// A host or preset, as for a run
    #[arg(long, value_name = "HOST", value_parser = hosts)]
    pub allow_host: Vec<String>,
    /// Overwrite a template of that name; this deletes the old one
    #[arg(long)]
    pub force: bool,
}
