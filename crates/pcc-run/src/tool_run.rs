//! Runs a tool, such as a package manager, on a commit in a sandbox that is then destroyed. Only the files that the
//! caller names come back, and never one that holds a secret.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pcc_core::error::{Error, Kind, Result};
use pcc_core::network::Mode;
use pcc_core::{Event, Oid, Outcome, RunReport, lossy_path};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_sandbox::{Channel, Provider};
use pcc_store::Lock;

use crate::console::signals::Interrupts;
use crate::events::{EventSink, OutputTail};
use crate::gateway::Gateway;
use crate::lifecycle::{Used, Workload, register_without_session, with_sandbox};
use crate::prepare::Prepared;
use crate::provision::{ProvisionedSandbox, StartError};
use crate::request::{Request, RunOptions, Task};
use crate::run::Run;
use crate::supervise::Supervisor;

/// The size of the largest file that is brought back.
pub const MAX_FILE_BYTES: u64 = 32 << 20;
/// How many bytes of the end of the tool's output are kept for a message.
const MAX_OUTPUT: usize = 1200;
/// The status with which a shell reports a missing program.
const NOT_FOUND: i32 = 127;

/// A tool to run, and the files that are wanted from it.
pub struct ToolRun<'a> {
    /// The tool's name in messages.
    pub name: &'a str,
    /// A shell line that succeeds if the tool is installed and can start.
    pub probe: &'a str,
    /// The shell lines that run the tool. The first that fails ends them.
    pub script: &'a str,
    pub env: Vec<(String, String)>,
    /// The folder of the repository in which the lines run.
    pub folder: &'a Path,
    /// The hosts that are allowed besides the user's, unless the network is set to none.
    pub hosts: &'a str,
    /// The files to bring back, by their paths in the repository.
    pub files: &'a [PathBuf],
}

/// How a run of a tool ended.
pub enum ToolOutcome {
    /// The contents of the wanted files, in their order.
    Wrote(Vec<Vec<u8>>),
    /// The tool has judged nothing: there was no sandbox, it is not installed, or it could reach no host at all.
    Unavailable(Error),
    /// The tool ran, and failed.
    Failed(Error),
}

