//! Runs the agent or the command, shows what it does, checkpoints its work, and decides when and how it ended.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::export::Checkpoints;
use super::gateway::Gateway;
use super::request::Settled;
use super::signals::{Interrupts, decline_to_suspend};
use super::{Feed, Request, Run, Task, terminal};
use crate::agent::claude::{self, Invocation};
use crate::agent::stream::{self, Reader};
use crate::error::Error;
use crate::model::lines::Lines;
use crate::model::terminal::Scrubber;
use crate::model::{Event, Outcome, RunReport, units};
use crate::ops::manifest::{COST, STOP};
use crate::ops::{background, runs};
use crate::sandbox::{Channel, Program, Running, Stream};

const TICK: Duration = Duration::from_millis(200);
/// For the agent to report its cost after an interrupt, for which it needs well under a second.
const STOP_GRACE: Duration = Duration::from_secs(3);
const SWEEP_TIMEOUT: Duration = Duration::from_secs(10);
/// A longer event is a large file in a tool's result, which is not shown anyway.
const MAX_EVENT: usize = 2 << 20;
/// Of the timeout: 30 and 50 minutes of the default hour.
const WARN_AT: [f64; 2] = [1.0 / 2.0, 5.0 / 6.0];

enum Ending {
    /// With the reason, if it could not be started.
    Exited(i32, Option<String>),
    Lost(Error),
    Stopped(Outcome, Option<Error>),
}

pub struct Supervisor<'a> {
    pub run: &'a Run,
    pub channel: &'a Channel,
    pub gateway: &'a std::sync::Arc<Gateway>,
    pub settled: &'a Settled,
    pub feed: &'a Feed,
    /// What a resumed conversation had cost before.
    pub earlier_cost: f64,
    pub resumes: bool,
}

