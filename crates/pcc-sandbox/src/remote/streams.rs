//! Reads a command's output and status from the stream in which a vendor sends them. The sandbox may have
//! written any of it.

use std::pin::pin;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use pcc_core::decode;
use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::pipes::{Outputs, cut};

const MAX_EVENT: usize = 8 << 20;
const LAST_FRAME: u8 = 2;

/// One frame of the Connect protocol.
pub async fn e2b_event(events: &mut (impl AsyncRead + Unpin)) -> Result<Value> {
    let flags = events.read_u8().await.map_err(|_| cut())?;
    let len =
        events.read_u32().await.ok().filter(|len| *len as usize <= MAX_EVENT).ok_or_else(cut)?;
    let mut bytes = vec![0; len as usize];
    events.read_exact(&mut bytes).await.map_err(|_| cut())?;
    let mut frame: Value = decode::json(&bytes).map_err(|_| cut())?;
    // A failure arrives here, under the status 200.
    if flags & LAST_FRAME != 0 {
        let said = frame["error"]["message"].as_str();
        return Err(said
            .map_or_else(cut, |it| Error::environment(format!("E2B says: {}", excerpt(it, 300)))));
    }
    frame.get_mut("event").map(Value::take).ok_or_else(cut)
}

pub async fn show_e2b(events: &mut (impl AsyncRead + Unpin), mut outputs: Outputs) -> Result<i32> {
    loop {
        let event = e2b_event(events).await?;
        for name in ["stdout", "stderr"] {
            if let Some(text) = event["data"][name].as_str() {
                outputs
                    .write(name == "stderr", &BASE64_STANDARD.decode(text).map_err(|_| cut())?)
                    .await;
            }
        }
        if let Some(end) = event.get("end") {
            // JSON leaves out a zero.
            return Ok(end["exitCode"].as_i64().unwrap_or(0) as i32);
        }
    }
}

/// Reads server-sent events.
pub async fn show_daytona(events: impl AsyncRead, mut outputs: Outputs) -> Result<i32> {
    let mut lines = pin!(FramedRead::new(events, LinesCodec::new_with_max_length(MAX_EVENT)));
    let mut name = String::new();
    let mut status = None;
    while let Some(Ok(line)) = lines.next().await {
        let data: Value = match line.split_once(':') {
            Some(("event", text)) => {
                name = text.trim().to_owned();
                continue;
            }
            Some(("data", text)) => decode::json(text.as_bytes()).unwrap_or_default(),
            _ => continue,
        };
        match &*name {
            "log" if let Some(channel @ ("stdout" | "stderr")) = data["channel"].as_str() => {
                let bytes =
                    data["data"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
                outputs.write(channel == "stderr", &bytes.ok_or_else(cut)?).await;
            }
            "state" if data["state"] == "terminal" => {
                status = Some(data["exitCode"].as_i64().unwrap_or(-1) as i32)
            }
            "eof" => return status.ok_or_else(cut),
            // After a warning some output is missing, which is as bad as a cut.
            "warning" | "error" => break,
            _ => {}
        }
    }
    Err(cut())
}
