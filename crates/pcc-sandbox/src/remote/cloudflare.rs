//! The `cloudflare` provider: a container behind the Worker in `cloudflare/`, which the user deploys.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{SinkExt, StreamExt};
use pcc_core::RunId;
use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::api::{Api, Reply, Vendor};
use super::backend::{Backend, Handle, SandboxState, all_pages};
use super::pipes::{self, Input, Outputs, cut};
use super::tickets::site_label;
use crate::{Exec, Options, RepoScope, Spec, catalogue, wire};

const PROTOCOL: u64 = 1;
const LONGEST_LEASE: Duration = Duration::from_secs(30 * 24 * 3600);
/// For the Worker to start a container and fill it with the saved files.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const VENDOR: Vendor = Vendor {
    title: "the Cloudflare Worker",
    key_variable: "CLOUDFLARE_SANDBOX_API_KEY",
    key_header: ("authorization", "Bearer "),
    // Each of its routes is harmless to repeat.
    may_retry: |_, reply| {
        matches!(reply.status.as_u16(), 429 | 502..=504) && reply.json["code"] != "no_key"
    },
};

pub struct Cloudflare {
    api: Api,
    site: RepoScope,
    options: Options,
}

impl Cloudflare {
    pub fn open(site: RepoScope, options: Options) -> Result<Self> {
        let url = options.remote.cloudflare_url.as_ref().ok_or_else(|| {
            Error::usage("no Cloudflare Worker is set")
                .hint("deploy it as docs/cloudflare.md says, then run `git pcc config set --global cloudflare.url URL`")
        })?;
        Ok(Self { api: Api::new(&VENDOR, url, &options, &site.notes)?, site, options })
    }

    fn request(&self, method: Method, sandbox: &Handle, rest: &[&str]) -> RequestBuilder {
        self.api.request(method, &[&["v1", "sandboxes", &sandbox.name], rest].concat())
    }

    async fn inspect(&self, sandbox: &Handle) -> Result<Reply> {
        self.api.call(self.request(Method::GET, sandbox, &[]), &[404]).await
    }

    fn instance(&self) -> Result<&'static str> {
        catalogue::cloudflare_instance(&self.options).map(|(name, ..)| name).ok_or_else(|| {
            Error::usage("Cloudflare's largest container has 4 CPUs and 12 GiB")
                .hint("lower --cpus or --memory")
        })
    }
}

#[async_trait]
impl Backend for Cloudflare {
    fn describe(&self) -> String {
        format!(
            "the Cloudflare Worker at {} (experimental), {}",
            self.api.base.authority(),
            self.instance().unwrap_or_default()
        )
    }

    fn options(&self) -> &Options {
        &self.options
    }