impl ToolRun<'_> {
    /// Runs the tool in a sandbox with the options of `request`. An error means that the run was interrupted, or that
    /// a file cannot be used.
    pub async fn run(
        &self,
        project: &Project,
        request: &Request,
        commit: &Oid,
        events: &EventSink,
    ) -> Result<ToolOutcome> {
        let mode = request.options.resolve(&project.settings)?.policy.mode;
        let options = with_hosts(&request.options, mode, self.hosts);
        let request = Request {
            base: Some(commit.to_string()),
            group: request.group.clone(),
            ..Request::new(Task::Check(self.name.to_owned()), options)
        };

        let project = Arc::new(project.clone());
        let output = OutputTail::default();
        let events = collecting_sink(&output, events.clone());
        let mut workload =
            Running { tool: self, project: &project, events: &events, is_prepared: false };
        let result = with_sandbox(&project, &request, &events, &mut workload).await;
        events.finish();
        match result {
            Ok(Ended::Wrote(contents)) => Ok(ToolOutcome::Wrote(contents)),
            Ok(Ended::Failed(report, gateway)) => {
                self.explain_failure(*report, &gateway, &output.text())
            }
            Err(StartError::NoSandbox(error)) => Ok(ToolOutcome::Unavailable(error)),
            Err(StartError::Other(error))
                if !workload.is_prepared && error.kind == Kind::Environment =>
            {
                Ok(ToolOutcome::Unavailable(error))
            }
            Err(error) => Err(error.into_error()),
        }
    }

    /// Explains a run that did not succeed.
    fn explain_failure(
        &self,
        report: RunReport,
        gateway: &Gateway,
        output: &str,
    ) -> Result<ToolOutcome> {
        let name = self.name;
        if report.outcome != Outcome::Failed {
            let mut error = Error::environment(format!("{name} {}", report.outcome.description()));
            if let Some(detail) = report.detail {
                error.message = format!("{}: {detail}", error.message);
            }
            error.hint = report.hint;
            return Err(error);
        }

        let output = output.split_whitespace().collect::<Vec<_>>().join(" ");
        let network_error = network_error(name, gateway);
        if report.exit_code == Some(NOT_FOUND) {
            let missing = Error::environment(format!("the sandbox has no working {name} ({output})"))
                .hint("run `git pcc init`, choose a --template or --docker-image that has it, or add its folder to pcc.sandbox.share");
            return Ok(ToolOutcome::Unavailable(network_error.unwrap_or(missing)));
        }
        Ok(match network_error {
            Some(error) if !gateway.reach.has_connected() => ToolOutcome::Unavailable(error),
            Some(error) => {
                let message = format!("{}, and failed: {output}", error.message);
                ToolOutcome::Failed(Error { message, ..error })
            }
            None => ToolOutcome::Failed(Error::environment(format!("{name} failed: {output}"))),
        })
    }

    /// Returns the whole shell script. A template's set-up may be what installs the tool, so its lines are tried for
    /// as long as the tool is missing. They may fail, and what they do to tracked files is undone.
    fn script_with_set_up(&self, set_up: &[String]) -> String {
        let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        let Self { probe, script, .. } = self;
        let folder = quote(&format!("./{}", lossy_path(self.folder)));

        let mut lines = Vec::new();
        for line in set_up {
            lines.push(format!(
                "(cd {folder} && {probe}) >/dev/null 2>&1 || {{ sh -ec {}; git checkout -q -- .; }}",
                quote(line)
            ));
        }
        lines.push(format!("cd {folder} || exit"));
        lines.push(format!("{probe} >/dev/null || exit {NOT_FOUND}"));
        lines.push(format!("set -e\n{script}"));
        lines.join("\n")
    }
}

/// Returns the options with more allowed hosts, unless the network is set to none.
fn with_hosts(options: &RunOptions, mode: Mode, hosts: &str) -> RunOptions {
    let mut options = RunOptions { run_budget: None, ..options.clone() };
    if mode != Mode::None {
        options.allow_host.get_or_insert_default().push(hosts.to_owned());
    }
    options
}

/// Returns a sink that keeps the end of the tool's output, and passes git-pcc's own warnings on to `outer`.
fn collecting_sink(output: &OutputTail, outer: EventSink) -> EventSink {
    output.sink(MAX_OUTPUT, move |event| {
        if let Event::Warning { text } = event {
            outer.warn(text);
        }
    })
}

enum Ended {
    Wrote(Vec<Vec<u8>>),
    /// The gateway knows which hosts the tool has tried.
    Failed(Box<RunReport>, Arc<Gateway>),
}

/// The workload of a tool. Like a check, it has no session.
struct Running<'a> {
    tool: &'a ToolRun<'a>,
    project: &'a Arc<Project>,
    events: &'a EventSink,
    /// Whether a provider has been found that can take the commit.
    is_prepared: bool,
}

