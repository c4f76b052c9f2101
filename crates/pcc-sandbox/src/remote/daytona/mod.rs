//! The `daytona` provider: a sandbox on Daytona's v2 platform. This is its control plane; `toolbox` is the daemon inside.

mod toolbox;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::ProviderKind;
use pcc_core::RunId;
use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;
use reqwest::Method;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::Egress;
use super::api::{Api, Reply, Vendor, safe_url};
use super::backend::{Backend, Handle, RUN_LABEL, SITE_LABEL, SandboxState, all_pages};
use super::tickets::site_label;
use super::upload::Upload;
use crate::{Exec, Metrics, Options, RepoScope, Spec, catalogue};
use toolbox::Toolbox;

const USUAL_URL: &str = "https://api.daytona.com";
/// Turns off the idle expiry, by which a project's defaults could delete work that has not been collected.
const NO_IDLE_EXPIRY: i32 = -1;
/// An API key and a bearer token.
const MAX_KEYS: usize = 2;
const VENDOR: Vendor = Vendor {
    title: "Daytona",
    key_variable: "DAYTONA_API_KEY",
    key_header: ("authorization", "Bearer "),
    may_retry,
};

fn may_retry(method: &Method, reply: &Reply) -> bool {
    match reply.status.as_u16() {
        429 => reply.json["code"] != "LIMIT_EXCEEDED",
        503 => true,
        500 | 502 | 504 => method == Method::GET,
        _ => reply.json["code"] == "SANDBOX_TRANSITION_IN_PROGRESS",
    }
}

pub struct Daytona {
    api: Api,
    site: RepoScope,
    options: Options,
    toolboxes: Mutex<HashMap<String, Arc<Toolbox>>>,
}

fn secret_name(run: &RunId, number: usize) -> String {
    format!("pcc_{run}_{number}")
}

impl Daytona {
    pub fn open(site: RepoScope, options: Options) -> Result<Self> {
        let url = options.remote.daytona.api.as_deref().unwrap_or(USUAL_URL);
        let api = Api::new(&VENDOR, url, &options, &site.notes)?;
        Ok(Self { api, site, options, toolboxes: Mutex::default() })
    }

    async fn inspect(&self, sandbox: &Handle) -> Result<Reply> {
        self.api.call(self.api.request(Method::GET, &["sandboxes", &sandbox.name]), &[404]).await
    }

    async fn act(&self, sandbox: &Handle, action: &str) -> Result<()> {
        self.api
            .call(self.api.request(Method::POST, &["sandboxes", &sandbox.name, action]), &[])
            .await
            .map(drop)
    }

    async fn toolbox(&self, sandbox: &Handle) -> Result<Arc<Toolbox>> {
        let known = || self.toolboxes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(toolbox) = known().get(&sandbox.name) {
            return Ok(toolbox.clone());
        }
        let proxy =
            safe_url(&self.api.field(&self.inspect(sandbox).await?.json, "toolbox_proxy_url")?)?;
        let toolbox = Arc::new(Toolbox::new(self.api.clone(), &proxy, &sandbox.name));
        known().insert(sandbox.name.clone(), toolbox.clone());
        Ok(toolbox)
    }

    /// The sandbox gets a placeholder for each, which Daytona replaces on the way to that one host.
    async fn store_secrets(&self, run: &RunId, egress: &Egress) -> Result<Vec<Value>> {
        let host = egress.keyed_host()?;
        let mut attached = Vec::new();
        for (number, key) in egress.keys.iter().enumerate() {
            let name = secret_name(run, number);
            let api = self.api.hiding([key.value.clone()]);
            let secret = json!({ "value": key.value.expose_secret(), "allowed_domains": [host] });
            api.call(api.request(Method::PUT, &["secrets", &name]).json(&secret), &[]).await?;
            attached.push(json!({ "name": name, "env": key.variable }));
        }
        Ok(attached)
    }

    async fn search(&self, cursor: Option<&String>) -> Result<Value> {
        let labels = json!({ SITE_LABEL: site_label(&self.site)? }).to_string();
        let request = self.api.request(Method::GET, &["sandboxes", "search"]);
        Ok(self
            .api
            .call(request.query(&[("labels", Some(&labels)), ("cursor", cursor)]), &[])
            .await?
            .json)
    }
}

fn is_gone(described: &Value) -> bool {
    matches!(described["status"].as_str(), Some("deleting" | "deleted"))
}

