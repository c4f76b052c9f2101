//! Tests what needs an image: a service, a project's Dockerfile, and an engine that cannot use the host's programs.

use sha2::{Digest, Sha256};

use super::services::GREETER;
use super::{approve, commit_files};
use crate::support::http::{Response, Server};
use crate::support::places::has_test_image;
use crate::support::{Finished, World, needs};

const IMAGE: &str = "git-pcc-test:1";

/// Runs a command against a service that is an image, and then sees one fail.
pub fn try_image_services(world: &World) {
    let service = |command: &str| {
        format!(
            "[environment.services.db]\nimage = '{IMAGE}'\nport = 7000\ncommand = \"\"\"{command}\"\"\"\n"
        )
    };
    approve(world, &service(GREETER));
    world.sh(&[], "bash -c 'cat </dev/tcp/db/7000' | grep -q hello").exits(0);
    approve(world, &service("sh -c 'echo no password; exit 3'"));
    world
        .sh(&[], "true")
        .refuses("the service db failed: it ended with status 3")
        .says("db | no password");
}

#[test]
fn a_services_image_shares_the_loopback_and_goes_with_the_sandbox() {
    let world = or_leave_out!(World::on("docker"));
    leave_out_unless!(has_test_image());
    try_image_services(&world);
    let run = world.pcc(&["sandbox", "list", "--json"]).run();
    let filter = format!("name=pcc-{}", run["id"].as_str().unwrap());
    assert_eq!(
        Finished::of(world.command("docker").args(["ps", "-aq", "--filter", &filter]))
            .exits(0)
            .stdout,
        ""
    );
    world.assert_no_sandbox();
}

#[test]
fn only_init_builds_a_dev_containers_dockerfile() {
    let mut world = or_leave_out!(World::on("docker"));
    leave_out_unless!(has_test_image());
    let config = r#"{ "build": { "dockerfile": "Dockerfile", "context": ".." } }"#;
    let dockerfile = format!("FROM {IMAGE}\nCOPY README.md /copied\n");
    commit_files(
        &world,
        &[(".devcontainer/devcontainer.json", config), (".devcontainer/Dockerfile", &dockerfile)],
    );
    world.set("PCC_DOCKER_IMAGE", "");
    world.pcc(&["init", "--yes", "--check", "grep -q hello /copied"]).exits(0);
    let run = world.sh(&[], "grep -q hello /copied").exits(0);

    let image =
        run.stderr.split([' ', ',']).find(|word| word.starts_with("git-pcc-project:")).unwrap();
    Finished::of(world.command("docker").args(["rmi", image])).exits(0);
    world.sh(&[], "true").refuses("has not been built here");
}

#[test]
fn an_engine_on_another_system_gets_the_stock_image_and_claude_code_for_linux_once() {
    let mut world = or_leave_out!(World::on("docker"));
    leave_out_unless!(has_test_image());
    // Under another host name, the engine counts as one in a virtual machine.
    let rename = "hostname other && exec \"$0\" \"$@\"";
    let can_rename =
        Finished::of(needs::clean_command("unshare").args(["--uts", "true"])).code == 0;
    leave_out_unless!(needs::need(can_rename, "the right to make a UTS namespace"));
    or_leave_out!(world.add_programs(&["hostname", "unshare"]));

    let pack = "import zipfile; zipfile.ZipFile('../wheel', 'w', zipfile.ZIP_DEFLATED).writestr('claude_agent_sdk/_bundled/claude', '#!/bin/sh\\necho fetched')";
    Finished::of(needs::clean_command("python3").current_dir(&world.repo).args(["-c", pack]))
        .exits(0);
    let wheel = std::fs::read(world.home.join("wheel")).unwrap();
    let hash: String = Sha256::digest(&wheel).iter().map(|byte| format!("{byte:02x}")).collect();
    let dockerfile = std::fs::read_to_string(needs::project_file("docker/Dockerfile")).unwrap();
    let version =
        dockerfile.lines().find_map(|line| line.strip_prefix("ARG CLAUDE_SDK_VERSION=")).unwrap();
    let name = format!(
        "claude_agent_sdk-{version}-py3-none-manylinux_2_17_{}.whl",
        std::env::consts::ARCH
    );
    let index = Server::start(move |request| match request.path.split('/').nth(1).unwrap() {
        "files" => Response { body: wheel.clone(), ..Response::new(200, "application/zip", "") },
        "good" => {
            Response::new(200, "text/html", format!("<a href=\"/files/{name}#sha256={hash}\">"))
        }
        _ => Response::new(200, "text/html", format!("<a href=\"/files/{name}#sha256=00\">")),
    });

    world.set("PCC_DOCKER_IMAGE", "");
    world.set("PCC_DOCKER_STOCK_IMAGE", IMAGE);
    let doctor = |page: &str| {
        let mut command = world.command("unshare");
        command.env("PCC_AGENT_PACKAGE_INDEX", format!("{}/{page}", index.url()));
        Finished::of(command.args(["--uts", "/bin/sh", "-c", rename, "git-pcc", "doctor"]))
    };
    doctor("bad").says("does not have the hash");
    doctor("good").says("runs use docker").says("fetched");
    let requests = index.requests().len();
    doctor("good").says("fetched");
    assert_eq!(index.requests().len(), requests);
}

#[test]
fn the_images_of_tools_that_the_host_lacks_are_combined() {
    let mut world = or_leave_out!(World::on("docker"));
    leave_out_unless!(has_test_image());
    world.set("PCC_DOCKER_IMAGE", "");
    // No real image has such a version, and no other test run has this one.
    let version = format!("0.{}", std::process::id());
    let images = ["ruby", "golang"].map(|name| format!("{name}:{version}"));
    for (name, image) in ["ruby", "golang"].iter().zip(&images) {
        world.write_script("../context/tool", &format!("echo {name} $FROM_{name}"));
        let dockerfile = format!(
            "FROM {IMAGE}\nCOPY tool /opt/{name}/bin/{name}\nENV PATH=/opt/{name}/bin:/usr/bin FROM_{name}=image\n"
        );
        world.write("../context/Dockerfile", dockerfile);
        Finished::of(world.command("docker").args(["build", "-qt", image, "../context"])).exits(0);
    }
    approve(&world, &format!("[environment.tools]\nruby = '{version}'\ngo = '{version}'\n"));
    let run = world.sh(&[], "ruby; golang");

    let combined =
        run.stderr.split([' ', ',', '\n']).find(|word| word.starts_with("git-pcc-tools:"));
    Finished::of(world.command("docker").arg("rmi").args(combined).args(&images)).exits(0);
    assert_eq!(run.exits(0).stdout, "ruby image\ngolang image\n");
}
