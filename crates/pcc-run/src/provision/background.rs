//! Keeps a sandbox's services running, with whatever else `finish` has started, for as long as its program runs.
//!
//! They have a channel of their own, since the guest kills all that one channel has started when a program ends.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::try_join_all;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::terminal::{excerpt, sanitize_text};
use pcc_core::units;
use pcc_sandbox::{Channel, Program, Running, ServiceState, Stream};
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::StartError;
use crate::events::EventSink;
use crate::run::Run;
use crate::templates::Service;

const MAX_LOG_BYTES: usize = 16 << 10;
const MAX_SHOWN_LINES: usize = 20;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Background {
    channel: Option<Channel>,
    services: Vec<StartedService>,
    /// The tasks that read the programs' outputs. A program whose output is not read would block.
    readers: JoinSet<()>,
}

struct StartedService {
    name: String,
    /// It is `None` for a service that the provider runs from an image.
    process: Option<Arc<Mutex<Process>>>,
}

/// What is known of a service's command.
#[derive(Default)]
struct Process {
    /// The end of its output.
    log: VecDeque<u8>,
    status: Option<i32>,
}

impl Background {
    /// Returns the channel, which is opened when it is first needed.
    pub async fn channel(&mut self, run: &Run) -> Result<&Channel> {
        let channel = match self.channel.take() {
            Some(channel) => channel,
            None => run.provider.connect_for_the_run(run.id()).await?,
        };
        Ok(self.channel.insert(channel))
    }

    /// Reads and drops what is still written to the outputs of a program that has ended.
    pub fn discard_outputs(&mut self, running: Running) {
        self.read_outputs(running, Arc::default());
    }

    fn read_outputs(&mut self, running: Running, process: Arc<Mutex<Process>>) {
        self.readers.spawn(async move {
            let exit = async {
                let status = running.wait().await.map_or(-1, |(status, _)| status);
                // Its last words may arrive after its status.
                sleep(POLL_INTERVAL).await;
                process.lock().unwrap_or_else(PoisonError::into_inner).status = Some(status);
            };
            tokio::join!(
                exit,
                keep_tail(running.stdio.clone(), &process),
                keep_tail(running.stderr.clone(), &process)
            );
        });
    }

    /// Starts services side by side, and waits until all are ready. `base` has their variables and their folder.
    pub async fn start_services(
        &mut self,
        run: &Run,
        services: &[(&String, &Service)],
        base: &Program,
        events: &EventSink,
    ) -> Result<(), StartError> {
        let first = self.services.len();
        for (name, service) in services {
            events.note(format!("set-up: starting the service {name}"));
            let channel = self.channel(run).await?;
            let mut process: Option<Arc<Mutex<Process>>> = None;
            if service.image.is_none()
                && let Some(command) = &service.command
            {
                let running = channel.spawn(in_shell(command, service, base));
                self.read_outputs(running, process.insert(Arc::default()).clone());
            }
            self.services.push(StartedService { name: name.to_string(), process });
        }

        let Some(channel) = &self.channel else { return Ok(()) };
        let waits = services
            .iter()
            .zip(&self.services[first..])
            .map(|((_, service), started)| started.wait_until_ready(run, channel, service, base));
        try_join_all(waits).await?;
        Ok(())
    }

    /// Ends everything, so that nothing writes to the files any more. First it warns of each service that has failed.
    pub async fn stop(&self, run: &Run, has_program_succeeded: bool, events: &EventSink) {
        let Some(channel) = &self.channel else { return };
        let stop = async {
            // Asking a provider takes time, which is spent only if there is a failure to explain.
            let suspects = self
                .services
                .iter()
                .filter(|service| service.process.is_some() || !has_program_succeeded);
            for service in suspects {
                if let Some(ServiceState { failure: Some(failure), log }) =
                    service.state(run).await.or_trace("cannot ask for a service's state")
                {
                    events.warn(service.describe(run, &format!("stopped early: {failure}"), &log));
                }
            }
            channel.kill_all_programs().await
        };
        timeout(STOP_TIMEOUT, stop).await.or_trace("the services did not stop in time");
        channel.close();
    }
}

async fn keep_tail(mut output: Stream, process: &Mutex<Process>) {
    let mut buffer = vec![0; MAX_LOG_BYTES];
    while let Ok(length @ 1..) = output.read(&mut buffer).await {
        let log = &mut process.lock().unwrap_or_else(PoisonError::into_inner).log;
        log.extend(&buffer[..length]);
        log.drain(..log.len().saturating_sub(MAX_LOG_BYTES));
    }
}

/// Returns the program for one of a service's shell lines.
fn in_shell(line: &str, service: &Service, base: &Program) -> Program {
    let own_variables = service.env.iter().map(|(name, value)| (name.into(), value.into()));
    let env = base.env.iter().cloned().chain(own_variables).collect();
    Program { env, cwd: base.cwd.clone(), ..Program::of(["sh", "-c", line]) }
}

impl StartedService {
    async fn state(&self, run: &Run) -> Result<ServiceState> {
        let Some(process) = &self.process else {
            return run.provider.service_state(run.id(), &self.name).await;
        };
        let mut process = process.lock().unwrap_or_else(PoisonError::into_inner);
        // A command that ends with 0 has put its server in the background.
        let failure = process.status.filter(|status| *status != 0);
        Ok(ServiceState {
            failure: failure.map(|status| format!("it ended with status {status}")),
            log: String::from_utf8_lossy(process.log.make_contiguous()).into_owned(),
        })
    }

    async fn wait_until_ready(
        &self,
        run: &Run,
        channel: &Channel,
        service: &Service,
        base: &Program,
    ) -> Result<(), StartError> {
        let until_ready = async {
            if let Some(port) = service.port {
                let kind = if service.is_postgres() { "postgres" } else { "port" };
                let wait = [
                    run.layout.guest.as_os_str(),
                    "await".as_ref(),
                    kind.as_ref(),
                    port.to_string().as_ref(),
                ]
                .map(ToOwned::to_owned);
                channel.output(Program::of(wait), b"").await?;
            }
            while let Some(line) = &service.ready
                && channel.output(in_shell(line, service, base), b"").await?.status != 0
            {
                sleep(POLL_INTERVAL).await;
            }
            Ok::<_, Error>(())
        };
        let until_failed = async {
            loop {
                sleep(POLL_INTERVAL).await;
                if let Some(failure) = self.state(run).await?.failure {
                    return Ok::<_, Error>(failure);
                }
            }
        };
        let limit = service.timeout();
        let problem = tokio::select! {
            ready = until_ready => return Ok(ready?),
            failure = until_failed => format!("failed: {}", failure?),
            () = sleep(limit) => format!("was not ready after {}", units::format_duration(limit)),
        };
        let message = self.describe(run, &problem, &self.state(run).await?.log);
        let hint = "correct its command, its port or its timeout";
        Err(StartError::Setup(Error::environment(message).hint(hint)))
    }

    /// Says what went wrong with the service, and quotes the end of its log.
    fn describe(&self, run: &Run, problem: &str, log: &str) -> String {
        let log = run.redactor.redact(&sanitize_text(log));
        let lines: Vec<_> = log.trim_end().lines().collect();
        let mut text = format!("the service {} {problem}", self.name);
        for line in &lines[lines.len().saturating_sub(MAX_SHOWN_LINES)..] {
            text += &format!("\n{} | {}", self.name, excerpt(line, 300));
        }
        text
    }
}
