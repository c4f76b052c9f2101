//! Reads a command's output and exit status from the event stream in which a vendor sends them. None of it is
//! trusted, since the sandbox may have written it.

use std::pin::pin;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use pcc_core::decode;
use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::message_exec::Outputs;
use crate::exec::stream_cut;

const MAX_EVENT_LEN: usize = 8 << 20;
const END_OF_STREAM_FLAG: u8 = 2;

/// Reads one frame of the Connect protocol, and returns the event in it.
pub async fn read_e2b_event(events: &mut (impl AsyncRead + Unpin)) -> Result<Value> {
    let flags = events.read_u8().await.map_err(|_| stream_cut())?;
    let len = events.read_u32().await.map_err(|_| stream_cut())? as usize;
    if len > MAX_EVENT_LEN {
        return Err(stream_cut());
    }
    let mut bytes = vec![0; len];
    events.read_exact(&mut bytes).await.map_err(|_| stream_cut())?;
    let mut frame: Value = decode::json(&bytes).map_err(|_| stream_cut())?;

    // A failure arrives in the last frame, although the response had the status 200.
    if flags & END_OF_STREAM_FLAG != 0 {
        return Err(match frame["error"]["message"].as_str() {
            Some(message) => Error::environment(format!("E2B says: {}", excerpt(message, 300))),
            None => stream_cut(),
        });
    }
    frame.get_mut("event").map(Value::take).ok_or_else(stream_cut)
}

/// Copies a command's output from E2B's events to `outputs`, and returns its exit status.
pub async fn relay_e2b_output(
    events: &mut (impl AsyncRead + Unpin),
    mut outputs: Outputs,
) -> Result<i32> {
    loop {
        let event = read_e2b_event(events).await?;
        for name in ["stdout", "stderr"] {
            if let Some(text) = event["data"][name].as_str() {
                let bytes = BASE64_STANDARD.decode(text).map_err(|_| stream_cut())?;
                outputs.write(name == "stderr", &bytes).await;
            }
        }
        if let Some(end) = event.get("end") {
            // The protocol's JSON leaves out a field whose value is zero.
            return Ok(end["exitCode"].as_i64().unwrap_or(0) as i32);
        }
    }
}

/// Copies a command's output from Daytona's server-sent events to `outputs`, and returns its exit status.
pub async fn relay_daytona_output(events: impl AsyncRead, mut outputs: Outputs) -> Result<i32> {
    let mut lines = pin!(FramedRead::new(events, LinesCodec::new_with_max_length(MAX_EVENT_LEN)));
    let mut event_name = String::new();
    let mut status = None;
    while let Some(Ok(line)) = lines.next().await {
        let data: Value = match line.split_once(':') {
            Some(("event", text)) => {
                event_name = text.trim().to_owned();
                continue;
            }
            Some(("data", text)) => decode::json(text.as_bytes()).unwrap_or_default(),
            _ => continue,
        };
        match event_name.as_str() {
            "log" if let Some(channel @ ("stdout" | "stderr")) = data["channel"].as_str() => {
                let text = data["data"].as_str().ok_or_else(stream_cut)?;
                let bytes = BASE64_STANDARD.decode(text).map_err(|_| stream_cut())?;
                outputs.write(channel == "stderr", &bytes).await;
            }
            "state" if data["state"] == "terminal" => {
                status = Some(data["exitCode"].as_i64().unwrap_or(-1) as i32)
            }
            "eof" => return status.ok_or_else(stream_cut),
            // After a warning some output is missing, which is as bad as a cut.
            "warning" | "error" => break,
            _ => {}
        }
    }
    Err(stream_cut())
}