impl Supervisor<'_> {
    /// When this returns, nothing that the program started is running, or else the channel is closed.
    pub async fn supervise(
        &self,
        request: &Request,
        interrupts: &mut Interrupts,
        on_started: impl FnOnce(&RunReport),
    ) -> (RunReport, Checkpoints) {
        let prompt = match &request.task {
            Task::Agent { prompt, .. } => Some(prompt.as_str()),
            _ => None,
        };
        let running = self.channel.spawn(self.program(request));
        on_started(&self.run.manifest.report);
        let (mut reader, stopped) = (Reader::new(&self.run.layout.workspace), SetOnce::new());
        let (ask, asked) = mpsc::channel(1);
        let desk = async {
            match request.tools {
                Some(tools) => self.run.keep_desk(self.channel, self.gateway, tools, &ask).await,
                None => std::future::pending().await,
            }
        };
        let lifecycle = async {
            let ending = tokio::select! {
                ending = self.until_it_ends(&running, prompt.is_some(), interrupts) => ending,
                never = self.gateway.serve(self.channel) => match never {},
                never = desk => match never {},
                never = decline_to_suspend(self.feed) => match never {},
            };
            if !matches!(timeout(SWEEP_TIMEOUT, self.channel.sweep()).await, Ok(Ok(()))) {
                self.channel.close();
            }
            self.feed.hurry();
            let _ = stopped.set(());
            ending
        };
        let streams = async {
            let events = prompt.is_some().then_some(&mut reader);
            let copy = async {
                if self.run.manifest.is_attended {
                    return drop(terminal::attach(&running, terminal::Suspend::Declined).await);
                }
                tokio::join!(
                    send(prompt, running.stdio.clone()),
                    self.show_stdout(running.stdio.clone(), events),
                    self.show(running.stderr.clone(), |text| Event::Stderr { text })
                );
            };
            let give_up = async { (stopped.wait().await, sleep(STOP_GRACE).await) };
            tokio::select! { _ = copy => {}, _ = give_up => {} }
        };
        let (ending, checkpoints, ()) = tokio::join!(
            lifecycle,
            self.checkpoint_until(&stopped, asked, request.tools.is_some()),
            streams
        );
        (self.judge(ending, prompt.is_some().then_some(&reader)).await, checkpoints)
    }

    fn program(&self, request: &Request) -> Program {
        let manifest = &self.run.manifest;
        // Nobody is there to answer an editor or a password prompt.
        let unattended = [
            ("GIT_EDITOR", "true"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("PCC_SESSION", manifest.report.name.as_str()),
        ];
        let preset = unattended.into_iter().skip(if manifest.is_attended { 2 } else { 0 });
        let mut env: Vec<(OsString, OsString)> =
            preset.map(|(name, value)| (name.into(), value.into())).collect();
        let size = terminal::size().filter(|_| manifest.is_attended);
        env.extend(size.iter().flat_map(|_| terminal::environment()));
        env.extend(
            manifest
                .env
                .iter()
                .cloned()
                .chain(self.gateway.model_environment())
                .map(|(name, value)| (name.into(), value.into())),
        );
        let argv = match &request.task {
            task @ (Task::Agent { .. } | Task::Interactive(_)) => {
                env.extend(claude::environment());
                let invocation = Invocation {
                    conversation: manifest.conversation.as_deref().unwrap_or_default(),
                    resume: self.resumes,
                    attended: if let Task::Interactive(args) = task { Some(args) } else { None },
                    model: self.settled.model.as_deref(),
                    max_turns: request.choices.max_turns,
                    base_url: &self.gateway.base_url(),
                    desk: self.gateway.desk_port.map(|port| (&*self.run.layout.guest, port)),
                };
                invocation.argv()
            }
            Task::Command(argv) => argv.clone(),
            Task::Nothing => Vec::new(),
        };
        Program { argv, env, cwd: self.run.layout.workspace.clone(), terminal: size }
    }

    async fn until_it_ends(
        &self,
        running: &Running,
        is_agent: bool,
        interrupts: &mut Interrupts,
    ) -> Ending {
        let (outcome, cause) = tokio::select! {
            exit = running.wait() => return exit.map_or_else(Ending::Lost, |(status, problem)| Ending::Exited(status, problem)),
            () = interrupts.next() => (Outcome::Interrupted, None),
            reason = self.until_a_limit() => reason,
            (outcome, error) = self.gateway.hopeless.wait(), if is_agent => (*outcome, Some(error.clone())),
        };
        self.feed.note("stopping, and saving the work");
        running.interrupt();
        let _ = timeout(STOP_GRACE, running.wait()).await;
        Ending::Stopped(outcome, cause)
    }

    async fn until_a_limit(&self) -> (Outcome, Option<Error>) {
        let (dir, limit, started) = (&self.run.dir, self.settled.timeout, Instant::now());
        let (mut warnings, mut saved_cost) =
            (WARN_AT.iter().map(|part| limit.mul_f64(*part)).peekable(), None);
        loop {
            sleep(TICK).await;
            dir.beat();
            if self.feed.cost() != saved_cost {
                saved_cost = self.feed.cost();
                let _ = dir.save(COST, &saved_cost);
            }
            while let Some(at) = warnings.next_if(|at| started.elapsed() >= *at) {
                self.feed.warn(format!(
                    "{} have passed; the run stops in {}",
                    units::duration(at),
                    units::duration(limit - at)
                ));
            }
            let free = rustix::fs::statvfs(dir.path())
                .map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
            if dir.has(STOP) {
                return (Outcome::Killed, None);
            } else if started.elapsed() >= limit {
                let cause = Error::environment(format!(
                    "it reached its limit of {}",
                    units::duration(limit)
                ));
                return (Outcome::Timeout, Some(cause.hint("allow more time with --timeout")));
            } else if free < self.settled.min_free_disk {
                let cause = Error::environment(format!(
                    "only {} is free on the repository's disk",
                    units::size(free)
                ));
                return (
                    Outcome::DiskFull,
                    Some(cause.hint("free some space, or lower pcc.sandbox.minFreeDisk")),
                );
            }
        }
    }

    /// A checkpoint under way is never abandoned, so that the last export has the files to itself.
    async fn checkpoint_until(
        &self,
        stopped: &SetOnce<()>,
        mut asked: mpsc::Receiver<oneshot::Sender<()>>,
        tells_others: bool,
    ) -> Checkpoints {
        let (mut last, mut failures, mut pause) =
            (Checkpoints::new(), 0, self.settled.checkpoint_interval);
        loop {
            // Dropped, and so heard, once the checkpoint has been taken.
            let _asker = tokio::select! {
                biased;
                _ = stopped.wait() => return last,
                Some(asker) = asked.recv() => Some(asker),
                () = sleep(pause) => None,
            };
            let (began, before) = (Instant::now(), last.clone());
            let save = async {
                self.run
                    .checkpoint(self.channel, &mut last)
                    .await
                    .and(self.run.save_conversation(self.channel).await)
            };
            let overdue = async {
                stopped.wait().await;
                sleep(super::finish::EXPORT_TIMEOUT).await;
                self.channel.close();
                std::future::pending().await
            };
            match tokio::select! { saved = save => saved, never = overdue => never } {
                Ok(()) => failures = 0,
                // Files that change while they are read make one fail now and then.
                Err(error) => {
                    failures += 1;
                    if failures == 3 && !stopped.initialized() {
                        self.feed.warn(format!("checkpoints are failing: {error}"));
                    }
                }
            }
            if tells_others && last != before {
                background::wake_and_forget(
                    self.run.project.repo.common_dir(),
                    background::Urgency::Now,
                );
            }
            // In a huge repository, checkpoints take no more than a tenth of the time.
            pause = self.settled.checkpoint_interval.max(began.elapsed() * 9);
        }
    }

    fn redact(&self, text: String) -> String {
        match self.gateway.access() {
            Some(access) if access.is_subscription() => access.redact(&text),
            _ => text,
        }
    }

    async fn show(&self, mut source: Stream, event: fn(String) -> Event) {
        let (mut scrubber, mut buffer) = (Scrubber::default(), vec![0; 64 * 1024]);
        while let Ok(len @ 1..) = source.read(&mut buffer).await {
            self.feed.relay(event(self.redact(scrubber.push(&buffer[..len])))).await;
        }
    }

    async fn show_stdout(&self, mut source: Stream, reader: Option<&mut Reader>) {
        let Some(reader) = reader else {
            return self.show(source, |text| Event::Stdout { text }).await;
        };
        let (mut lines, mut buffer) = (Lines::new(MAX_EVENT), vec![0; 64 * 1024]);
        while let Ok(len @ 1..) = source.read(&mut buffer).await {
            for line in lines.push(&buffer[..len]) {
                for event in reader.read(&self.redact(String::from_utf8_lossy(&line).into_owned()))
                {
                    self.feed.relay(event).await;
                }
            }
        }
    }

    async fn judge(&self, ending: Ending, agent: Option<&Reader>) -> RunReport {
        self.run.dir.beat();
        let mut report = runs::report_so_far(&self.run.dir, &self.run.manifest);
        let conclusion = agent.and_then(|reader| reader.conclusion.as_ref());
        let reported = conclusion
            .and_then(|end| end.total_cost_usd)
            .map(|total| (total - self.earlier_cost).max(0.0));
        report.cost_usd = reported.or(self.feed.cost()).map(units::round_cost);
        report.refused_hosts = self.gateway.refused();
        (report.outcome, report.detail) = match ending {
            Ending::Stopped(outcome, cause) => {
                report.hint = cause.as_ref().and_then(|cause| cause.hint.clone());
                (outcome, cause.map(|cause| cause.message))
            }
            Ending::Lost(error) => (Outcome::Crashed, Some(error.message)),
            Ending::Exited(status, problem) => {
                report.exit_code = Some(status);
                match (problem, status) {
                    (Some(problem), _) => {
                        report.hint = Some("the program must be in the sandbox; for a shell line, use -- sh -c 'LINE'".to_owned());
                        (
                            Outcome::Failed,
                            Some(format!("cannot start `{}`: {problem}", report.task)),
                        )
                    }
                    (None, _) if agent.is_some() => stream::judge(status, conclusion),
                    (None, 0) => (Outcome::Success, None),
                    (None, _) => {
                        (Outcome::Failed, Some(format!("the command ended with status {status}")))
                    }
                }
            }
        };
        // A shell passes on the death of its child as this status too.
        let was_killed =
            report.outcome == Outcome::Crashed || report.exit_code == Some(128 + libc::SIGKILL);
        if was_killed && self.run.provider.ran_out_of_memory(&self.run.dir.id).await {
            report.outcome = Outcome::OutOfMemory;
            report.detail = Some(format!(
                "it passed its limit of {}",
                units::size(self.run.manifest.options.memory)
            ));
            report.hint = Some("allow more with --memory".to_owned());
        }
        if let Some(access) =
            self.gateway.access().filter(|_| report.outcome == Outcome::AuthFailed)
        {
            report.hint = Some(format!(
                "check that {} is current, and is meant for {}",
                access.variable(),
                access.origin()
            ));
        }
        report
    }
}

/// A command gets an empty stdin.
async fn send(prompt: Option<&str>, mut stdin: Stream) {
    let _ = stdin.write_all(prompt.unwrap_or_default().as_bytes()).await;
    let _ = stdin.shutdown().await;
}
