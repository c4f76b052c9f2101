//! Holds a subscription to its budgets. Its token and its requests are never read or changed: Claude Code
//! reports what each response cost, and its connection to the API is closed once a budget is used up.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use pcc_agent::credential::ModelAccess;
use pcc_agent::telemetry;
use pcc_core::Outcome;
use pcc_core::error::Result;
use pcc_core::network::Host;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::io::InspectReader;

use super::{Body, Gateway, reply};

/// The most bytes of one telemetry report.
const MAX_EXPORT: usize = 16 << 20;
/// How long a request is held back, since the report of the response before it can come a little later.
const REPORT_DELAY: Duration = Duration::from_millis(100);

/// The model API's host and port, if the access is a subscription.
pub fn api_address(access: &ModelAccess) -> Option<(Host, u16)> {
    if !access.is_subscription() {
        return None;
    }
    let url = &access.base_url;
    Some((Host::parse(url.host_str()?)?, url.port_or_known_default()?))
}

impl Gateway {
    /// Where Claude Code is to report its spending, if it has a subscription.
    pub fn telemetry_url(&self) -> Option<String> {
        if !self.access()?.is_subscription() {
            return None;
        }
        Some(format!("http://127.0.0.1:{}{}", self.port, self.telemetry_path))
    }

    /// Charges for the responses that one telemetry report lists.
    pub(super) async fn count_spending(&self, request: Request<Incoming>) -> Response<Body> {
        let Ok(export) = Limited::new(request.into_body(), MAX_EXPORT).collect().await else {
            return reply(StatusCode::PAYLOAD_TOO_LARGE, "application/json", "{}".to_owned());
        };
        let costs = telemetry::costs(&export.to_bytes(), self.budget.prices);
        if !costs.is_empty() {
            self.budget.charge_for_response(costs.iter().sum());
        }
        reply(StatusCode::OK, "application/json", "{}".to_owned())
    }

    /// Whether this address is the model API's and the run has a budget, so that what is sent there spends from it.
    pub(super) fn is_model_api_with_budget(&self, host: &Host, port: u16) -> bool {
        let Some((api_host, api_port)) = self.access().and_then(api_address) else { return false };
        let is_same_host = *host == api_host || host.is_loopback() && api_host.is_loopback();
        is_same_host && port == api_port && self.budget.is_limited()
    }

    /// Fails, and stops the run, if no more may be spent.
    pub(super) async fn check_budget(&self) -> Result<()> {
        tokio::time::sleep(REPORT_DELAY).await;
        let refusal = match self.budget.remaining().await {
            Ok(remaining) => remaining.and_then(|remaining| remaining.refusal()),
            Err(error) => Some(error.during("spending cannot be counted")),
        };
        let Some(refusal) = refusal else { return Ok(()) };
        if self.fatal_error.set((Outcome::OverBudget, refusal.clone())).is_ok() {
            // At a terminal the run goes on, and Claude Code shows only a lost connection.
            self.events.warn(refusal.with_next_step());
        }
        Err(refusal)
    }

    /// Copies both ways, and checks the budget whenever the client speaks after the server has. The
    /// bytes may be encrypted, but every request begins at such a moment.
    pub(super) async fn copy_within_budget(
        &self,
        client: impl AsyncRead + AsyncWrite,
        mut server: TcpStream,
    ) -> io::Result<()> {
        let (mut from_client, mut to_client) = tokio::io::split(client);
        let (from_server, mut to_server) = server.split();
        let needs_a_check = AtomicBool::new(true);
        let responses = async {
            let mut from_server =
                InspectReader::new(from_server, |_| needs_a_check.store(true, Relaxed));
            tokio::io::copy(&mut from_server, &mut to_client).await?;
            to_client.shutdown().await
        };
        let requests = async {
            let mut buffer = vec![0; 64 << 10];
            while let len @ 1.. = from_client.read(&mut buffer).await? {
                if needs_a_check.swap(false, Relaxed) {
                    self.check_budget().await.map_err(|error| io::Error::other(error.message))?;
                }
                to_server.write_all(&buffer[..len]).await?;
            }
            to_server.shutdown().await
        };
        tokio::try_join!(requests, responses).map(drop)
    }
}
