//! The `e2b` provider: a microVM at E2B. This is its control plane; `envd` is the daemon inside.

mod envd;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::ProviderKind;
use pcc_core::RunId;
use pcc_core::error::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::Egress;
use super::api::{Api, Reply, Vendor, safe_url};
use super::backend::{Backend, Handle, RUN_LABEL, SITE_LABEL, SandboxState, all_pages};
use super::tickets::site_label;
use super::upload::Upload;
use crate::{Exec, Metrics, Options, RepoScope, Spec, catalogue};
use envd::Envd;

const DOMAIN: &str = "e2b.app";
/// On these, one host serves every sandbox.
const OWN_DOMAINS: [&str; 4] = [DOMAIN, "e2b.dev", "e2b.pro", "e2b-staging.dev"];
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
    site: RepoScope,
    options: Options,
    daemons: Mutex<HashMap<String, Envd>>,
}

impl E2b {
    pub fn open(site: RepoScope, options: Options) -> Result<Self> {
        let e2b = &options.remote.e2b;
        let usual = format!("https://api.{}", e2b.domain.as_deref().unwrap_or(DOMAIN));
        let api = Api::new(&VENDOR, e2b.api.as_ref().unwrap_or(&usual), &options, &site.notes)?;
        Ok(Self { api, site, options, daemons: Mutex::default() })
    }

    async fn post(&self, path: &[&str], body: Value, expected: &[u16]) -> Result<Value> {
        Ok(self.api.call(self.api.request(Method::POST, path).json(&body), expected).await?.json)
    }

    async fn inspect(&self, sandbox: &Handle) -> Result<Reply> {
        self.api.call(self.api.request(Method::GET, &["sandboxes", &sandbox.name]), &[404]).await
    }

    /// From any reply that describes a sandbox.
    fn remember(&self, described: &Value) -> Result<Envd> {
        let id = self.api.field(described, "sandboxID")?;
        let e2b = &self.options.remote.e2b;
        let domain = described["domain"].as_str().or(e2b.domain.as_deref()).unwrap_or(DOMAIN);
        let usual = match OWN_DOMAINS.contains(&domain) {
            true => format!("https://sandbox.{domain}"),
            false => format!("https://{}-{id}.{domain}", envd::PORT),
        };
        let envd = Envd {
            api: self.api.clone(),
            url: safe_url(e2b.sandbox_url.as_ref().unwrap_or(&usual))?,
            token: self.api.field(described, "envdAccessToken")?.into(),
            sandbox: id.clone(),
        };
        self.daemons.lock().unwrap_or_else(PoisonError::into_inner).insert(id, envd.clone());
        Ok(envd)
    }

    async fn envd(&self, sandbox: &Handle) -> Result<Envd> {
        let known =
            self.daemons.lock().unwrap_or_else(PoisonError::into_inner).get(&sandbox.name).cloned();
        match known {
            Some(envd) => Ok(envd),
            None => self.remember(&self.inspect(sandbox).await?.json),
        }
    }
}

