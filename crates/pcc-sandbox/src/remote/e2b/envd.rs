//! A client for envd, the daemon that runs commands and writes files inside an E2B sandbox. It speaks the Connect
//! protocol with JSON.

use std::pin::pin;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use pcc_core::error::Error;
use reqwest::RequestBuilder;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio_util::io::StreamReader;
use url::Url;

use crate::backend::BackendResult;
use crate::exec::Exec;
use crate::exec::stream_cut;
use crate::remote::api::{Api, join_segments, with_secret_header};
use crate::remote::event_streams::{read_e2b_event, relay_e2b_output};
use crate::remote::message_exec::{self, Input};
use crate::upload::Upload;

pub const PORT: u16 = 49983;

/// The address of one sandbox's envd, and the token that opens it.
#[derive(Clone)]
pub struct Envd {
    pub api: Api,
    pub url: Url,
    pub token: SecretString,
    pub sandbox_id: String,
}

impl Envd {
    fn post(&self, path: &[&str]) -> RequestBuilder {
        let request = self.api.client.post(join_segments(&self.url, path));
        with_secret_header(request, "x-access-token", self.token.expose_secret())
            .header("e2b-sandbox-id", &self.sandbox_id)
            .header("e2b-sandbox-port", PORT)
    }

    fn process_request(&self, method: &str) -> RequestBuilder {
        self.post(&["process.Process", method]).header("connect-protocol-version", "1")
    }

    pub async fn exec(self, argv: &[String]) -> BackendResult<Exec> {
        let message =
            json!({ "process": { "cmd": argv[0], "args": argv[1..] }, "stdin": true }).to_string();
        // A Connect frame is a byte of flags, the message's length, and the message.
        let frame = [&[0], &(message.len() as u32).to_be_bytes()[..], message.as_bytes()].concat();
        let request = self
            .process_request("Start")
            .header(CONTENT_TYPE, "application/connect+json")
            .header("keepalive-ping-interval", "50")
            .body(frame);
        let response = self.api.send_streaming(request).await?;

        let events = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
        Ok(message_exec::spawn(|input, outputs| async move {
            let mut events = pin!(events);
            let first_event = read_e2b_event(&mut events).await?;
            let pid = first_event["start"]["pid"].as_u64().ok_or_else(stream_cut)?;
            let status = relay_e2b_output(&mut events, outputs);
            message_exec::status_while_sending(status, self.send_input(pid, input)).await
        }))
    }

    /// Sends a command's input until that fails. The calls are made one at a time, to keep their order. None is
    /// repeated, since it may have arrived.
    async fn send_input(&self, pid: u64, mut input: Input) -> Error {
        loop {
            let stdin = BASE64_STANDARD.encode(input.next_message().await);
            let body = json!({ "process": { "pid": pid }, "input": { "stdin": stdin } });
            if let Err(failure) =
                self.api.call_once(self.process_request("SendInput").json(&body)).await
            {
                return failure.error;
            }
        }
    }

    pub async fn upload(&self, file: &Upload<'_>) -> BackendResult<()> {
        let (body, len) = file.open_as_request_body().await?;
        let request = self.post(&["files"]).query(&[("path", file.to.to_string_lossy())]);
        let request =
            request.header(CONTENT_TYPE, "application/octet-stream").header(CONTENT_LENGTH, len);
        self.api.send_streaming(request.body(body)).await.map(drop)
    }
}
