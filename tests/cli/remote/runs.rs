//! Tests what every remote provider must do just as a local one does.

use serde_json::json;

use crate::support::model::{KEY, Turn, assert_cost, bash};
use crate::support::places::{ProviderService, VENDOR_KEY};
use crate::support::{World, assert_has};

on_remote_providers!(everywhere claude_code_works_with_claims_and_without_the_key);
on_remote_providers!(everywhere another_process_reaches_a_run_and_recovers_it);
on_remote_providers!([docker_remote] the_seed_is_the_recent_history_of_the_base_alone);
on_remote_providers!([e2b] a_template_a_check_and_a_submodule_work_as_they_do_here);

fn claude_code_works_with_claims_and_without_the_key(mut world: World, service: &ProviderService) {
    world.commit("held.txt", "mine\n");
    world.pcc(&["claim", "-x", "held.txt"]).exits(0);
    let look = "env > seen.txt; cat /proc/*/environ >> seen.txt 2>/dev/null; git add -A; git commit -qm Look; echo left > over.txt";
    let write = Turn::Tool("Write", json!({ "file_path": "held.txt", "content": "theirs\n" }));
    let model = or_leave_out!(world.agent(vec![
        bash(look),
        Turn::Tool("Read", json!({ "file_path": "held.txt" })),
        write,
        Turn::Say("Done")
    ]));
    let run = world.pcc(&["sandbox", "--name", "job", "--json", "--prompt", "Work"]).exits(0).run();
    assert_eq!((&run["provider"], &run["commit_count"]), (&service.name.into(), &2.into()));
    assert_cost(&run["cost_usd"], 4);
    let is_rented = ["e2b", "daytona", "cloudflare"].contains(&service.name);
    assert_eq!(run["sandbox_cost_usd"].as_f64().unwrap() > 0.0, is_rented);
    assert_eq!(world.pcc(&["stats", "--json"]).json()["providers"][0]["name"], service.name);

    assert_eq!(
        (world.show("pcc/job:over.txt"), world.show("pcc/job:held.txt")),
        ("left".into(), "mine".into())
    );
    let seen = world.show("pcc/job:seen.txt");
    let requests = model.requests();
    assert!(
        seen.contains("ANTHROPIC_API_KEY=pcc-stand-in")
            && !seen.contains(KEY)
            && !seen.contains(VENDOR_KEY)
    );
    assert!(requests.iter().all(|request| request.headers["x-api-key"] == KEY));
    assert_has(&requests.last().unwrap().body, "claimed");
    assert!(run["resumable"] == true && !world.has_on_disk(KEY) && !world.has_on_disk(VENDOR_KEY));
    world.assert_no_leftovers(service);
}

fn another_process_reaches_a_run_and_recovers_it(world: World, service: &ProviderService) {
    world.start_paused(
        &[],
        "echo one > a.txt; (while :; do date >> /dev/null; sleep 0.2; done) &",
        "echo late > late.txt",
    );
    let run = world.pcc(&["sandbox", "list", "--json"]).run();
    assert!(run["health"] == "healthy" && run["memory_bytes"].as_u64().unwrap() > 0, "{run}");
    let look =
        "echo two > b.txt; id -u; echo in $PCC_SESSION; touch /usr/x 2>/dev/null || echo read-only";
    let said = world
        .pcc(&["sandbox", "shell", "job", "--", "sh", "-c", look])
        .exits(0)
        .says("in job\nread-only")
        .stdout;
    assert!(!said.starts_with("0\n"), "{said}");
    world.pcc(&["sandbox", "download", "job", "-o", "../copy"]).exits(0).says("3 files");

    world.kill_the_supervisor();
    let run = world.pcc(&["cleanup", "--json"]).exits(0).run();
    assert_eq!(run["outcome"], "recovered");
    assert_eq!(world.git(&["diff", "--name-only", "main", "pcc/job"]), "a.txt\nb.txt");
    world.assert_no_leftovers(service);
}

