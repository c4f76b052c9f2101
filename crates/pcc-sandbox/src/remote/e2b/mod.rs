//! The `e2b` provider, which runs each sandbox in a microVM at E2B. This file calls E2B's control plane, and `envd`
//! calls the daemon inside a sandbox.

mod envd;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::ProviderKind;
use pcc_core::RunId;
use pcc_core::error::Result;
use pcc_core::retry::Failure;
use pcc_core::sandbox_options::Options;
use reqwest::Method;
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
use envd::Envd;

const DEFAULT_DOMAIN: &str = "e2b.app";
/// The domains on which one host name serves every sandbox.
const SHARED_HOST_DOMAINS: [&str; 4] = [DEFAULT_DOMAIN, "e2b.dev", "e2b.pro", "e2b-staging.dev"];
const VENDOR: Vendor =
    Vendor { title: "E2B", key_variable: "E2B_API_KEY", key_header: ("x-api-key", ""), may_retry };

fn may_retry(_: &Method, reply: &Reply) -> bool {
    match reply.headers.get("should-retry") {
        Some(verdict) => verdict.as_bytes().eq_ignore_ascii_case(b"true"),
        None => matches!(reply.status.as_u16(), 429 | 502..=504),
    }
}

pub struct E2b {
    api: Api,
    scope: RepoScope,
    options: Options,
    envd_by_sandbox: Mutex<HashMap<String, Envd>>,
}

impl E2b {
    pub fn open(scope: RepoScope, options: Options) -> Result<Self> {
        let e2b = &options.remote.e2b;
        let default_url =
            format!("https://api.{}", e2b.domain.as_deref().unwrap_or(DEFAULT_DOMAIN));
        let api =
            Api::new(&VENDOR, e2b.api.as_ref().unwrap_or(&default_url), &options, &scope.events)?;
        Ok(Self { api, scope, options, envd_by_sandbox: Mutex::default() })
    }

    async fn post(&self, path: &[&str], body: Value, expected: &[u16]) -> BackendResult<Value> {
        Ok(self.api.call(self.api.request(Method::POST, path).json(&body), expected).await?.json)
    }

    async fn inspect(&self, sandbox: &Handle) -> BackendResult<Reply> {
        self.api.call(self.api.request(Method::GET, &["sandboxes", &sandbox.name]), &[404]).await
    }

    /// Reads envd's address and token from any reply that describes a sandbox, and keeps them for later calls.
    fn cache_envd(&self, description: &Value) -> BackendResult<Envd> {
        let id = self.api.required_field(description, "sandboxID")?;
        let e2b = &self.options.remote.e2b;
        let domain =
            description["domain"].as_str().or(e2b.domain.as_deref()).unwrap_or(DEFAULT_DOMAIN);
        let default_url = if SHARED_HOST_DOMAINS.contains(&domain) {
            format!("https://sandbox.{domain}")
        } else {
            format!("https://{}-{id}.{domain}", envd::PORT)
        };
        let url = e2b.sandbox_url.as_ref().unwrap_or(&default_url);

        let envd = Envd {
            api: self.api.clone(),
            url: parse_secure_url(url).map_err(Failure::permanent)?,
            token: self.api.required_field(description, "envdAccessToken")?.into(),
            sandbox_id: id.clone(),
        };
        self.envd_by_sandbox
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(id, envd.clone());
        Ok(envd)
    }

    async fn envd(&self, sandbox: &Handle) -> BackendResult<Envd> {
        let known = self
            .envd_by_sandbox
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&sandbox.name)
            .cloned();
        match known {
            Some(envd) => Ok(envd),
            None => self.cache_envd(&self.inspect(sandbox).await?.json),
        }
    }
}

/// Returns E2B's network rules, which deny whatever the run's egress does not allow.
fn network_rules(egress: &Egress) -> BackendResult<Value> {
    let names = egress.host_names();
    let ranges = egress.address_ranges();
    let mut network = json!({ "allowPublicTraffic": false, "denyOut": ["0.0.0.0/0"] });
    if !egress.destinations.is_empty() {
        network["allowOut"] = [names, ranges].concat().into();
    }
    if let Some(host) = egress.host_for_keys().map_err(Failure::permanent)? {
        network["rules"] = json!({ host: [{ "transform": { "headers": egress.key_headers() } }] });
    }
    Ok(network)
}

fn parse_handle(description: &Value) -> Option<Handle> {
    let run = RunId::parse(description["metadata"][RUN_LABEL].as_str()?).ok()?;
    Some(Handle { run, name: description["sandboxID"].as_str()?.to_owned() })
}