    async fn make_ready(&mut self) -> Result<()> {
        self.instance()?;
        let reply =
            self.api.call(self.api.request(Method::GET, &["v1", "health"]), &[404, 503]).await?;
        if reply.json["code"] == "no_key" {
            return Err(Error::usage("the Cloudflare Worker has no key, and so serves nobody")
                .hint("give it one with `wrangler secret put SANDBOX_API_KEY`"));
        } else if reply.status == 503 {
            return Err(self.api.refusal(&reply));
        }
        let worker = &self.api.base;
        if reply.json["protocol"] != PROTOCOL {
            return Err(Error::usage(format!("{worker} is not the Worker of this git-pcc"))
                .hint("check pcc.cloudflare.url, or deploy the Worker again"));
        }
        if reply.json["saves_files"] != true {
            return Err(Error::usage(format!(
                "the Cloudflare Worker at {worker} is too old: it deletes work that has not been collected"
            ))
            .hint("run `npx wrangler deploy` in the cloudflare/ folder of this version of git-pcc"));
        }
        Ok(())
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> Result<Handle> {
        let (hosts, ranges) = spec.egress.names_and_ranges();
        if let Some(range) = ranges.first() {
            return Err(Error::usage(format!(
                "Cloudflare allows hosts by name alone, so not {range}"
            ))
            .hint("name the host, or leave out --walk-away"));
        }
        let inject = spec
            .egress
            .keyed_host()?
            .map(|host| json!({ "host": host, "headers": spec.egress.headers() }));
        let folder = self.folder(&spec.id);
        let body = json!({
            "keep": {
                "folder": folder,
                "end_mark": folder.join(wire::JOB_ENDING),
                "seconds": self.keep_limit().map(|limit| limit.as_secs()),
            },
            "site": site_label(&self.site)?,
            "timeout_seconds": seconds(lease)?,
            "instance": self.instance()?,
            "egress": (!hosts.is_empty()).then(|| json!({ "hosts": hosts, "inject": inject })),
        });
        let sandbox = Handle::named_after(&spec.id);
        let keys = spec.egress.keys.iter().map(|key| key.value.clone());
        self.api
            .hiding(keys)
            .call(self.request(Method::PUT, &sandbox, &[]).json(&body), &[])
            .await?;
        Ok(sandbox)
    }

    async fn standing(&self, sandbox: &Handle) -> Result<SandboxState> {
        let Reply { status, json, .. } = self.inspect(sandbox).await?;
        Ok(match json["state"].as_str() {
            _ if status == 404 && json["code"] == "not_found" => SandboxState::Gone,
            Some("running") => SandboxState::Running,
            Some("saved") => SandboxState::Stopped,
            Some("stopped") => SandboxState::Dead(Error::environment(format!(
                "the container has ended, and its files have vanished with it: {}",
                excerpt(json["reason"].as_str().unwrap_or("Cloudflare gives no reason"), 300)
            ))),
            // A sandbox that is taken for dead gets deleted, so only the Worker's own word counts as that.
            _ => {
                return Err(Error::environment(format!(
                    "the answer of {} does not say how the sandbox stands",
                    VENDOR.title
                ))
                .hint("check the network, and pcc.cloudflare.url"));
            }
        })
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> Result<Exec> {
        let upgrade = self
            .request(Method::GET, sandbox, &["exec"])
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
        let socket = self.api.open(upgrade).await?.upgrade().await.map_err(|_| cut())?;
        let mut socket = WebSocketStream::from_raw_socket(socket, Role::Client, None).await;
        socket.send(Message::text(json!({ "argv": argv }).to_string())).await.map_err(|_| cut())?;
        Ok(pipes::exec(|input, outputs| carry(socket, input, outputs)))
    }

    async fn list(&self) -> Result<Vec<Handle>> {
        all_pages(|cursor| async {
            let query = [("site", Some(site_label(&self.site)?)), ("cursor", cursor)];
            let request = self.api.request(Method::GET, &["v1", "sandboxes"]).query(&query);
            let page = self.api.call(request, &[]).await?.json;
            let names =
                page["sandboxes"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let runs = names.filter_map(|name| RunId::parse(name.strip_prefix("pcc-")?).ok());
            let found = runs.map(|run| Handle::named_after(&run)).collect();
            Ok((found, page["next"].as_str().map(str::to_owned)))
        })
        .await
    }

    async fn destroy(&self, sandbox: &Handle) -> Result<()> {
        self.api.call(self.request(Method::DELETE, sandbox, &[]), &[]).await.map(drop)
    }

    fn keep_limit(&self) -> Option<Duration> {
        self.options.remote.keep_limit
    }

    async fn time_run(&self, sandbox: &Handle) -> Result<Option<Duration>> {
        Ok(self.inspect(sandbox).await?.json["ran_seconds"].as_u64().map(Duration::from_secs))
    }

    async fn stop(&self, sandbox: &Handle) -> Result<()> {
        let reply = self.api.call(self.request(Method::POST, sandbox, &["save"]), &[]).await?;
        if reply.json["state"] == "running" {
            let reason = excerpt(reply.json["reason"].as_str().unwrap_or_default(), 400);
            return Err(Error::environment(format!(
                "the container at Cloudflare goes on running, and is billed. {reason}"
            )));
        }
        Ok(())
    }

    async fn wake(&self, sandbox: &Handle, lease: Duration) -> Result<()> {
        let body = json!({ "timeout_seconds": seconds(lease)? });
        let request = self.request(Method::POST, sandbox, &["restore"]).json(&body);
        self.api.open(request.timeout(RESTORE_TIMEOUT)).await.map(drop)
    }

    async fn renew(&self, sandbox: &Handle, lease: Duration) -> Result<()> {
        let request = self.request(Method::POST, sandbox, &["timeout"]);
        self.api
            .call(request.json(&json!({ "timeout_seconds": seconds(lease)? })), &[])
            .await
            .map(drop)
    }
}

fn seconds(lease: Duration) -> Result<u64> {
    let too_long = || {
        Error::usage("a container at Cloudflare lives for at most 30 days")
            .hint("ask for less time")
    };
    (lease <= LONGEST_LEASE).then_some(lease.as_secs()).ok_or_else(too_long)
}

async fn carry(
    socket: WebSocketStream<reqwest::Upgraded>,
    mut input: Input,
    mut outputs: Outputs,
) -> Result<i32> {
    let (mut sender, mut messages) = socket.split();
    let feed = async {
        while sender.send(Message::binary(input.next().await)).await.is_ok() {}
        // What the Worker said before it closed is still to be read.
        std::future::pending().await
    };
    let show = async {
        while let Some(Ok(message)) = messages.next().await {
            match message {
                Message::Binary(bytes) if !bytes.is_empty() => {
                    outputs.write(bytes[0] == 2, &bytes[1..]).await
                }
                Message::Text(text) => {
                    let end: Value = serde_json::from_str(&text).unwrap_or_default();
                    let said = excerpt(end["error"].as_str().unwrap_or(&text), 300);
                    let failure = Error::environment(format!("{} says: {said}", VENDOR.title));
                    return end["exit_code"].as_i64().map(|status| status as i32).ok_or(failure);
                }
                _ => {}
            }
        }
        Err(cut())
    };
    tokio::select! { status = show => status, never = feed => never }
}