fn the_seed_is_the_recent_history_of_the_base_alone(mut world: World, service: &ProviderService) {
    world.commit("old.txt", "long gone\n");
    let mut unsent = vec![world.git(&["rev-parse", "HEAD:old.txt"])];
    world.git(&["rm", "-q", "old.txt"]);
    world.commit(".gitignore", ".env\n");
    for number in 1..=4 {
        world.commit("count.txt", &number.to_string());
    }
    world.git(&["switch", "-qc", "other"]);
    world.commit("other.txt", "another branch\n");
    world.git(&["switch", "-q", "main"]);
    world.write("README.md", "stashed\n");
    world.git(&["stash", "-q"]);
    world.write(".env", "ignored\n");
    unsent.extend(
        ["other:other.txt", "stash:README.md"].map(|object| world.git(&["rev-parse", object])),
    );

    world.set("PCC_REMOTE_HISTORY", "3");
    let script = "git fsck --no-progress; git rev-list --count HEAD; ls -A; git cat-file --batch-all-objects --batch-check; echo new > new.txt";
    let inside = world.sh(&[], script).exits(0).stdout;
    assert!(
        inside.starts_with("3\n")
            && !inside.contains(".env\n")
            && inside.contains(&world.git(&["rev-parse", "main:README.md"])),
        "{inside}"
    );
    assert!(unsent.iter().all(|id| !inside.contains(id)), "{inside}");
    assert_eq!(world.git(&["rev-parse", "pcc/job~"]), world.git(&["rev-parse", "main"]));
    world.git(&["fsck", "--no-progress"]);
    assert!(!world.repo.join(".git/shallow").exists());

    // What comes back is the new work alone, however large the base.
    let noise: Vec<_> = (0..3_000_000u64)
        .map(|index| (index.wrapping_mul(index).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
        .collect();
    world.write("large.bin", noise);
    world.git(&["add", "large.bin"]);
    world.git(&["commit", "-qm", "Add a large file"]);
    world.set("PCC_SANDBOX_MAX_IMPORT", "20k");
    world
        .pcc(&["sandbox", "--name", "small", "--", "touch", "small.txt"])
        .exits(0)
        .says("sent the repository, 2.");
    world.assert_no_leftovers(service);
}

fn a_template_a_check_and_a_submodule_work_as_they_do_here(
    world: World,
    service: &ProviderService,
) {
    let library = world.root.join("library");
    world.git(&["clone", "-q", ".", library.to_str().unwrap()]);
    world.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "-q",
        "add",
        library.to_str().unwrap(),
        "lib",
    ]);
    world.git(&["commit", "-qm", "Add a library"]);
    world.pcc(&["templates", "create", "mine", "--setup", "echo ready > $HOME/tool"]).exits(0);
    let run = world
        .sh(&["--template", "mine", "--json"], "cat $HOME/tool lib/README.md > out.txt")
        .exits(0)
        .run();
    assert_eq!(
        (world.show("pcc/job:out.txt"), &run["setup"]["cached"]),
        ("ready\nhello".into(), &false.into())
    );
    world.pcc(&["land", "job", "--check", "grep -q ready out.txt && test -e $HOME/tool"]).exits(0);
    assert_eq!(world.show("main:out.txt"), "ready\nhello");
    world.assert_no_leftovers(service);
}

on_remote_providers!([kubernetes, docker_remote] a_service_can_be_an_image);

fn a_service_can_be_an_image(world: World, service: &ProviderService) {
    crate::environment::images::try_image_services(&world);
    world.assert_no_leftovers(service);
}

on_remote_providers!([kubernetes, docker_remote, docker_pool, e2b, daytona, cloudflare] a_service_can_be_a_command);

fn a_service_can_be_a_command(world: World, _: &ProviderService) {
    let command = crate::environment::services::GREETER;
    let settings =
        format!("[environment.services.db]\nport = 7000\ncommand = \"\"\"{command}\"\"\"\n");
    crate::environment::approve(&world, &settings);
    world.sh(&[], "bash -c 'cat </dev/tcp/127.0.0.1/7000' | grep -q hello").exits(0);
}
