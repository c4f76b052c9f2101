//! Tests the limits on what a sandbox sends to its supervisor. Each flood is larger than the memory
//! cap.

use super::pcc_with_memory_cap;
use crate::support::model::{Turn, serve};
use crate::support::{Finished, World};

const FLOOD: &str = "head -c 300000000 /dev/zero";

/// Runs a script in Claude Code's place, since the real one sends nothing of the kind.
fn as_the_agent(world: &World, script: &str) -> Finished {
    world.write_script("../tools/claude", &format!("[ \"$1\" != --version ] || exit 0\n{script}"));
    world.git(&["config", "pcc.agent.path", "~/tools/claude"]);
    pcc_with_memory_cap(world, &["sandbox", "--name=job", "--prompt=Go"])
}

#[test]
fn what_is_past_a_limit_is_dropped_or_refused_and_the_work_arrives() {
    let mut world = or_leave_out!(World::on("native"));
    let server = serve(vec![Turn::Say("Hi")]);
    world.use_model(&server);
    let ask = r#"curl -s -o /dev/null -w '%{http_code} ' -H "x-api-key: $ANTHROPIC_API_KEY""#;
    let script = format!(
        r#"{FLOOD}; echo
        head -c 1000000 /dev/zero | tr '\0' '['; echo
        echo "x-long: $(head -c 90000 /dev/zero | tr '\0' a)" > /tmp/header
        {{
            {ask} -H @/tmp/header -d '{{}}' $ANTHROPIC_BASE_URL/v1/messages
            {FLOOD} | {ask} -X POST -T - $ANTHROPIC_BASE_URL/v1/messages
            {ask} -d '{{"messages":[]}}' $ANTHROPIC_BASE_URL/v1/messages
        }} > statuses
        echo '{{"type":"assistant","message":{{"content":[{{"type":"text","text":"Still here"}}]}}}}'
        echo '{{"type":"result","is_error":false,"terminal_reason":"completed"}}'"#
    );

    let run = as_the_agent(&world, &script).exits(0).says("Still here");

    assert!(run.all().len() < 10_000);
    assert_eq!(world.show("pcc/job:statuses"), "431 413 200");
    assert_eq!(server.requests().len(), 1);
    world.assert_no_sandbox();
}
