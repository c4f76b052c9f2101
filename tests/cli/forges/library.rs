//! Tests what `publish` offers the backlog: closing an issue, and refreshing one session's pull request.
//!
//! The library reads the process's environment. So each test starts itself again in its world, to make the calls there.

use std::path::Path;

use pcc_core::error::Result;
use pcc_core::process::block_on;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Sessions;
use pcc_run::EventSink;
use pcc_workflow::{forge, publish};

use super::ADD_CART;
use crate::support::forge::ForgeKind;
use crate::support::{Finished, World};

/// The variable that tells a test that it has been started again, and which call to make.
const CALL: &str = "PCC_TEST_FORGE_CALL";

on_each_forge!(a_request_closes_its_issue_and_is_followed_to_its_merge);

fn call_in(world: &World, call: &str) -> Finished {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = world.command(std::env::current_exe().unwrap());
    Finished::of(command.args(["--exact", &test, "--nocapture"]).env(CALL, call)).exits(0)
}

fn make_call(call: &str) -> Result<String> {
    let project = Project::open(Path::new("."))?;
    let session = Sessions::load(&project)?.find(&project, Some("one"))?.clone();
    let events = EventSink::new(|_| ());
    block_on(async {
        if call == "publish" {
            let options = publish::Options { closes_issue: Some(1), ..Default::default() };
            let report = publish::publish(&project, &["one".to_owned()], &options, &events).await?;
            return Ok(format!("published: {}", report.is_success()));
        }
        let forge = forge::connect(&project, &events).await?;
        Ok(match publish::refresh_one(&project, &*forge, &session).await? {
            Some((pull, checks)) => format!("{:?} with {} failed", pull.state, checks.failed.len()),
            None => "no request".to_owned(),
        })
    })
}

fn a_request_closes_its_issue_and_is_followed_to_its_merge(kind: ForgeKind) {
    if let Ok(call) = std::env::var(CALL) {
        println!("{}", make_call(&call).unwrap_or_else(|error| format!("error: {error}")));
        return;
    }
    let mut world = World::new();
    let forge = world.forge(kind);
    let issue = forge.open_issue("No cart", "", &[]);
    world.session("one", ADD_CART);
    call_in(&world, "refresh").says("no request");
    call_in(&world, "publish").says("published: true");
    // An update by hand keeps the keyword.
    world.pcc(&["pr", "one", "--ready"]).exits(0);

    forge.fail_job("pcc/one", "test", "");
    for jobs in ["GET /check-runs", "GET /jobs"] {
        forge.answer(jobs, 1, 500, serde_json::json!({}));
    }
    call_in(&world, "refresh").says("answered 500");
    call_in(&world, "refresh").says("Open with 1 failed");
    assert_eq!(world.row("one")["pull_request"]["failed_jobs"][0], "test");

    let setting = format!("pcc.{}.repository", kind.section());
    world.git(&["config", &setting, "someone/else"]);
    call_in(&world, "refresh").says("not in the remote's repository");
    world.git(&["config", "--unset", &setting]);

    forge.merge(forge.requests()[0].number);
    assert!(!forge.issue(issue).is_open);
    for _ in ["when it was last seen open", "when it was last seen merged"] {
        call_in(&world, "refresh").says("Merged with 0 failed");
    }
    world.pcc(&["merges", "--check", "one"]).exits(0);
}
