//! Tests the Docker provider against the real engine.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::http::{Response, Server};
use crate::support::model::{KEY, Turn, bash};
use crate::support::{Finished, World, assert_has, ignore_failure};

fn docker(world: &World, args: &[&str]) -> String {
    Finished::of(world.command("docker").args(args)).exits(0).stdout
}

/// A Docker image that is removed when this is dropped.
struct Image<'a> {
    world: &'a World,
    tag: String,
}

impl<'a> Image<'a> {
    /// Picks a unique tag for an image that has yet to be built.
    fn name(world: &'a World, label: &str) -> Self {
        Self { world, tag: format!("pcc-test-{label}:{}", uuid::Uuid::new_v4().simple()) }
    }

    /// Builds an image that holds only these of the machine's programs, and their libraries.
    fn of(world: &'a World, programs: &str) -> Self {
        let image = Self::name(world, "base");
        let script = r#"mkdir -p "$1/bin"
            for name in $2; do
                cp "$(command -v "$name")" "$1/bin/"
                ldd "$1/bin/$name" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$1"
            done
            for lib in librt.so.1 libpthread.so.0 libdl.so.2 libm.so.6; do cp -L "$(dirname "$(ldd /bin/sh | grep -o '/[^ ]*libc.so.6')")/$lib" --parents -t "$1"; done
            tar -C "$1" -c . | docker import - "$3""#;
        Finished::of(
            Command::new("sh")
                .args(["-ec", script, "sh"])
                .arg(world.root.join("image"))
                .args([programs, &image.tag]),
        )
        .exits(0);
        image
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        let removal = self.world.command("docker").args(["rmi", &self.tag]).output();
        ignore_failure(removal, "a panic here would hide the test's own failure");
    }
}

#[test]
fn the_container_is_hardened_labelled_and_holds_no_key() {
    let mut world = or_leave_out!(World::on("docker"));
    world.use_model(&Server::saying("unused"));
    world.start_paused(&["--memory", "300m", "--cpus", "0.5", "--runtime", "runc"], "", "");
    let text = docker(&world, &["inspect", &world.containers()[0]]);
    let container = serde_json::from_str::<Value>(&text).unwrap()[0].clone();
    let expected = json!({
        "CapDrop": ["ALL"], "CapAdd": null, "Privileged": false, "SecurityOpt": ["no-new-privileges"], "ReadonlyRootfs": true,
        "Init": true, "NetworkMode": "none", "Memory": 300 << 20, "NanoCpus": 500_000_000, "PidsLimit": 2048, "Runtime": "runc",
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&container["HostConfig"][field], value, "{field}");
    }
    let mounts = container["Mounts"].as_array().unwrap();
    let mut writable: Vec<_> = mounts
        .iter()
        .filter(|mount| mount["RW"] == true)
        .map(|mount| mount["Destination"].as_str().unwrap())
        .collect();
    writable.sort_unstable();
    assert_eq!(writable, ["/pcc/git", "/pcc/home", "/workspace"]);
    assert_eq!(container["Config"]["Labels"]["git-pcc.session"], "job");
    assert!(!text.contains(KEY));
    assert_eq!(world.release()["outcome"], "success");
}

#[test]
fn too_many_cpus_are_cut_to_what_the_engine_has_and_an_unknown_runtime_is_named() {
    let world = or_leave_out!(World::on("docker"));
    world.sh(&["--runtime", "no-such-runtime"], "true").refuses("no runtime named").says("runc");
    world.sh(&["--docker-network", "pcc-no-such-network"], "true").refuses("pcc-no-such-network");
    world.assert_untouched();
    world.sh(&["--cpus", "4000"], "true").exits(0);
}

#[test]
fn a_docker_network_gives_the_container_an_interface() {
    let world = or_leave_out!(World::on("docker"));
    let name = format!("pcc-test-{}", uuid::Uuid::new_v4().simple());
    let network = docker(&world, &["network", "create", "--internal", &name]);
    let run = world.sh(&["--docker-network", &name], "cat /proc/net/dev; test -z \"$HTTP_PROXY\"");
    docker(&world, &["network", "rm", network.trim()]);
    run.exits(0).says("eth0").says("no allowlist covers");
}

