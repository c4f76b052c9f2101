//! The flags of `git pcc sandbox`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use pcc_core::config::parse_pair;
use pcc_core::error::Error;
use pcc_core::network::{Mode, Rule};
use pcc_core::{ProviderChoice, units};
use pcc_repo::integration::secrets::is_variable_name;
use pcc_run::RunOptions;

use super::{BatchArgs, GrantArgs, session_names};

#[derive(Args)]
#[command(
    override_usage = "git pcc sandbox [OPTIONS] (--prompt TEXT | --prompt-file FILE | --task TEXT... | -- COMMAND...)\n       git pcc sandbox <SUBCOMMAND>",
    subcommand_help_heading = "Subcommands",
    disable_help_subcommand = true
)]
pub struct SandboxArgs {
    #[command(subcommand)]
    pub command: Option<SandboxCommand>,
    #[command(flatten)]
    pub run: Box<RunArgs>,
}

#[derive(Subcommand)]
pub enum SandboxCommand {
    /// Start a run (the default)
    Run(Box<RunArgs>),
    /// Continue a session's conversation with a new prompt
    Resume(Box<ResumeArgs>),
    /// Show runs, with the health, CPU and memory of those in progress
    List {
        /// Show every run, not only each session's last
        #[arg(long)]
        all: bool,
    },
    /// Show a run's log
    Logs(LogsArgs),
    /// Copy a run's files to a folder, also while it runs
    Download(DownloadArgs),
    /// Stop a run, keeping its work
    Kill(RunName),
    /// Wait for a run that was walked away from, and import its work
    Collect(RunName),
    /// Pause a run at E2B or Daytona, which stops its timeout and its compute charges
    Pause(RunName),
    /// Resume a paused run
    Unpause(RunName),
    /// Extend the timeout of a run at a vendor or in a pool
    Extend {
        #[command(flatten)]
        run: RunName,
        /// How much more, such as 30m
        #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
        by: Duration,
    },
    /// Open a shell, or run a command, inside a running sandbox
    Shell {
        #[command(flatten)]
        run: RunName,
        /// What to run instead of a shell
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Reach a server in a running sandbox from this machine's loopback
    Forward {
        /// A session's name, or a run's id
        #[arg(add = session_names())]
        name: String,
        /// The server's port in the sandbox
        #[arg(value_parser = parse_sandbox_port)]
        port: u16,
        /// The port to listen on here [default: the same if it is free, else any]
        #[arg(long, value_name = "PORT")]
        local_port: Option<u16>,
    },
    /// Build the Docker image that sandboxes then use
    Image(ImageArgs),
}

/// Parses the port of `sandbox forward`, and explains the form `LOCAL:PORT` that Docker and ssh take.
fn parse_sandbox_port(text: &str) -> Result<u16, String> {
    if let Some((local, port)) = text.split_once(':')
        && let (Ok(local), Ok(port)) = (local.parse::<u16>(), port.parse::<u16>())
    {
        return Err(format!(
            "to reach the sandbox's port {port} at {local} on this machine, give `{port} --local-port {local}`"
        ));
    }
    match text.parse() {
        Ok(port @ 1..) => Ok(port),
        _ => Err("give only the port in the sandbox, as a number from 1 to 65535".to_owned()),
    }
}

#[derive(Args)]
pub struct RunName {
    /// A session's name, or a run's id (required)
    #[arg(required_unless_present = "session_id", add = session_names())]
    name: Option<String>,
    #[arg(long, hide = true, conflicts_with = "name")]
    session_id: Option<String>,
}

impl RunName {
    pub fn get(&self) -> &str {
        self.name.as_deref().or(self.session_id.as_deref()).unwrap_or_default()
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("single").args(["prompt", "prompt_file", "command"])))]
pub struct RunArgs {
    /// The session's name; an existing one is continued [default: from the prompt]
    #[arg(long, allow_hyphen_values = true)]
    pub name: Option<OsString>,
    /// The commit that a new session starts from [default: HEAD]
    #[arg(long, value_name = "REV", allow_hyphen_values = true)]
    pub base: Option<String>,
    /// Create, set up, export and delete a sandbox, but run nothing in it; with many runs, only list them
    #[arg(long, conflicts_with_all = ["detach", "walk_away"])]
    pub dry_run: bool,
    /// Let the command after -- call Anthropic's API with your key, which stays on the host
    #[arg(long, requires = "command", conflicts_with_all = ["prompt", "prompt_file", "walk_away"], help_heading = "Network")]
    pub allow_model: bool,
    /// A command to run instead of the agent
    #[arg(last = true, conflicts_with_all = ["focus_phase", "model", "max_turns", "agent", "retries"])]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub common: CommonArgs,
    #[command(flatten)]
    pub batch: BatchArgs,
}

