//! `git pcc doctor`, which lists its checks of this machine and how to fix each failure.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_workflow::doctor::{self, Check, Status};

use super::Exit;
use super::output::{ACCENT, BAD, CAUTION, DIM, GOOD, Output, hanging, paint};
use super::sandbox::with_events_async;

pub fn doctor(dir: &Path, out: Output) -> Result<ExitCode> {
    let checks = with_events_async(async |events| doctor::doctor(dir, events).await)?;
    out.result(&serde_json::json!({ "checks": checks }), || checks.iter().map(render).collect());
    Ok(Exit::when(checks.iter().all(|check| check.status != Status::Failed)))
}

fn render(check: &Check) -> String {
    let mark = match check.status {
        Status::Ok if check.is_off => paint(DIM, "off "),
        Status::Ok => paint(GOOD, "ok  "),
        Status::Warning => paint(CAUTION, "warn"),
        Status::Failed => paint(BAD, "FAIL"),
    };
    let label = if check.is_off { paint(DIM, "use:") } else { paint(ACCENT, "fix:") };
    let fix = check.fix.as_ref().map(|fix| format!("{:21}{label} {}\n", "", hanging(fix, 26)));
    format!("{mark}  {:15}{}\n{}", check.name, hanging(&check.detail, 21), fix.unwrap_or_default())
}
