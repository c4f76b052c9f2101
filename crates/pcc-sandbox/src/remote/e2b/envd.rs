//! Commands and files in an E2B sandbox, by the Connect protocol with JSON.

use std::pin::pin;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use pcc_core::error::{Error, Result};
use reqwest::RequestBuilder;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio_util::io::StreamReader;
use url::Url;

use crate::Exec;
use crate::remote::api::{Api, below, secret_header};
use crate::remote::pipes::{self, Input, cut};
use crate::remote::streams::{e2b_event, show_e2b};
use crate::remote::upload::Upload;

pub const PORT: u16 = 49983;

#[derive(Clone)]
pub struct Envd {
    pub api: Api,
    pub url: Url,
    pub token: SecretString,
    pub sandbox: String,
}

impl Envd {
    fn post(&self, path: &[&str]) -> RequestBuilder {
        secret_header(
            self.api.client.post(below(&self.url, path)),
            "x-access-token",
            self.token.expose_secret(),
        )
        .header("e2b-sandbox-id", &self.sandbox)
        .header("e2b-sandbox-port", PORT)
    }

    fn call(&self, method: &str) -> RequestBuilder {
        self.post(&["process.Process", method]).header("connect-protocol-version", "1")
    }

    pub async fn exec(self, argv: &[String]) -> Result<Exec> {
        let order =
            json!({ "process": { "cmd": argv[0], "args": argv[1..] }, "stdin": true }).to_string();
        let body = [&[0], &(order.len() as u32).to_be_bytes()[..], order.as_bytes()].concat();
        let start = self.call("Start").header(CONTENT_TYPE, "application/connect+json");
        let response =
            self.api.open(start.header("keepalive-ping-interval", "50").body(body)).await?;
        let events = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
        Ok(pipes::exec(|input, outputs| async move {
            let mut events = pin!(events);
            let pid = e2b_event(&mut events).await?["start"]["pid"].as_u64().ok_or_else(cut)?;
            let mut shown = pin!(show_e2b(&mut events, outputs));
            tokio::select! {
                status = &mut shown => status,
                // Input fails for a command that has ended, whose status is then on its way.
                error = self.feed(pid, input) => pipes::last_words(shown, error).await,
            }
        }))
    }

    /// One call at a time, to keep the order. None is repeated, since it may have arrived.
    async fn feed(&self, pid: u64, mut input: Input) -> Error {
        loop {
            let piece = json!({ "process": { "pid": pid }, "input": { "stdin": BASE64_STANDARD.encode(input.next().await) } });
            if let Err(error) = self.api.once(self.call("SendInput").json(&piece)).await {
                return error;
            }
        }
    }

    pub async fn put(&self, file: &Upload<'_>) -> Result<()> {
        let (body, len) = file.body().await?;
        let request = self.post(&["files"]).query(&[("path", file.to.to_string_lossy())]);
        let request =
            request.header(CONTENT_TYPE, "application/octet-stream").header(CONTENT_LENGTH, len);
        self.api.open(request.body(body)).await.map(drop)
    }
}