#[derive(Args)]
#[command(
    after_help = "Options that are left out keep their values from the last run, except for --max-turns."
)]
pub struct ResumeArgs {
    /// The session's name
    #[arg(add = session_names())]
    pub name: String,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
pub struct CommonArgs {
    /// Return once the run has started, and leave it running
    #[arg(short, long)]
    pub detach: bool,
    /// Detach, and let the run continue without this machine: a remote provider holds the API key
    #[arg(long)]
    pub walk_away: bool,

    /// What the agent should do
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Agent")]
    pub prompt: Option<OsString>,
    /// Read the prompt from a file, or from stdin with -
    #[arg(
        long,
        value_name = "FILE",
        allow_hyphen_values = true,
        conflicts_with = "prompt",
        help_heading = "Agent"
    )]
    pub prompt_file: Option<PathBuf>,
    /// Carry out one phase of a plan: the prompt, else PLAN.md or .apm/Implementation_Plan.md
    #[arg(long, value_name = "N", help_heading = "Agent")]
    pub focus_phase: Option<String>,

    #[command(flatten)]
    options: RunOptionArgs,
}

// These are the options that the tasks of the backlog take too.
#[derive(Args)]
pub struct RunOptionArgs {
    /// claude, codex, gemini, or one from your git config [default: claude]
    #[arg(long, value_name = "NAME", help_heading = "Agent")]
    agent: Option<String>,
    /// The model, as the agent names it
    #[arg(long, help_heading = "Agent")]
    model: Option<String>,
    /// Stop after this many turns
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Agent")]
    max_turns: Option<u32>,

    #[command(flatten)]
    options: SandboxOptions,
}

// These are the options that an interactive agent and a check take too.
#[derive(Args)]
pub struct SandboxOptions {
    /// auto, docker, native, docker-pool, docker-remote, kubernetes, e2b, daytona or cloudflare [default: auto]
    #[arg(long, help_heading = "Sandbox")]
    provider: Option<ProviderChoice>,
    /// A template in place of the project's environment; or auto, or none
    #[arg(long, value_name = "NAME", help_heading = "Sandbox")]
    template: Option<String>,
    /// Set a variable in the sandbox; it is stored, so use --secret for a secret
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable, help_heading = "Sandbox")]
    env: Vec<(String, String)>,
    /// The memory limit [default: 4g]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size, help_heading = "Sandbox")]
    memory: Option<u64>,
    /// The CPU limit of a container [default: 2]
    #[arg(long, value_name = "N", value_parser = units::parse_cpus, help_heading = "Sandbox")]
    cpus: Option<f64>,
    /// How many GPUs it needs
    #[arg(long, value_name = "N", value_parser = units::parse_count, help_heading = "Sandbox")]
    gpus: Option<u32>,
    /// The container's image, or "host" for this machine's own tools
    #[arg(long, value_name = "IMAGE", help_heading = "Sandbox")]
    docker_image: Option<String>,
    /// The container runtime, such as runc, runsc or kata
    #[arg(long, value_name = "NAME", help_heading = "Sandbox")]
    runtime: Option<String>,
    /// Stop after this long, such as 90s, 45m or 2h [default: 60m; for start, 24h]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration, help_heading = "Sandbox")]
    timeout: Option<Duration>,
    /// The author name of its commits [default: yours]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, help_heading = "Sandbox")]
    git_user: Option<String>,
    /// The author email of its commits [default: yours]
    #[arg(long, value_name = "EMAIL", help_heading = "Sandbox")]
    git_email: Option<String>,
    /// Give the sandbox files under a content filter, such as git-crypt or LFS, as git stores them
    #[arg(long, help_heading = "Sandbox")]
    skip_filters: bool,

    /// none, allowlist or open (any public host) [default: allowlist]
    #[arg(long, value_name = "MODE", help_heading = "Network")]
    network: Option<Mode>,
    /// Allow a host, host:port, *.domain, address range, or preset: npm, pypi, crates, go, maven, rubygems, github
    #[arg(long, value_name = "HOST", value_parser = hosts, help_heading = "Network")]
    allow_host: Vec<String>,
    /// Join the container to a Docker network, which no allowlist covers
    #[arg(long, value_name = "NAME", help_heading = "Network")]
    docker_network: Option<String>,

    /// The spending limit for all runs of this command, in US dollars
    #[arg(long, value_name = "USD", value_parser = units::parse_dollars, help_heading = "Money")]
    budget: Option<f64>,
    /// The spending limit for each run
    #[arg(long, value_name = "USD", value_parser = units::parse_dollars, help_heading = "Money")]
    run_budget: Option<f64>,

    #[command(flatten)]
    grants: GrantArgs,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if is_variable_name(name) => Ok((name.to_owned(), value.to_owned())),
        _ => Err("expected NAME=VALUE; --secret NAME passes a variable of this shell"),
    }
}

