//! The `cloudflare` provider: a container behind the Worker in `cloudflare/`, which the user deploys.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{SinkExt, StreamExt};
use pcc_core::RunId;
use pcc_core::error::{Error, Result};
use pcc_core::retry::Failure;
use pcc_core::sandbox_options::Options;
use pcc_core::terminal::excerpt;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::api::{Api, Reply, Vendor, array_items};
use super::message_exec::{self, Input, Outputs};
use crate::backend::BackendResult;
use crate::backend::{Backend, Handle, Page, SandboxState, fetch_all_pages};
use crate::egress::Egress;
use crate::exec::Exec;
use crate::exec::stream_cut;
use crate::provider::{RepoScope, Spec};
use crate::records::site_id;
use crate::{catalogue, wire};

const PROTOCOL_VERSION: u64 = 1;
const MAX_LEASE: Duration = Duration::from_secs(30 * 24 * 3600);
/// How long the Worker may take to start a container and fill it with the saved files.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(20 * 60);
/// The first byte of a binary message that holds stderr rather than stdout.
const STDERR_TAG: u8 = 2;
const VENDOR: Vendor = Vendor {
    title: "the Cloudflare Worker",
    key_variable: "CLOUDFLARE_SANDBOX_API_KEY",
    key_header: ("authorization", "Bearer "),
    // Each of the Worker's routes is harmless to repeat.
    may_retry: |_, reply| {
        matches!(reply.status.as_u16(), 429 | 502..=504) && reply.json["code"] != "no_key"
    },
};

pub struct Cloudflare {
    api: Api,
    scope: RepoScope,
    options: Options,
}

impl Cloudflare {
    pub fn open(scope: RepoScope, options: Options) -> Result<Self> {
        let url = options.remote.cloudflare_url.as_ref().ok_or_else(|| {
            Error::usage("no Cloudflare Worker is set")
                .hint("deploy it as docs/providers.md says, then run `git pcc config set --global cloudflare.url URL`")
        })?;
        Ok(Self { api: Api::new(&VENDOR, url, &options, &scope.events)?, scope, options })
    }

    /// Starts a request to a route below one sandbox.
    fn request(&self, method: Method, sandbox: &Handle, rest: &[&str]) -> RequestBuilder {
        self.api.request(method, &[&["v1", "sandboxes", &sandbox.name], rest].concat())
    }

    async fn inspect(&self, sandbox: &Handle) -> BackendResult<Reply> {
        self.api.call(self.request(Method::GET, sandbox, &[]), &[404]).await
    }

    /// Returns the name of the smallest instance type that is large enough.
    fn instance_type(&self) -> BackendResult<&'static str> {
        let Some((name, _size)) = catalogue::cloudflare_instance(&self.options) else {
            let error = Error::usage("Cloudflare's largest container has 4 CPUs and 12 GiB")
                .hint("lower --cpus or --memory");
            return Err(Failure::permanent(error));
        };
        Ok(name)
    }
}

#[async_trait]
impl Backend for Cloudflare {
    fn describe(&self) -> String {
        format!(
            "the Cloudflare Worker at {} (experimental), {}",
            self.api.base.authority(),
            self.instance_type().unwrap_or_default()
        )
    }

    fn options(&self) -> &Options {
        &self.options
    }

