//! Tests merges and rebases in a remote sandbox.

use crate::sandbox_merges::{IMPORTS, diverge_job};
use crate::support::World;
use crate::support::places::ProviderService;

on_remote_providers!([e2b] a_remote_sandbox_asks_the_host_unless_the_run_has_walked_away);
on_remote_providers!([e2b] a_checkpoint_of_an_unfinished_rebase_stays_off_the_branch);

fn a_remote_sandbox_asks_the_host_unless_the_run_has_walked_away(
    world: World,
    service: &ProviderService,
) {
    diverge_job(&world, &[("m.py", IMPORTS)]);
    let script = "! git rebase main; grep -q '^<<<<<<<' m.py; git rebase --abort";
    world.sh(&["--walk-away"], script).exits(0);
    world.pcc(&["sandbox", "collect", "job"]).exits(0);
    world.sh(&[], "git rebase main").exits(0).says("m.py: resolved its conflicts");
    world.assert_no_leftovers(service);
}

fn a_checkpoint_of_an_unfinished_rebase_stays_off_the_branch(
    mut world: World,
    service: &ProviderService,
) {
    diverge_job(&world, &[("notes", ["1\n", "2\n", "3\n"])]);
    let before = world.git(&["rev-parse", "pcc/job"]);
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "1s");
    world.start_paused(&[], "git rebase main || echo half > draft", "");
    world.wait_for_checkpoint("draft");
    service.trigger("vanish");

    let run = world.pcc(&["sandbox", "collect", "job", "--json"]).exits(1).run();
    assert_eq!(world.git(&["rev-parse", "pcc/job"]), before);
    let kept = run["kept"][0]["reference"].as_str().unwrap();
    assert_eq!(world.show(&format!("{kept}:draft")), "half");
}