fn platform(text: &str) -> Result<String, &'static str> {
    match text.strip_prefix("linux/").unwrap_or(text) {
        "amd64" | "x86_64" => Ok("linux/amd64".to_owned()),
        "arm64" | "aarch64" => Ok("linux/arm64".to_owned()),
        _ => Err("expected linux/amd64 or linux/arm64"),
    }
}

pub(super) fn hosts(text: &str) -> Result<String, String> {
    Rule::parse_list(text).map(|_| text.to_owned())
}

impl CommonArgs {
    pub fn detaches(&self) -> bool {
        self.detach || self.walk_away
    }

    pub fn into_run_options(self) -> Result<RunOptions, Error> {
        self.options.into_run_options()
    }
}

impl RunOptionArgs {
    pub fn into_run_options(self) -> Result<RunOptions, Error> {
        Ok(RunOptions {
            agent: self.agent,
            model: self.model,
            max_turns: self.max_turns,
            ..self.options.into_run_options()?
        })
    }
}

impl SandboxOptions {
    pub fn into_run_options(self) -> Result<RunOptions, Error> {
        Ok(RunOptions {
            agent: None,
            template: self.template,
            env: self.env.into_iter().collect(),
            budget: self.budget,
            allow_model: false,
            run_budget: self.run_budget,
            grants: self.grants.grants()?,
            carry: self.grants.carry.map(|list| vec![list]),
            provider: self.provider,
            model: None,
            max_turns: None,
            timeout: self.timeout,
            memory: self.memory,
            cpus: self.cpus,
            gpus: self.gpus,
            network: self.network,
            allow_host: if self.allow_host.is_empty() { None } else { Some(self.allow_host) },
            docker_image: self.docker_image,
            docker_network: self.docker_network,
            runtime: self.runtime,
            git_user: self.git_user,
            git_email: self.git_email,
            skip_filters: if self.skip_filters { Some(true) } else { None },
        })
    }
}

#[derive(Args)]
pub struct LogsArgs {
    #[command(flatten)]
    pub run: RunName,
    /// Keep showing events until the run ends
    #[arg(short, long)]
    pub follow: bool,
    /// Also show what each of the agent's commands has printed
    #[arg(long)]
    pub output: bool,
}

#[derive(Args)]
pub struct DownloadArgs {
    #[command(flatten)]
    pub run: RunName,
    /// Files, folders or globs, which may be ignored ones [default: all that git does not ignore]
    pub paths: Vec<OsString>,
    /// Only the files that were kept off the branch, such as ignored ones
    #[arg(long)]
    pub kept: bool,
    /// The files of a ref that the run's summary lists, or of a checkpoint
    #[arg(long, value_name = "REF", conflicts_with = "kept")]
    pub from: Option<String>,
    /// A new or empty folder
    #[arg(short, long, value_name = "DIR", allow_hyphen_values = true)]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct ImageArgs {
    /// The Debian or Ubuntu image to start from [default: debian:trixie-slim]
    #[arg(long, value_name = "IMAGE")]
    pub base: Option<String>,
    /// A name for --docker-image [default: git-pcc-sandbox:latest, which runs use by default]
    #[arg(long, value_name = "NAME")]
    pub tag: Option<String>,
    /// Set an argument of the Dockerfile: PACKAGES or CLAUDE_SDK_VERSION
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    pub build_arg: Vec<(String, String)>,
    /// The Docker network for the build
    #[arg(long, value_name = "NAME")]
    pub docker_network: Option<String>,
    /// Build for linux/amd64 or linux/arm64 [default: the engine's own]
    #[arg(long, value_parser = platform)]
    pub platform: Option<String>,
    /// Build every step again
    #[arg(long)]
    pub no_cache: bool,
    /// Build it on the engine that the docker-remote provider uses
    #[arg(long)]
    pub remote: bool,
}
