//! The `daytona` provider, which runs each sandbox on Daytona's v2 platform. This file calls Daytona's control
//! plane, and `toolbox` calls the daemon inside a sandbox.

mod toolbox;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::ProviderKind;
use pcc_core::RunId;
use pcc_core::error::{Error, Result};
use pcc_core::retry::Failure;
use pcc_core::sandbox_options::Options;
use pcc_core::terminal::excerpt;
use reqwest::Method;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::api::{Api, Reply, Vendor, array_items, parse_secure_url};
use crate::backend::BackendResult;
use crate::backend::{Backend, Handle, Page, RUN_LABEL, SITE_LABEL, SandboxState, fetch_all_pages};
use crate::catalogue;
use crate::egress::Egress;
use crate::exec::Exec;
use crate::provider::{Metrics, RepoScope, Spec};
use crate::records::site_id;
use crate::upload::Upload;
use toolbox::Toolbox;

const DEFAULT_URL: &str = "https://api.daytona.com";
/// The value that turns off the idle expiry. With that on, a Daytona project's defaults could delete work that has
/// not been collected.
const NO_IDLE_EXPIRY: i32 = -1;
/// The most keys that a run can have: an API key and a bearer token.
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
    scope: RepoScope,
    options: Options,
    toolboxes: Mutex<HashMap<String, Arc<Toolbox>>>,
}

fn secret_name(run: &RunId, number: usize) -> String {
    format!("pcc_{run}_{number}")
}

impl Daytona {
    pub fn open(scope: RepoScope, options: Options) -> Result<Self> {
        let url = options.remote.daytona.api.as_deref().unwrap_or(DEFAULT_URL);
        let api = Api::new(&VENDOR, url, &options, &scope.events)?;
        Ok(Self { api, scope, options, toolboxes: Mutex::default() })
    }

    async fn inspect(&self, sandbox: &Handle) -> BackendResult<Reply> {
        self.api.call(self.api.request(Method::GET, &["sandboxes", &sandbox.name]), &[404]).await
    }

    async fn post_action(&self, sandbox: &Handle, action: &str) -> BackendResult<()> {
        let request = self.api.request(Method::POST, &["sandboxes", &sandbox.name, action]);
        self.api.call(request, &[]).await.map(drop)
    }

    async fn toolbox(&self, sandbox: &Handle) -> BackendResult<Arc<Toolbox>> {
        let cache = || self.toolboxes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(toolbox) = cache().get(&sandbox.name) {
            return Ok(toolbox.clone());
        }

        let description = self.inspect(sandbox).await?.json;
        let proxy = self.api.required_field(&description, "toolbox_proxy_url")?;
        let proxy = parse_secure_url(&proxy).map_err(Failure::permanent)?;
        let toolbox = Arc::new(Toolbox::new(self.api.clone(), &proxy, &sandbox.name));
        cache().insert(sandbox.name.clone(), toolbox.clone());
        Ok(toolbox)
    }

    /// Stores the run's keys at Daytona, and returns the entries that attach them to a sandbox. The sandbox gets a
    /// placeholder for each, which Daytona replaces only in requests to the model API.
    async fn store_secrets(&self, run: &RunId, egress: &Egress) -> BackendResult<Vec<Value>> {
        let host = egress.host_for_keys().map_err(Failure::permanent)?;
        let mut attached = Vec::new();
        for (number, key) in egress.keys.iter().enumerate() {
            let name = secret_name(run, number);
            let api = self.api.redacting([key.value.clone()]);
            let secret = json!({ "value": key.value.expose_secret(), "allowed_domains": [host] });
            api.call(api.request(Method::PUT, &["secrets", &name]).json(&secret), &[]).await?;
            attached.push(json!({ "name": name, "env": key.variable }));
        }
        Ok(attached)
    }

    /// Fetches one page of this site's sandboxes.
    async fn search(&self, cursor: Option<&String>) -> BackendResult<Value> {
        let labels = json!({ SITE_LABEL: site_id(&self.scope)? }).to_string();
        let request = self.api.request(Method::GET, &["sandboxes", "search"]);
        let request = request.query(&[("labels", Some(&labels)), ("cursor", cursor)]);
        Ok(self.api.call(request, &[]).await?.json)
    }
}

fn is_gone(description: &Value) -> bool {
    matches!(description["status"].as_str(), Some("deleting" | "deleted"))
}