    async fn make_ready(&mut self) -> BackendResult<()> {
        self.instance_type()?;
        let reply =
            self.api.call(self.api.request(Method::GET, &["v1", "health"]), &[404, 503]).await?;
        if reply.json["code"] == "no_key" {
            let error = Error::usage("the Cloudflare Worker has no key, and so serves nobody")
                .hint("give it one with `wrangler secret put SANDBOX_API_KEY`");
            return Err(Failure::permanent(error));
        }
        if reply.status == 503 {
            return Err(self.api.failure_for(&reply));
        }

        let worker = &self.api.base;
        if reply.json["protocol"] != PROTOCOL_VERSION {
            let error = Error::usage(format!("{worker} is not the Worker of this git-pcc"))
                .hint("check pcc.cloudflare.url, or deploy the Worker again");
            return Err(Failure::permanent(error));
        }
        if reply.json["saves_files"] != true {
            let error = Error::usage(format!(
                "the Cloudflare Worker at {worker} is too old: it deletes work that has not been collected"
            ))
            .hint("run `npx wrangler deploy` in the cloudflare/ folder of this version of git-pcc");
            return Err(Failure::permanent(error));
        }
        Ok(())
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> BackendResult<Handle> {
        let egress = egress_rules(&spec.egress).map_err(Failure::permanent)?;
        let folder = self.folder(&spec.id);
        let body = json!({
            "keep": {
                "folder": folder,
                "end_mark": folder.join(wire::JOB_ENDING),
                "seconds": self.file_retention().map(|limit| limit.as_secs()),
            },
            "site": site_id(&self.scope)?,
            "timeout_seconds": lease_seconds(lease)?,
            "instance": self.instance_type()?,
            "egress": egress,
        });
        let sandbox = Handle::named_after(&spec.id);
        let request = self.request(Method::PUT, &sandbox, &[]).json(&body);
        self.api.redacting(spec.egress.secrets()).call(request, &[]).await?;
        Ok(sandbox)
    }

    async fn state(&self, sandbox: &Handle) -> BackendResult<SandboxState> {
        let Reply { status, json, .. } = self.inspect(sandbox).await?;
        Ok(match json["state"].as_str() {
            _ if status == 404 && json["code"] == "not_found" => SandboxState::Gone,
            Some("running") => SandboxState::Running,
            Some("saved") => SandboxState::Stopped,
            Some("stopped") => SandboxState::Dead(Error::environment(format!(
                "the container has ended, and its files have vanished with it: {}",
                excerpt(json["reason"].as_str().unwrap_or("Cloudflare gives no reason"), 300)
            ))),
            // A sandbox that is taken for dead gets deleted, so an unclear answer must not count as that.
            _ => {
                return Err(Error::environment(format!(
                    "the answer of {} does not say how the sandbox stands",
                    VENDOR.title
                ))
                .hint("check the network, and pcc.cloudflare.url")
                .into());
            }
        })
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> BackendResult<Exec> {
        let upgrade = self
            .request(Method::GET, sandbox, &["exec"])
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
        let socket =
            self.api.send_streaming(upgrade).await?.upgrade().await.map_err(|_| stream_cut())?;
        let mut socket = WebSocketStream::from_raw_socket(socket, Role::Client, None).await;
        socket
            .send(Message::text(json!({ "argv": argv }).to_string()))
            .await
            .map_err(|_| stream_cut())?;
        Ok(message_exec::spawn(|input, outputs| relay_websocket(socket, input, outputs)))
    }

    async fn list(&self) -> BackendResult<Vec<Handle>> {
        fetch_all_pages(|cursor| async {
            let query = [("site", Some(site_id(&self.scope)?)), ("cursor", cursor)];
            let request = self.api.request(Method::GET, &["v1", "sandboxes"]).query(&query);
            let page = self.api.call(request, &[]).await?.json;

            let names = array_items(&page["sandboxes"]).filter_map(Value::as_str);
            let runs = names.filter_map(|name| RunId::parse(name.strip_prefix("pcc-")?).ok());
            let sandboxes = runs.map(|run| Handle::named_after(&run)).collect();
            Ok(Page { sandboxes, next_cursor: page["next"].as_str().map(str::to_owned) })
        })
        .await
    }

    async fn destroy(&self, sandbox: &Handle) -> BackendResult<()> {
        self.api.call(self.request(Method::DELETE, sandbox, &[]), &[]).await.map(drop)
    }

    fn file_retention(&self) -> Option<Duration> {
        self.options.remote.keep_limit
    }

    async fn running_time(&self, sandbox: &Handle) -> BackendResult<Option<Duration>> {
        Ok(self.inspect(sandbox).await?.json["ran_seconds"].as_u64().map(Duration::from_secs))
    }

    async fn stop(&self, sandbox: &Handle) -> BackendResult<()> {
        let reply = self.api.call(self.request(Method::POST, sandbox, &["save"]), &[]).await?;
        if reply.json["state"] == "running" {
            let reason = excerpt(reply.json["reason"].as_str().unwrap_or_default(), 400);
            return Err(Error::environment(format!(
                "the container at Cloudflare goes on running, and is billed. {reason}"
            ))
            .into());
        }
        Ok(())
    }

    async fn wake(&self, sandbox: &Handle, lease: Duration) -> BackendResult<()> {
        let body = json!({ "timeout_seconds": lease_seconds(lease)? });
        let request = self.request(Method::POST, sandbox, &["restore"]).json(&body);
        self.api.send_streaming(request.timeout(RESTORE_TIMEOUT)).await.map(drop)
    }

    async fn renew(&self, sandbox: &Handle, lease: Duration) -> BackendResult<()> {
        let request = self.request(Method::POST, sandbox, &["timeout"]);
        let body = json!({ "timeout_seconds": lease_seconds(lease)? });
        self.api.call(request.json(&body), &[]).await.map(drop)
    }
}

/// Converts a lease to seconds, and refuses one that Cloudflare cannot give.
fn lease_seconds(lease: Duration) -> BackendResult<u64> {
    if lease > MAX_LEASE {
        let error = Error::usage("a container at Cloudflare lives for at most 30 days")
            .hint("ask for less time");
        return Err(Failure::permanent(error));
    }
    Ok(lease.as_secs())
}

/// Returns the Worker's rules for outgoing requests, which are null if the container may reach nothing.
fn egress_rules(egress: &Egress) -> Result<Value> {
    if let Some(range) = egress.address_ranges().first() {
        return Err(Error::usage(format!("Cloudflare allows hosts by name alone, so not {range}"))
            .hint("name the host, or leave out --walk-away"));
    }
    let hosts = egress.host_names();
    if hosts.is_empty() {
        return Ok(Value::Null);
    }
    let inject = egress
        .host_for_keys()?
        .map(|host| json!({ "host": host, "headers": egress.key_headers() }));
    Ok(json!({ "hosts": hosts, "inject": inject }))
}

/// Moves a command's input and output over the Worker's WebSocket, and returns its exit status.
async fn relay_websocket(
    socket: WebSocketStream<reqwest::Upgraded>,
    mut input: Input,
    mut outputs: Outputs,
) -> Result<i32> {
    let (mut sender, mut messages) = socket.split();
    let send_input = async {
        while sender.send(Message::binary(input.next_message().await)).await.is_ok() {}
        // The messages that the Worker sent before it closed the socket must still be read.
        std::future::pending().await
    };
    let relay_output = async {
        while let Some(Ok(message)) = messages.next().await {
            match message {
                Message::Binary(bytes) if !bytes.is_empty() => {
                    outputs.write(bytes[0] == STDERR_TAG, &bytes[1..]).await
                }
                Message::Text(text) => {
                    let end: Value = serde_json::from_str(&text).unwrap_or_default();
                    let detail = excerpt(end["error"].as_str().unwrap_or(&text), 300);
                    let failure = Error::environment(format!("{} says: {detail}", VENDOR.title));
                    return end["exit_code"].as_i64().map(|status| status as i32).ok_or(failure);
                }
                _ => {}
            }
        }
        Err(stream_cut())
    };
    tokio::select! { status = relay_output => status, never = send_input => never }
}