fn network(egress: &Egress) -> Result<Value> {
    let (names, ranges) = egress.names_and_ranges();
    let mut network = json!({ "allowPublicTraffic": false, "denyOut": ["0.0.0.0/0"] });
    if !egress.destinations.is_empty() {
        network["allowOut"] = [names, ranges].concat().into();
    }
    if let Some(host) = egress.keyed_host()? {
        network["rules"] = json!({ host: [{ "transform": { "headers": egress.headers() } }] });
    }
    Ok(network)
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

    fn key(&self) -> Option<&secrecy::SecretString> {
        Some(&self.api.key)
    }

    async fn make_ready(&mut self) -> Result<()> {
        let list = self.api.request(Method::GET, &["v2", "sandboxes"]).query(&[("limit", "1")]);
        self.api.call(list, &[]).await.map(drop)
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> Result<Handle> {
        let catalogue::SandboxSize { cpus, memory } =
            catalogue::sandbox_size(ProviderKind::E2b, &self.options);
        let mut body = json!({
            "templateID": self.options.remote.e2b.template,
            "timeout": lease.as_secs(),
            "autoPause": true,
            "metadata": { RUN_LABEL: spec.id, SITE_LABEL: site_label(&self.site)? },
            "network": network(&spec.egress)?,
        });
        // Some templates accept no size but their own.
        if (catalogue::SandboxSize { cpus, memory }) != catalogue::DEFAULT_SIZE {
            (body["cpuCount"], body["memoryMB"]) = ((cpus as u32).into(), (memory >> 20).into());
        }
        let api = self.api.hiding(spec.egress.keys.iter().map(|key| key.value.clone()));
        let request = api
            .request(Method::POST, &["v2", "sandboxes"])
            .header("idempotency-key", spec.id.as_str());
        let envd = self.remember(&api.call(request.json(&body), &[]).await?.json)?;
        Ok(Handle { run: spec.id.clone(), name: envd.sandbox })
    }

    async fn standing(&self, sandbox: &Handle) -> Result<SandboxState> {
        let reply = self.inspect(sandbox).await?;
        Ok(match reply.json["state"].as_str() {
            _ if reply.status == 404 => SandboxState::Gone,
            Some("running") => self.remember(&reply.json).map(|_| SandboxState::Running)?,
            Some("paused") => SandboxState::Paused,
            _ => SandboxState::Starting(None),
        })
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> Result<Exec> {
        self.envd(sandbox).await?.exec(argv).await
    }

    async fn list(&self) -> Result<Vec<Handle>> {
        all_pages(|cursor| async {
            let filter = format!("{SITE_LABEL}={}", site_label(&self.site)?);
            let query = [("metadata", Some(filter)), ("nextToken", cursor)];
            let request = self.api.request(Method::GET, &["v2", "sandboxes"]).query(&query);
            let reply = self.api.call(request, &[]).await?;
            let found = reply.json.as_array().into_iter().flatten().filter_map(|it| {
                let run = RunId::parse(it["metadata"][RUN_LABEL].as_str()?).ok()?;
                Some(Handle { run, name: it["sandboxID"].as_str()?.to_owned() })
            });
            let next = reply.headers.get("x-next-token").and_then(|it| it.to_str().ok());
            Ok((found.collect(), next.map(str::to_owned)))
        })
        .await
    }

    async fn destroy(&self, sandbox: &Handle) -> Result<()> {
        self.api.delete(&["sandboxes", &sandbox.name]).await
    }

    async fn put(&self, sandbox: &Handle, file: &Upload<'_>) -> Option<Result<()>> {
        Some(async { self.envd(sandbox).await?.put(file).await }.await)
    }

    async fn metrics(&self, sandbox: &Handle) -> Result<Option<Metrics>> {
        let request = self.api.request(Method::GET, &["sandboxes", &sandbox.name, "metrics"]);
        let samples = self.api.call(request, &[]).await?.json;
        // There are none in its first seconds.
        Ok(samples.as_array().and_then(|all| all.last()).and_then(|last| {
            let cpu_percent = last["cpuUsedPct"].as_f64()? * last["cpuCount"].as_f64()?;
            Some(Metrics { cpu_percent, memory_bytes: last["memUsed"].as_u64()? })
        }))
    }

    async fn renew(&self, sandbox: &Handle, lease: Duration) -> Result<()> {
        self.post(
            &["sandboxes", &sandbox.name, "timeout"],
            json!({ "timeout": lease.as_secs() }),
            &[],
        )
        .await
        .map(drop)
    }

    async fn pause(&self, sandbox: &Handle) -> Result<()> {
        self.post(&["sandboxes", &sandbox.name, "pause"], json!({}), &[409]).await.map(drop)
    }

    async fn wake(&self, sandbox: &Handle, lease: Duration) -> Result<()> {
        let path = ["v2", "sandboxes", &sandbox.name, "connect"];
        self.remember(&self.post(&path, json!({ "timeout": lease.as_secs() }), &[]).await?)
            .map(drop)
    }
}
