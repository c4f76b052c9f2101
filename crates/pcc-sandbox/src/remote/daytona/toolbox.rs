//! A client for the toolbox, the daemon that runs commands, writes files and reports metrics inside a Daytona
//! sandbox. It uses a short-lived token for that one sandbox, not the user's key.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use pcc_core::error::Error;
use pcc_core::retry::Failure;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::io::StreamReader;
use url::Url;

use crate::backend::BackendResult;
use crate::exec::Exec;
use crate::provider::Metrics;
use crate::remote::api::{Api, join_segments, with_secret_header};
use crate::remote::event_streams::relay_daytona_output;
use crate::remote::message_exec::{self, Input};
use crate::upload::Upload;

const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Toolbox {
    api: Api,
    url: Url,
    sandbox_id: String,
    token: Mutex<Option<AccessToken>>,
}

struct AccessToken {
    value: SecretString,
    /// When to replace the token. This uses the wall clock, which goes on while this machine sleeps.
    renew_at: Timestamp,
}

impl Toolbox {
    pub fn new(api: Api, proxy: &Url, sandbox_id: &str) -> Self {
        Self {
            api,
            url: join_segments(proxy, &[sandbox_id]),
            sandbox_id: sandbox_id.to_owned(),
            token: Mutex::default(),
        }
    }

    /// Returns a token that is still valid, and asks for a new one when needed.
    async fn token(&self) -> BackendResult<SecretString> {
        let mut cached = self.token.lock().await;
        let now = Timestamp::now();
        if let Some(token) = &*cached
            && token.renew_at > now
        {
            return Ok(token.value.clone());
        }

        let request =
            self.api.request(Method::POST, &["sandboxes", &self.sandbox_id, "access-token"]);
        let body = json!({ "ttl_seconds": TOKEN_LIFETIME.as_secs(), "operations": ["toolbox"], "ports": [] });
        let reply = self.api.call(request.json(&body), &[]).await?;
        let value = SecretString::from(self.api.required_field(&reply.json, "access_token")?);
        *cached = Some(AccessToken { value: value.clone(), renew_at: now + TOKEN_LIFETIME / 2 });
        Ok(value)
    }

    async fn request(&self, method: Method, path: &[&str]) -> BackendResult<RequestBuilder> {
        let bearer = format!("Bearer {}", self.token().await?.expose_secret());
        let request = self.api.client.request(method, join_segments(&self.url, path));
        Ok(with_secret_header(request, "authorization", &bearer))
    }

    /// Makes a refusal a temporary failure. The toolbox refuses the token and not the user's key, so the token is
    /// dropped, and the next call gets a new one.
    async fn drop_token_if_refused<T>(&self, result: BackendResult<T>) -> BackendResult<T> {
        match result {
            Err(failure) if failure.is_permanent() => {
                *self.token.lock().await = None;
                let message = failure.error.message.replace("the key", "the sandbox's token");
                Err(Failure::temporary(Error::environment(message)))
            }
            other => other,
        }
    }

    async fn call_once(&self, request: RequestBuilder) -> BackendResult<Value> {
        self.drop_token_if_refused(self.api.call_once(request).await).await
    }

    async fn send_streaming(&self, request: RequestBuilder) -> BackendResult<reqwest::Response> {
        self.drop_token_if_refused(self.api.send_streaming(request).await).await
    }

    async fn post(&self, path: &[&str], body: Value) -> BackendResult<Value> {
        let request = self.request(Method::POST, path).await?;
        self.call_once(request.json(&body)).await
    }

    pub async fn exec(self: Arc<Self>, argv: &[String]) -> BackendResult<Exec> {
        let body =
            json!({ "kind": "exec", "argv": argv, "stdin": "open", "keepLogs": "on_exit_ttl" });
        let started = self.post(&["processes"], body).await?;
        let process = self.api.required_field(&started, "id")?;

        let logs = self.request(Method::GET, &["processes", &process, "logs"]).await?;
        let response =
            self.send_streaming(logs.query(&[("follow", "true"), ("encoding", "base64")])).await?;
        let events = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
        Ok(message_exec::spawn(|input, outputs| async move {
            let status = relay_daytona_output(events, outputs);
            message_exec::status_while_sending(status, self.send_input(&process, input)).await
        }))
    }

    /// Sends a command's input until that fails. The calls are made one at a time, to keep their order. None is
    /// repeated, since it may have arrived.
    async fn send_input(&self, process: &str, mut input: Input) -> Error {
        loop {
            let data = BASE64_STANDARD.encode(input.next_message().await);
            let body = json!({ "data": data, "encoding": "base64" });
            if let Err(failure) = self.post(&["processes", process, "stdin"], body).await {
                return failure.error;
            }
        }
    }

    pub async fn upload(&self, file: &Upload<'_>) -> BackendResult<()> {
        let (body, len) = file.open_as_request_body().await?;
        let form = Form::new().part("file", Part::stream_with_length(body, len).file_name("file"));
        let request = self.request(Method::POST, &["files", "upload"]).await?;
        let request = request.query(&[("path", file.to.to_string_lossy())]).multipart(form);
        self.send_streaming(request).await.map(drop)
    }

    pub async fn metrics(&self) -> BackendResult<Option<Metrics>> {
        let request = self.request(Method::GET, &["system", "metrics"]).await?;
        Ok(parse_metrics(&self.call_once(request).await?))
    }
}

fn parse_metrics(sample: &Value) -> Option<Metrics> {
    let cpu_percent = 100.0 * sample["cpuUtilization"].as_f64()? * sample["cpuCount"].as_f64()?;
    Some(Metrics { cpu_percent, memory_bytes: sample["memoryUsageBytes"].as_u64()? })
}
