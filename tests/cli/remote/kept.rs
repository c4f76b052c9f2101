//! Every remote provider keeps all of a run's work, and gets only the history that it should.

use crate::support::World;
use crate::support::places::ProviderService;

on_remote_providers!(everywhere every_kind_of_work_is_kept);
on_remote_providers!([docker_pool, e2b] the_history_reaches_the_last_tag_and_the_remote);
on_remote_providers!([e2b] a_second_import_never_takes_delivered_commits_off_the_branch);

fn every_kind_of_work_is_kept(world: World, service: &ProviderService) {
    crate::kept::assert_every_kind_is_kept(&world);
    world.assert_no_leftovers(service);
}

fn the_history_reaches_the_last_tag_and_the_remote(world: World, _: &ProviderService) {
    crate::seeding::assert_describe_and_the_remote_work(&world);
}

fn a_second_import_never_takes_delivered_commits_off_the_branch(
    mut world: World,
    service: &ProviderService,
) {
    world.set("PCC_SANDBOX_MAX_IMPORT", "20k");
    let script = "echo work > work; git add work; git commit -qm Work; seq 100000 > core";
    world.sh(&[], script).exits(1).says("its commits are in");
    let start_again = "rm core; git reset -q --hard main; echo other > other";
    world.pcc(&["sandbox", "shell", "job", "--", "sh", "-ec", start_again]).exits(0);

    let run = world.pcc(&["cleanup", "--json"]).exits(0).run();
    assert_eq!(world.show("pcc/job:work"), "work");
    assert_eq!(world.show(&format!("{}:other", run["parked_on"].as_str().unwrap())), "other");
    world.assert_no_leftovers(service);
}