impl Workload for Running<'_> {
    type Output = Ended;

    /// Keeps the template's image, hosts and variables, and takes away its set-up. That usually installs what a lock
    /// file names, and so fails on one that is not up to date.
    fn adjust(&mut self, prepared: &mut Prepared) {
        let mut set_up = Vec::new();
        if let Some(template) = &mut prepared.resolved.template {
            set_up.append(&mut template.setup);
            set_up.append(&mut template.finish);
            template.build.clear();
            template.services.clear();
        }
        prepared.request.task = Task::Check(self.tool.script_with_set_up(&set_up));
    }

    fn before_sandbox(&mut self, _: &Prepared, _: &dyn Provider) -> Result<Option<Ended>> {
        self.is_prepared = true;
        Ok(None)
    }

    fn register(
        &mut self,
        prepared: &Prepared,
        provider: Box<dyn Provider>,
    ) -> Result<(Run, Lock)> {
        register_without_session(self.project, prepared, provider)
    }

    async fn use_sandbox(
        &mut self,
        run: &Run,
        prepared: &Prepared,
        mut sandbox: ProvisionedSandbox,
        interrupts: &mut Interrupts,
    ) -> Used<Ended> {
        // The template's variables come later, and so override the tool's.
        sandbox.env.splice(0..0, self.tool.env.clone());
        let supervisor = Supervisor { run, sandbox: &sandbox, prepared, events: self.events };
        let report = supervisor.supervise(interrupts, |_| ()).await;
        if report.outcome != Outcome::Success {
            return Used::NothingToKeep(Ok(Ended::Failed(report.into(), prepared.gateway.clone())));
        }

        let mut contents = Vec::new();
        for path in self.tool.files {
            match self.read_back(run, prepared, &sandbox.channel, path).await {
                Ok(bytes) => contents.push(bytes),
                Err(error) => return Used::NothingToKeep(Err(error)),
            }
        }
        Used::NothingToKeep(Ok(Ended::Wrote(contents)))
    }

    fn unregister(&self, run: &Run, _prepared: &Prepared) -> Result<()> {
        runs::discard(self.project, run.folder.dir())
    }
}

impl Running<'_> {
    /// Reads one of the wanted files. Nothing runs in the sandbox any more, so it cannot change meanwhile.
    async fn read_back(
        &self,
        run: &Run,
        prepared: &Prepared,
        channel: &Channel,
        path: &Path,
    ) -> Result<Vec<u8>> {
        let refuse =
            |problem: &str| Error::environment(format!("what {} wrote {problem}", self.tool.name));
        let in_sandbox = run.layout.workspace.join(path);
        let entries = channel.walk(&in_sandbox, 0).await?;
        let mut bytes = Vec::new();
        if !entries.first().is_some_and(|entry| entry.is_file())
            || !channel.read_file(&in_sandbox, &mut bytes, MAX_FILE_BYTES).await?
        {
            return Err(refuse("is not a regular file"));
        }

        let mut search = prepared.redactor.stream();
        search.push(&bytes);
        if let Some(secret) = search.found.first() {
            return Err(refuse(&format!("holds the secret {secret}"))
                .hint("keep that secret out of the addresses of registries and dependencies"));
        }
        let holds = |name: &String| memchr::memmem::find(&bytes, name.as_bytes()).is_some();
        if prepared.gateway.sandbox_side_names().iter().any(holds) {
            return Err(refuse("names a proxy that exists only in its sandbox").hint(
                "allow the registry with --allow-host instead of a token or --npm-registry",
            ));
        }
        Ok(bytes)
    }
}

/// Returns the error for a host that was refused or could not be reached, if there was one.
fn network_error(name: &str, gateway: &Gateway) -> Option<Error> {
    if let Some(refused) = gateway.refused().first() {
        let message = format!("{name} was not allowed to reach {}:{}", refused.host, refused.port);
        return Some(Error::environment(message).hint(format!("pass {}", refused.allow_with)));
    }
    let host = gateway.reach.first_unreachable()?;
    Some(
        Error::environment(format!("{name} could not reach {host}"))
            .hint("try again when that host can be reached"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tools_registry_is_allowed_unless_the_network_is_none() {
        let given = RunOptions { allow_host: Some(vec!["github".into()]), ..Default::default() };
        let hosts = |options, mode| with_hosts(options, mode, "crates").allow_host;
        assert_eq!(hosts(&given, Mode::Allowlist).unwrap(), ["github", "crates"]);
        let none_given = RunOptions::default();
        assert_eq!(hosts(&none_given, Mode::Allowlist).unwrap(), ["crates"]);
        assert_eq!(hosts(&none_given, Mode::None), None);
    }
}