#[async_trait]
impl Backend for Daytona {
    fn describe(&self) -> String {
        let image = self.options.remote.daytona.image.as_ref();
        let image = image.map_or("its default image".to_owned(), |name| format!("image {name}"));
        format!("Daytona at {}, {image}", self.api.base.authority())
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn key(&self) -> Option<&secrecy::SecretString> {
        Some(&self.api.key)
    }

    async fn make_ready(&mut self) -> Result<()> {
        self.search(None).await.map(drop)
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> Result<Handle> {
        let catalogue::SandboxSize { cpus, memory } =
            catalogue::sandbox_size(ProviderKind::Daytona, &self.options);
        let (names, ranges) = spec.egress.names_and_ranges();
        // A core is two CPUs. Use above the reservation would be billed, so the limits equal it.
        let mut body = json!({
            "name": Handle::named_after(&spec.id).name,
            "labels": { RUN_LABEL: spec.id, SITE_LABEL: site_label(&self.site)? },
            "cpu": cpus / 2.0, "cores_max": cpus / 2.0,
            "memory_mib": memory >> 20, "memory_max_mib": memory >> 20,
            "persistent": true,
            "lifecycle_policy": {
                "timeout_seconds": lease.as_secs(), "on_timeout": "pause",
                "idle_expiry_seconds": NO_IDLE_EXPIRY,
            },
            "network_policy": { "block_all": true, "allow_cidrs": ranges },
            "secrets": self.store_secrets(&spec.id, &spec.egress).await?,
        });
        if !names.is_empty() {
            body["network_policy"]["allow_domains"] = names.into();
        }
        if let Some(image) = &self.options.remote.daytona.image {
            body["image"] = image.clone().into();
        }
        let request = self
            .api
            .request(Method::POST, &["sandboxes"])
            .header("idempotency-key", spec.id.as_str());
        let made = self.api.call(request.json(&body), &[]).await?.json;
        Ok(Handle { run: spec.id.clone(), name: self.api.field(&made, "id")? })
    }

    async fn standing(&self, sandbox: &Handle) -> Result<SandboxState> {
        let Reply { status, json, .. } = self.inspect(sandbox).await?;
        Ok(match json["status"].as_str() {
            _ if status == 404 || is_gone(&json) => SandboxState::Gone,
            Some("running") => SandboxState::Running,
            Some("paused") => SandboxState::Paused,
            Some("stopped") => SandboxState::Stopped,
            Some(end @ ("failed" | "lost")) => {
                let said = excerpt(json["error"].as_str().unwrap_or("it gives no reason"), 300);
                SandboxState::Dead(Error::environment(format!(
                    "Daytona reports the sandbox as {end}: {said}"
                )))
            }
            status => SandboxState::Starting(
                (status == Some("queued")).then(|| "Daytona has queued the sandbox".to_owned()),
            ),
        })
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> Result<Exec> {
        self.toolbox(sandbox).await?.exec(argv).await
    }

    async fn list(&self) -> Result<Vec<Handle>> {
        all_pages(|cursor| async move {
            let page = self.search(cursor.as_ref()).await?;
            let sandboxes =
                page["sandboxes"].as_array().into_iter().flatten().filter(|it| !is_gone(it));
            let found = sandboxes.filter_map(|it| {
                let run = RunId::parse(it["labels"][RUN_LABEL].as_str()?).ok()?;
                Some(Handle { run, name: it["id"].as_str()?.to_owned() })
            });
            Ok((found.collect(), page["next_cursor"].as_str().map(str::to_owned)))
        })
        .await
    }

    async fn destroy(&self, sandbox: &Handle) -> Result<()> {
        self.api.delete(&["sandboxes", &sandbox.name]).await
    }

    async fn forget_keys(&self, run: &RunId) -> Result<()> {
        for number in 0..MAX_KEYS {
            self.api.delete(&["secrets", &secret_name(run, number)]).await?;
        }
        Ok(())
    }

    async fn put(&self, sandbox: &Handle, file: &Upload<'_>) -> Option<Result<()>> {
        Some(async { self.toolbox(sandbox).await?.put(file).await }.await)
    }

    async fn metrics(&self, sandbox: &Handle) -> Result<Option<Metrics>> {
        self.toolbox(sandbox).await?.metrics().await
    }

    async fn renew(&self, sandbox: &Handle, lease: Duration) -> Result<()> {
        let request =
            self.api.request(Method::PATCH, &["sandboxes", &sandbox.name, "lifecycle-policy"]);
        let policy = json!({ "timeout_seconds": lease.as_secs(), "on_timeout": "pause" });
        self.api.call(request.json(&policy), &[]).await.map(drop)
    }

    async fn pause(&self, sandbox: &Handle) -> Result<()> {
        match self.standing(sandbox).await? {
            SandboxState::Paused => Ok(()),
            _ => self.act(sandbox, "pause").await,
        }
    }

    async fn wake(&self, sandbox: &Handle, lease: Duration) -> Result<()> {
        let is_stopped = matches!(self.standing(sandbox).await?, SandboxState::Stopped);
        self.act(sandbox, if is_stopped { "start" } else { "resume" }).await?;
        self.renew(sandbox, lease).await
    }
}