#[test]
fn a_stopped_engine_gives_one_error_or_with_auto_the_native_provider() {
    let mut world = or_leave_out!(World::on("native"));
    let socket = world.root.join("stopped.sock");
    drop(UnixListener::bind(&socket).unwrap());
    world.set("DOCKER_HOST", format!("unix://{}", socket.display()));
    world
        .sh(&["--provider", "docker"], "true")
        .refuses("no container engine answers at")
        .says("stopped.sock");
    world.sh(&["--provider", "auto", "--runtime", "runsc"], "true").refuses("no container engine");
    world.assert_untouched();
    world
        .sh(&["--provider", "auto"], "true")
        .exits(0)
        .says("provider native (auto: docker: no container engine");

    std::fs::remove_file(world.root.join("bin/bwrap")).unwrap();
    let ran = world.root.join("ran");
    let refused = world.sh(&["--provider", "auto"], &format!(": > {}", ran.display()));
    refused.refuses("no sandbox is available").says("bubblewrap is not installed");
    assert!(!ran.exists());
}

#[test]
fn a_context_is_followed_and_requests_carry_the_negotiated_version() {
    let mut world = or_leave_out!(World::on("docker"));
    let real = docker(&world, &["context", "inspect", "--format={{.Endpoints.docker.Host}}"]);
    let socket = world.root.join("engine.sock");
    let seen = Arc::new(Mutex::new(Vec::new()));
    let listener = UnixListener::bind(&socket).unwrap();
    let log = seen.clone();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let mut from = BufReader::new(client.try_clone().unwrap());
            let mut line = String::new();
            let mut engine =
                UnixStream::connect(real.trim().trim_start_matches("unix://")).unwrap();
            from.read_line(&mut line).and_then(|_| engine.write_all(line.as_bytes())).unwrap();
            log.lock().unwrap().push(line);
            let back = engine.try_clone().unwrap();
            std::thread::spawn(move || {
                (std::io::copy(&mut from, &mut engine), engine.shutdown(std::net::Shutdown::Write))
            });
            std::thread::spawn(move || {
                (std::io::copy(&mut &back, &mut &client), client.shutdown(std::net::Shutdown::Both))
            });
        }
    });
    world.set("DOCKER_HOST", "");
    docker(
        &world,
        &["context", "create", "mine", "--docker", &format!("host=unix://{}", socket.display())],
    );
    docker(&world, &["context", "use", "mine"]);

    world.sh(&["--provider", "auto"], "true").exits(0).says("engine.sock");

    let create = seen
        .lock()
        .unwrap()
        .iter()
        .find(|line| line.contains("/containers/create"))
        .unwrap()
        .clone();
    assert_has(&create, "POST /v1.");
}

#[test]
fn a_failed_pull_is_noticed_and_the_stored_login_was_offered() {
    let world = or_leave_out!(World::on("docker"));
    let registry = Server::start(|request| match request.headers.get("authorization") {
        None => Response {
            status: 401,
            headers: vec![("www-authenticate", "Basic realm=\"test\"".to_owned())],
            body: Vec::new(),
        },
        Some(_) => Response::new(
            404,
            "application/json",
            json!({ "errors": [{ "code": "MANIFEST_UNKNOWN", "message": "no such tag" }] }),
        ),
    });
    let login = "dXNlcjptYWRlLXVw";
    world.write(
        world.home.join(".docker/config.json"),
        json!({ "auths": { registry.address(): { "auth": login } } }).to_string(),
    );

    let image = format!("{}/missing", registry.address());
    world
        .sh(&["--docker-image", &image], "true")
        .refuses("could not be pulled")
        .says("no such tag");

    let requests = registry.requests();
    let last = requests.last().unwrap();
    assert_eq!(
        (last.path.as_str(), &last.headers["authorization"]),
        ("/v2/missing/manifests/latest", &format!("Basic {login}"))
    );
    world.sh(&["--docker-image", "../containers/json?"], "true").refuses("not an image name");
    world.assert_untouched();
}