fn parse_handle(description: &Value) -> Option<Handle> {
    let run = RunId::parse(description["labels"][RUN_LABEL].as_str()?).ok()?;
    Some(Handle { run, name: description["id"].as_str()?.to_owned() })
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

    fn api_key(&self) -> Option<&secrecy::SecretString> {
        Some(&self.api.key)
    }

    async fn make_ready(&mut self) -> BackendResult<()> {
        self.search(None).await.map(drop)
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> BackendResult<Handle> {
        let catalogue::SandboxSize { cpus, memory } =
            catalogue::sandbox_size(ProviderKind::Daytona, &self.options);
        let names = spec.egress.host_names();
        let ranges = spec.egress.address_ranges();
        // A core is two CPUs. Use above the reservation would be billed, so the limits equal it.
        let mut body = json!({
            "name": Handle::named_after(&spec.id).name,
            "labels": { RUN_LABEL: spec.id, SITE_LABEL: site_id(&self.scope)? },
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
        let created = self.api.call(request.json(&body), &[]).await?.json;
        Ok(Handle { run: spec.id.clone(), name: self.api.required_field(&created, "id")? })
    }

    async fn state(&self, sandbox: &Handle) -> BackendResult<SandboxState> {
        let Reply { status, json, .. } = self.inspect(sandbox).await?;
        Ok(match json["status"].as_str() {
            _ if status == 404 || is_gone(&json) => SandboxState::Gone,
            Some("running") => SandboxState::Running,
            Some("paused") => SandboxState::Paused,
            Some("stopped") => SandboxState::Stopped,
            Some(end @ ("failed" | "lost")) => {
                let detail = excerpt(json["error"].as_str().unwrap_or("it gives no reason"), 300);
                SandboxState::Dead(Error::environment(format!(
                    "Daytona reports the sandbox as {end}: {detail}"
                )))
            }
            Some("queued") => {
                SandboxState::Starting(Some("Daytona has queued the sandbox".to_owned()))
            }
            _ => SandboxState::Starting(None),
        })
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> BackendResult<Exec> {
        self.toolbox(sandbox).await?.exec(argv).await
    }

    async fn list(&self) -> BackendResult<Vec<Handle>> {
        fetch_all_pages(|cursor| async move {
            let page = self.search(cursor.as_ref()).await?;
            let existing =
                array_items(&page["sandboxes"]).filter(|description| !is_gone(description));
            Ok(Page {
                sandboxes: existing.filter_map(parse_handle).collect(),
                next_cursor: page["next_cursor"].as_str().map(str::to_owned),
            })
        })
        .await
    }

    async fn destroy(&self, sandbox: &Handle) -> BackendResult<()> {
        self.api.delete(&["sandboxes", &sandbox.name]).await
    }

    async fn delete_keys(&self, run: &RunId) -> BackendResult<()> {
        for number in 0..MAX_KEYS {
            self.api.delete(&["secrets", &secret_name(run, number)]).await?;
        }
        Ok(())
    }

    async fn upload(&self, sandbox: &Handle, file: &Upload<'_>) -> Option<BackendResult<()>> {
        Some(async { self.toolbox(sandbox).await?.upload(file).await }.await)
    }

    async fn metrics(&self, sandbox: &Handle) -> BackendResult<Option<Metrics>> {
        self.toolbox(sandbox).await?.metrics().await
    }

    async fn renew(&self, sandbox: &Handle, lease: Duration) -> BackendResult<()> {
        let request =
            self.api.request(Method::PATCH, &["sandboxes", &sandbox.name, "lifecycle-policy"]);
        let policy = json!({ "timeout_seconds": lease.as_secs(), "on_timeout": "pause" });
        self.api.call(request.json(&policy), &[]).await.map(drop)
    }

    async fn pause(&self, sandbox: &Handle) -> BackendResult<()> {
        match self.state(sandbox).await? {
            SandboxState::Paused => Ok(()),
            _ => self.post_action(sandbox, "pause").await,
        }
    }

    async fn wake(&self, sandbox: &Handle, lease: Duration) -> BackendResult<()> {
        let is_stopped = matches!(self.state(sandbox).await?, SandboxState::Stopped);
        self.post_action(sandbox, if is_stopped { "start" } else { "resume" }).await?;
        self.renew(sandbox, lease).await
    }
}
