//! Tests Docker on another machine, and the pool of containers.

use std::fs;

use sha2::Digest;

use crate::support::needs::{clean_command, project_file};
use crate::support::places::{IMAGE, ProviderService, has_test_image};
use crate::support::{Finished, World, needs};

on_remote_providers!([docker_remote] a_context_with_tls_works_and_nothing_is_mounted_or_unverified);
on_remote_providers!([docker_pool] runs_share_a_warm_container_but_not_their_files_processes_or_ports);

#[test]
fn an_engine_is_reached_through_a_real_sshd() {
    let sshd = project_file("target/test-tools/sshd");
    leave_out_unless!(has_test_image() && needs::from_setup("sshd", || sshd.exists()));
    let mut world = World::new().using("docker-remote");
    let folder = world.root.join("ssh");
    Finished::of(
        clean_command(project_file("tests/stand_ins/ssh_host")).arg("prepare").arg(&folder),
    )
    .exits(0);
    std::os::unix::fs::symlink(folder.join("ssh"), world.root.join("bin/ssh")).unwrap();
    world.set("PCC_DOCKER_IMAGE", IMAGE);
    world.set("DOCKER_HOST", "ssh://builder@far.test");
    world.sh(&["--provider", "docker"], "").refuses("is remote").says("--provider docker-remote");
    world.sh(&[], "echo far > a.txt").exits(0).says("at ssh://builder@far.test");
    assert_eq!((world.show("pcc/job:a.txt"), world.sandbox_records()), ("far".into(), vec![]));
    world.set("DOCKER_HOST", "ssh://stranger@far.test");
    world.sh(&[], "").refuses("Permission denied").says("without a prompt");
    world.assert_no_sandbox();
}

fn a_context_with_tls_works_and_nothing_is_mounted_or_unverified(
    mut world: World,
    service: &ProviderService,
) {
    let hashed: String =
        sha2::Sha256::digest("far").iter().map(|byte| format!("{byte:02x}")).collect();
    let meta =
        serde_json::json!({ "Name": "far", "Endpoints": { "docker": { "Host": service.url() } } });
    world.write(format!("../.docker/contexts/meta/{hashed}/meta.json"), meta.to_string());
    let certificate = |name: &str| format!("../.docker/contexts/tls/{hashed}/docker/{name}");
    for name in ["ca.pem", "cert.pem", "key.pem"] {
        world.write(certificate(name), fs::read(service.folder.path().join(name)).unwrap());
    }
    world.set("DOCKER_CERT_PATH", "/nonexistent");
    world.set("PCC_DOCKER_HOST", "far");
    world.start_paused(&[], "", "");
    let name = format!("pcc-{}", world.sandbox_records()[0]);
    let format = "{{range .Mounts}}{{.Type}} {{end}}{{.HostConfig.NetworkMode}} {{.HostConfig.ReadonlyRootfs}} {{.Config.User}} {{.HostConfig.CapDrop}}";
    let inspect = |format: &str| {
        Finished::of(clean_command("docker").args(["inspect", "--format", format, &name]))
            .exits(0)
            .stdout
    };
    assert_eq!(inspect(format).trim(), "volume none true 65532:65532 [ALL]");
    let volume = inspect("{{(index .Mounts 0).Name}}");
    assert_eq!(world.release()["outcome"], "success");
    Finished::of(clean_command("docker").args(["volume", "inspect", volume.trim()])).exits(1);

    world.sh(&["--docker-image", "host"], "").refuses("cannot use this machine's tools");
    world.sh(&["--gpus", "1"], "").refuses("cannot start the container").says("--gpus");
    let other = or_leave_out!(ProviderService::start("docker-remote"));
    world.write(certificate("ca.pem"), fs::read(other.folder.path().join("ca.pem")).unwrap());
    world.sh(&[], "").refuses("invalid peer certificate");
    world.set("DOCKER_TLS_VERIFY", "");
    world.set("PCC_DOCKER_HOST", "tcp://engine.example:2375");
    world.sh(&[], "").refuses("would not be encrypted");
    world.set("PCC_DOCKER_HOST", "");
    world.assert_no_leftovers(service);
}

fn runs_share_a_warm_container_but_not_their_files_processes_or_ports(
    mut world: World,
    service: &ProviderService,
) {
    world.set("PCC_DOCKER_POOL_SIZE", "2");
    let hold = "echo secret > a.txt; echo \"own $PWD $$ $HTTP_PROXY $(id -u)\"; curl -s $HTTP_PROXY | grep -q git-pcc; echo held; sleep 100";
    world.sh(&["--detach"], hold).exits(0);
    world.wait_for_log("job", "held");
    let log = world.pcc(&["sandbox", "logs", "job"]).stdout;
    let [_, folder, pid, proxy, user] = log
        .lines()
        .find(|line| line.starts_with("own "))
        .unwrap()
        .split(' ')
        .collect::<Vec<_>>()[..]
    else {
        panic!("{log}")
    };
    assert_eq!(folder, format!("/workspace/{}/workspace", world.sandbox_records()[0]));
    let tries = [
        format!("cat {folder}/a.txt"),
        format!("kill -0 {pid}"),
        format!("cat /proc/{pid}/environ"),
        format!("curl -s {proxy}"),
        format!("test $(id -u) = {user}"),
        "ls /workspace".to_owned(),
        "touch /workspace/x || touch /tmp/x || touch /dev/shm/x || touch /pcc/x || touch /var/tmp/x".to_owned(),
        "/pcc/holder pool list".to_owned(),
    ];
    let script = format!(
        "test -d /proc/{pid}; mktemp; grep -q 'CapEff:.0*$' /proc/self/status; for it; do if sh -c \"$it\"; then echo \"could: $it\"; exit 1; fi; done"
    );
    let args =
        ["sandbox", "--name", "neighbour", "--", "sh", "-ec", &script, "-"].map(str::to_owned);
    world.pcc(&[&args[..], &tries].concat()).exits(0);
    assert_eq!(world.pool_containers().len(), 1);

    for name in ["second", "third"] {
        world.pcc(&["sandbox", "--name", name, "--detach", "--", "sleep", "100"]).exits(0);
    }
    assert_eq!(world.pool_containers().len(), 2);
    for name in ["second", "third", "job"] {
        assert_eq!(
            world.pcc(&["sandbox", "kill", name, "--json"]).exits(0).run()["outcome"],
            "killed"
        );
    }
    assert_eq!(world.show("pcc/job:a.txt"), "secret");
    world.assert_no_leftovers(service);
}
