//! Commands, files and metrics in a Daytona sandbox, under a token of its own that soon expires.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use pcc_core::error::{Error, Kind, Result};
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::io::StreamReader;
use url::Url;

use crate::remote::api::{Api, below, secret_header};
use crate::remote::pipes::{self, Input};
use crate::remote::streams::show_daytona;
use crate::remote::upload::Upload;
use crate::{Exec, Metrics};

const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Toolbox {
    api: Api,
    url: Url,
    sandbox: String,
    /// With the time to replace it, by the clock that goes on while this machine sleeps.
    token: Mutex<Option<(SecretString, jiff::Timestamp)>>,
}

impl Toolbox {
    pub fn new(api: Api, proxy: &Url, sandbox: &str) -> Self {
        Self {
            api,
            url: below(proxy, &[sandbox]),
            sandbox: sandbox.to_owned(),
            token: Mutex::default(),
        }
    }

    async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let mut known = self.token.lock().await;
        let now = jiff::Timestamp::now();
        let token = match known.take().filter(|(_, due)| *due > now) {
            Some(token) => token,
            None => {
                let mint =
                    self.api.request(Method::POST, &["sandboxes", &self.sandbox, "access-token"]);
                let terms = json!({ "ttl_seconds": TOKEN_LIFETIME.as_secs(), "operations": ["toolbox"], "ports": [] });
                let minted = self.api.call(mint.json(&terms), &[]).await?.json;
                (self.api.field(&minted, "access_token")?.into(), now + TOKEN_LIFETIME / 2)
            }
        };
        let bearer = format!("Bearer {}", known.insert(token).0.expose_secret());
        Ok(secret_header(
            self.api.client.request(method, below(&self.url, path)),
            "authorization",
            &bearer,
        ))
    }

    /// A refusal here is of the token, not of the user's key, so the next call gets a new one.
    async fn checked<T>(&self, result: Result<T>) -> Result<T> {
        match result {
            Err(error) if error.kind == Kind::Usage => {
                *self.token.lock().await = None;
                Err(Error::environment(error.message.replace("the key", "the sandbox's token")))
            }
            other => other,
        }
    }

    async fn post(&self, path: &[&str], body: Value) -> Result<Value> {
        self.checked(self.api.once(self.request(Method::POST, path).await?.json(&body)).await).await
    }

    pub async fn exec(self: Arc<Self>, argv: &[String]) -> Result<Exec> {
        let order =
            json!({ "kind": "exec", "argv": argv, "stdin": "open", "keepLogs": "on_exit_ttl" });
        let process = self.api.field(&self.post(&["processes"], order).await?, "id")?;
        let follow = self.request(Method::GET, &["processes", &process, "logs"]).await?;
        let events =
            self.api.open(follow.query(&[("follow", "true"), ("encoding", "base64")])).await;
        let events = self.checked(events).await?.bytes_stream();
        let events = StreamReader::new(events.map_err(std::io::Error::other));
        Ok(pipes::exec(|input, outputs| async move {
            let mut shown = pin!(show_daytona(events, outputs));
            tokio::select! {
                status = &mut shown => status,
                error = self.feed(&process, input) => pipes::last_words(shown, error).await,
            }
        }))
    }

    /// One call at a time, to keep the order. None is repeated, since it may have arrived.
    async fn feed(&self, process: &str, mut input: Input) -> Error {
        loop {
            let piece =
                json!({ "data": BASE64_STANDARD.encode(input.next().await), "encoding": "base64" });
            if let Err(error) = self.post(&["processes", process, "stdin"], piece).await {
                return error;
            }
        }
    }

    pub async fn put(&self, file: &Upload<'_>) -> Result<()> {
        let (body, len) = file.body().await?;
        let form = Form::new().part("file", Part::stream_with_length(body, len).file_name("file"));
        let request = self.request(Method::POST, &["files", "upload"]).await?;
        let request = request.query(&[("path", file.to.to_string_lossy())]).multipart(form);
        self.checked(self.api.open(request).await).await.map(drop)
    }

    pub async fn metrics(&self) -> Result<Option<Metrics>> {
        let now = self.api.once(self.request(Method::GET, &["system", "metrics"]).await?).await;
        let now = self.checked(now).await?;
        let read = || {
            let cpu_percent = 100.0 * now["cpuUtilization"].as_f64()? * now["cpuCount"].as_f64()?;
            Some(Metrics { cpu_percent, memory_bytes: now["memoryUsageBytes"].as_u64()? })
        };
        Ok(read())
    }
}