fn parse_metrics(sample: &Value) -> Option<Metrics> {
    let cpu_percent = sample["cpuUsedPct"].as_f64()? * sample["cpuCount"].as_f64()?;
    Some(Metrics { cpu_percent, memory_bytes: sample["memUsed"].as_u64()? })
}

#[async_trait]
impl Backend for E2b {
    fn describe(&self) -> String {
        format!(
            "E2B at {}, template {}",
            self.api.base.authority(),
            self.options.remote.e2b.template
        )
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn api_key(&self) -> Option<&secrecy::SecretString> {
        Some(&self.api.key)
    }

    async fn make_ready(&mut self) -> BackendResult<()> {
        let list = self.api.request(Method::GET, &["v2", "sandboxes"]).query(&[("limit", "1")]);
        self.api.call(list, &[]).await.map(drop)
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> BackendResult<Handle> {
        let size = catalogue::sandbox_size(ProviderKind::E2b, &self.options);
        let mut body = json!({
            "templateID": self.options.remote.e2b.template,
            "timeout": lease.as_secs(),
            "autoPause": true,
            "metadata": { RUN_LABEL: spec.id, SITE_LABEL: site_id(&self.scope)? },
            "network": network_rules(&spec.egress)?,
        });
        // Some templates accept no size but their own.
        if size != catalogue::DEFAULT_SIZE {
            body["cpuCount"] = (size.cpus as u32).into();
            body["memoryMB"] = (size.memory >> 20).into();
        }

        let api = self.api.redacting(spec.egress.secrets());
        let request = api
            .request(Method::POST, &["v2", "sandboxes"])
            .header("idempotency-key", spec.id.as_str());
        let reply = api.call(request.json(&body), &[]).await?;
        let envd = self.cache_envd(&reply.json)?;
        Ok(Handle { run: spec.id.clone(), name: envd.sandbox_id })
    }

    async fn state(&self, sandbox: &Handle) -> BackendResult<SandboxState> {
        let reply = self.inspect(sandbox).await?;
        Ok(match reply.json["state"].as_str() {
            _ if reply.status == 404 => SandboxState::Gone,
            Some("running") => {
                self.cache_envd(&reply.json)?;
                SandboxState::Running
            }
            Some("paused") => SandboxState::Paused,
            _ => SandboxState::Starting(None),
        })
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> BackendResult<Exec> {
        self.envd(sandbox).await?.exec(argv).await
    }

    async fn list(&self) -> BackendResult<Vec<Handle>> {
        fetch_all_pages(|cursor| async {
            let filter = format!("{SITE_LABEL}={}", site_id(&self.scope)?);
            let query = [("metadata", Some(filter)), ("nextToken", cursor)];
            let request = self.api.request(Method::GET, &["v2", "sandboxes"]).query(&query);
            let reply = self.api.call(request, &[]).await?;

            let sandboxes = array_items(&reply.json).filter_map(parse_handle).collect();
            let next_token =
                reply.headers.get("x-next-token").and_then(|value| value.to_str().ok());
            Ok(Page { sandboxes, next_cursor: next_token.map(str::to_owned) })
        })
        .await
    }

    async fn destroy(&self, sandbox: &Handle) -> BackendResult<()> {
        self.api.delete(&["sandboxes", &sandbox.name]).await
    }

    async fn upload(&self, sandbox: &Handle, file: &Upload<'_>) -> Option<BackendResult<()>> {
        Some(async { self.envd(sandbox).await?.upload(file).await }.await)
    }

    async fn metrics(&self, sandbox: &Handle) -> BackendResult<Option<Metrics>> {
        let request = self.api.request(Method::GET, &["sandboxes", &sandbox.name, "metrics"]);
        let samples = self.api.call(request, &[]).await?.json;
        // There are no samples in a sandbox's first seconds.
        Ok(array_items(&samples).last().and_then(parse_metrics))
    }

    async fn renew(&self, sandbox: &Handle, lease: Duration) -> BackendResult<()> {
        let body = json!({ "timeout": lease.as_secs() });
        self.post(&["sandboxes", &sandbox.name, "timeout"], body, &[]).await.map(drop)
    }

    async fn pause(&self, sandbox: &Handle) -> BackendResult<()> {
        self.post(&["sandboxes", &sandbox.name, "pause"], json!({}), &[409]).await.map(drop)
    }

    async fn wake(&self, sandbox: &Handle, lease: Duration) -> BackendResult<()> {
        let path = ["v2", "sandboxes", &sandbox.name, "connect"];
        let description = self.post(&path, json!({ "timeout": lease.as_secs() }), &[]).await?;
        self.cache_envd(&description).map(drop)
    }
}