#[test]
fn an_image_without_git_is_refused() {
    let world = or_leave_out!(World::on("docker"));
    let image = Image::of(&world, "sh");
    world.sh(&["--docker-image", &image.tag], "true").refuses("git does not run in the sandbox");
    let build = [
        "sandbox",
        "image",
        "--base",
        &image.tag,
        "--tag",
        "pcc-test-never",
        "--build-arg=PACKAGES=",
        "--build-arg=CLAUDE_SDK_VERSION=",
    ];
    world.pcc(&build).refuses("the image did not build");
    world.assert_untouched();
}

#[test]
fn a_built_image_runs_the_users_own_agent() {
    let mut world = or_leave_out!(World::on("docker"));
    let server = crate::support::model::serve(vec![
        bash("test ! -e /usr/bin/env && echo inside > made"),
        Turn::Say("Done."),
    ]);
    world.use_model(&server);
    let base = Image::of(&world, "sh bash git cp rm");
    let built = Image::name(&world, "built");
    let build = [
        "sandbox",
        "image",
        "--base",
        &base.tag,
        "--tag",
        &built.tag,
        "--build-arg=PACKAGES=",
        "--build-arg=CLAUDE_SDK_VERSION=",
    ];
    world.pcc(&build).exits(0).says("Step 2/").says("git version");
    let run = ["sandbox", "--name", "job", "--docker-image", &built.tag, "--prompt", "Go"];

    world.pcc(&run).refuses("Claude Code is not in the sandbox");
    world.assert_untouched();
    or_leave_out!(world.install_claude());
    world.pcc(&run).exits(0);

    assert_eq!(world.show("pcc/job:made"), "inside");
    drop(built);
}

#[test]
fn a_container_that_is_removed_from_outside_loses_no_work() {
    let world = or_leave_out!(World::on("docker"));
    world.start_paused(&[], "echo work > work", "");
    docker(&world, &["rm", "--force", &world.containers()[0]]);
    world.pcc(&["sandbox", "logs", "--follow", "job"]).says("job crashed");
    assert_eq!(world.show("pcc/job:work"), "work");
    world.assert_no_sandbox();
}

#[test]
fn cleanup_finds_a_leftover_by_its_label_and_spares_other_repositories() {
    let world = or_leave_out!(World::on("docker"));
    let other = or_leave_out!(World::on("docker"));
    other.start_paused(&[], "", "");
    let mut child =
        world.spawn(&["sandbox", "--name", "job", "--", "sh", "-c", "echo ready; sleep 600"]);
    world.wait_for_log("job", "ready\n");
    child.kill().and_then(|()| child.wait()).unwrap();
    std::fs::remove_dir_all(world.repo.join(".git/pcc")).unwrap();
    assert_eq!(world.containers().len(), 1);
    world.pcc(&["cleanup"]).exits(0).says("Removed what was left of run");
    world.assert_no_sandbox();
    assert_eq!(other.release()["outcome"], "success");
}

#[test]
fn cleanup_in_a_copy_spares_the_originals_container_and_after_a_move_removes_it() {
    let mut world = or_leave_out!(World::on("docker"));
    world.start_paused(&[], "echo one > a.txt", "");
    let original = world.containers();
    world.shell(&world.home, "cp -a repo copy");
    world.pcc(&["-C", "../copy", "cleanup"]).says("job was recovered");
    assert_eq!(world.containers(), original);
    assert!(!world.worktree("job").join("a.txt").exists());
    world.pcc(&["sandbox", "shell", "job", "--", "touch", "b.txt"]).exits(0);

    world.kill_the_supervisor();
    let moved = world.home.join("moved");
    std::fs::rename(std::mem::replace(&mut world.repo, moved.clone()), moved).unwrap();
    world.pcc(&["cleanup"]).says("job was recovered");
    assert_eq!(world.git(&["diff", "--name-only", "main", "pcc/job"]), "a.txt\nb.txt");
    assert_eq!(world.containers(), [""; 0]);
}
