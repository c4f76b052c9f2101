//! Tests how secrets, tokens and keys for private code, and the user's own instructions, reach a
//! sandbox.

use std::process::Command;

use serde_json::json;

use crate::support::http::{Response, Server};
use crate::support::model::{Turn, bash};
use crate::support::{Finished, World, assert_has, eventually, rows};

on_each_provider!(
    a_planted_secret_is_used_inside_and_found_nowhere_else,
    ssh_signs_with_a_key_that_stays_on_the_host
);

const SECRET: &str = "planted-\"secret\"-4f9a1c77e2";
/// The part of a secret that tests search for. It reads the same in plain text and in JSON.
const SECRET_MARKER: &str = "4f9a1c77e2";

fn has_in_git(world: &World, text: &str) -> bool {
    world.git(&["cat-file", "--batch-all-objects", "--batch"]).contains(text)
}

fn a_planted_secret_is_used_inside_and_found_nowhere_else(mut world: World) {
    // This test has its own marker, since `ps` also shows the scripts of other tests, which put
    // theirs in arguments.
    let marker = uuid::Uuid::new_v4().simple().to_string();
    let secret = format!("planted-\"secret\"-{marker}");
    let server = or_leave_out!(world.agent(vec![
        bash("echo $API_TOKEN | tee ~/copy /tmp/copy; printf %s $FROM_FILE | wc -c > length; until [ -e /tmp/go ]; do sleep 0.05; done"),
        Turn::Tool("mcp__pcc__send_message", json!({ "to": "main", "text": secret })),
        bash(format!("echo '{secret}'; false")),
        Turn::Say(secret.clone().leak()),
    ]));
    world.set("API_TOKEN", &secret);
    world.write(world.root.join("token"), format!("\u{feff}{secret}\r\n"));
    let from_file = format!("FROM_FILE=@{}/token", world.root.display());
    let run = world.spawn(&[
        "-v",
        "sandbox",
        "--name=job",
        "--prompt=Go",
        "--secret=API_TOKEN",
        "--secret",
        &from_file,
    ]);
    world.wait_for_log("job", "until");
    let mut seen = vec![Finished::of(Command::new("ps").args(["-axww", "-o", "args"])).stdout];
    if world.provider == "docker" {
        seen.push(
            Finished::of(world.command("docker").arg("inspect").args(world.containers()))
                .exits(0)
                .stdout,
        );
    }
    world.release();
    seen.push(world.wait(run).exits(0).says("[redacted]").all());
    seen.push(world.sh(&["--secret=API_TOKEN"], r#"for part in $(echo $API_TOKEN | sed 's/./& /g'); do printf %s $part; sleep 0.01; done"#).exits(0).says("[redacted]").all());
    seen.extend(
        [&["sandbox", "logs", "job"][..], &["sandbox", "list", "--all", "--json"], &["inbox"]]
            .map(|args| world.pcc(args).exits(0).all()),
    );

    assert_has(&server.requests()[1].body, &marker);
    assert_eq!(world.show("pcc/job:length"), secret.len().to_string());
    assert_eq!(seen.iter().position(|text| text.contains(&marker)), None);
    assert!(!world.has_on_disk(&marker) && !has_in_git(&world, &marker));
}

#[test]
fn work_that_holds_a_secret_is_kept_and_flagged_but_neither_lands_nor_is_pushed() {
    let mut world = or_leave_out!(World::on("native"));
    let github = world.github();
    world.set("API_TOKEN", SECRET);
    let script = r#"echo $API_TOKEN > .env; git add .env; git commit -qm "Use $API_TOKEN"; git rm -q .env; touch feature"#;
    let run = world.sh(&["--json", "--secret=API_TOKEN"], script).exits(0);
    assert_eq!(rows(&run.run()["leaks"], &["secret"]), ["API_TOKEN"; 2]);
    assert!(!run.says("Use [redacted]").all().contains(SECRET_MARKER));

    world.commit("later", "1");
    world.pcc(&["rebase", "job"]).exits(0);
    world.pcc(&["new", "above", "--base=pcc/job"]).exits(0);
    world.pcc(&["pr", "above", "--base=main"]).exits(1).says("hold the secret API_TOKEN");
    world.set("API_TOKEN", "");
    for command in ["pr", "land"] {
        world.pcc(&[command, "job"]).exits(1).says("hold the secret API_TOKEN, in .env");
    }
    assert_eq!(world.git_in(&github.remote, &["branch", "--list", "pcc/*"]), "");
    world.pcc(&["land", "job", "--squash"]).exits(1).says("may hold the secret");
    world.set("API_TOKEN", SECRET);
    world.pcc(&["land", "job", "--squash"]).exits(1).says("hold the secret");
    world.shell(&world.worktree("job"), "git reset -q --soft main; git commit -qm Feature");
    world.pcc(&["land", "job"]).exits(0);
}

#[test]
fn a_secret_given_by_mistake_is_not_repeated_and_set_up_does_not_cache_one() {
    let mut world = or_leave_out!(World::on("native"));
    for flag in [
        "--secret=NAME=npm_4f9a1c77e2",
        "--secret=ghp_4f9a1c77e2",
        "--npm-token=npm_4f9a1c77e2",
        "--github-token=ghp_4f9a1c77e2",
        "--npm-registry=https://me:4f9a1c77e2@npm.test",
    ] {
        assert!(!world.sh(&[flag], "true").refuses("").all().contains(SECRET_MARKER), "{flag}");
    }
    world.set("PIN", "1234");
    world.sh(&["--secret=PIN"], "true").refuses("PIN has under 8 characters");
    world.assert_untouched();
    world.set("API_TOKEN", SECRET);
    world
        .pcc(&["templates", "create", "kit", "--setup", "echo $API_TOKEN | tee ~/.login"])
        .exits(0);
    world
        .sh(&["--secret=API_TOKEN", "--template=kit"], "test -s ~/.login")
        .exits(0)
        .says("not cached: it wrote the secret API_TOKEN");
    assert!(!world.has_on_disk(SECRET_MARKER));
}

fn ssh_signs_with_a_key_that_stays_on_the_host(mut world: World) {
    or_leave_out!(world.add_programs(&["ssh-agent", "ssh-add"]));
    world.set("TMPDIR", world.root.clone());
    let public = world.shell(&world.root, "ssh-keygen -q -t ed25519 -N '' -f key; cat key.pub");
    let key = world.root.join("key");
    let server = Server::saying("through the proxy");
    let script = format!(
        r#"ssh-add -L > key.pub; ssh-keygen -q -Y sign -n test -f key.pub README.md
        if ssh-add -D || grep -rq 'PRIVATE KEY' ~ /tmp; then exit 9; fi; ssh-add -l
        proxy=$(ssh -G -F ~/.ssh/config any | sed -n 's/^proxycommand \(.*\) %h %p/\1/p')
        {{ printf 'GET / HTTP/1.0\r\n\r\n'; sleep 1; }} | $proxy 127.0.0.1 {}; ! git ls-remote git@example.invalid:x"#,
        server.port
    );
    world
        .sh(&["--ssh-key", key.to_str().unwrap(), "--allow-host", &server.address()], &script)
        .exits(0)
        .says("through the proxy")
        .says("example.invalid:22 was refused");
    world.write(world.root.join("signers"), format!("me {public}\n"));
    world.shell(
        &world.worktree("job"),
        &format!(
            "ssh-keygen -Y verify -n test -I me -f {}/signers -s README.md.sig < README.md",
            world.root.display()
        ),
    );
    world.assert_no_sandbox();

    let mut killed = world.spawn(&[
        "sandbox",
        "--name=job",
        "--ssh-key",
        key.to_str().unwrap(),
        "--",
        "sh",
        "-c",
        "echo ready; sleep 600",
    ]);
    world.wait_for_log("job", "ready\n");
    killed.kill().and(killed.wait()).unwrap();
    eventually("the agent has gone with its owner", || {
        world.processes().iter().all(|process| !process.contains("ssh-agent"))
    });
}

#[test]
fn npm_installs_a_private_package_with_a_token_that_stays_on_the_host() {
    let mut world = or_leave_out!(World::on("native"));
    or_leave_out!(world.add_programs(&["npm"]));
    let archive = world.shell(&world.root, r#"mkdir package; echo '{"name":"@team/kit","version":"1.0.0"}' > package/package.json; tar -c --format=ustar package"#);
    let registry = Server::start(move |request| match &*request.path {
        _ if request.headers.get("authorization")
            != Some(&format!("Bearer npm_{SECRET_MARKER}")) =>
        {
            Response::new(401, "text/plain", "")
        }
        "/npm/@team%2fkit" => {
            let dist = json!({ "tarball": format!("http://{}/npm/@team/kit/-/kit-1.0.0.tgz", request.headers["host"]) });
            let versions =
                json!({ "1.0.0": { "name": "@team/kit", "version": "1.0.0", "dist": dist } });
            Response::new(
                200,
                "application/json",
                json!({ "name": "@team/kit", "dist-tags": { "latest": "1.0.0" }, "versions": versions }),
            )
        }
        "/npm/@team/kit/-/kit-1.0.0.tgz" => {
            Response::new(200, "application/octet-stream", &archive)
        }
        _ => Response::new(404, "text/plain", &request.headers["authorization"]),
    });
    world.set("NPM_TOKEN", format!("npm_{SECRET_MARKER}"));
    world.commit("package.json", "{}");
    let script = "npm install @team/kit; npm view absent --loglevel=silly || cat ~/.npmrc; env > env; ! npm publish node_modules/@team/kit";
    let run = world
        .sh(&["--npm-token", "--npm-registry", &format!("{}/npm", registry.url())], script)
        .exits(0);
    assert_has(
        &world.show("pcc/job:package-lock.json"),
        &format!("{}/npm/@team/kit/-/kit-1.0.0.tgz", registry.url()),
    );
    assert!(registry.requests().iter().all(|request| request.method == "GET"));
    assert!(
        !run.all().contains(SECRET_MARKER)
            && !world.has_on_disk(SECRET_MARKER)
            && !has_in_git(&world, SECRET_MARKER)
    );
}

#[test]
fn git_reads_a_private_repository_with_a_token_that_stays_on_the_host_and_cannot_push() {
    let mut world = or_leave_out!(World::on("native"));
    let tip = world.git(&["rev-parse", "main"]);
    let advertised = world.git(&["upload-pack", "--stateless-rpc", "--advertise-refs", "."]);
    let host = Server::start(move |_| {
        Response::new(
            200,
            "application/x-git-upload-pack-advertisement",
            format!("001e# service=git-upload-pack\n0000{advertised}"),
        )
    });
    world.git(&["config", "pcc.github.api", &format!("{}/api/v3", host.url())]);
    world.set("MY_TOKEN", SECRET_MARKER);
    let script = format!(
        "env; git ls-remote git@127.0.0.1:me/kit.git; ! git push {}/me/kit.git HEAD",
        host.url()
    );
    let run = world
        .sh(&["--github-token=MY_TOKEN"], &script)
        .exits(0)
        .says(&format!("{tip}\trefs/heads/main"))
        .says("may only fetch");
    let seen: Vec<_> = host
        .requests()
        .into_iter()
        .map(|request| format!("{} {}", request.path, request.headers["authorization"]))
        .collect();
    assert_eq!(
        seen,
        [
            "/me/kit.git/info/refs?service=git-upload-pack Basic eC1hY2Nlc3MtdG9rZW46NGY5YTFjNzdlMg=="
        ]
    );
    assert!(!run.all().contains(SECRET_MARKER));
}

#[test]
fn the_users_instructions_and_skills_come_along_only_when_asked_and_no_login_does() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![
        bash("grep -rs 4f9a1c ~/.claude/skills ~/.claude/*.json; ~/.claude/skills/brew/run; true"),
        Turn::Say("Done.")
    ]));
    world.write("../.claude/CLAUDE.md", "Always mention otters.");
    world.write(
        "../.claude/skills/brew/SKILL.md",
        "---\nname: brew\ndescription: Brews a pot of oolong\n---\nBoil.",
    );
    world.write_script("../.claude/skills/brew/run", "echo the kettle is on");
    world.write("../.claude/.credentials.json", SECRET);
    world.write(
        "../.claude/settings.json",
        json!({ "model": "sonnet", "env": { "KEY": SECRET } }).to_string(),
    );
    std::os::unix::fs::symlink(
        "../../.credentials.json",
        world.home.join(".claude/skills/brew/notes"),
    )
    .unwrap();
    world.pcc(&["sandbox", "--prompt=Go", "--carry=settings.env"]).refuses("may hold a login");
    let heard = |options: &[&str]| {
        (
            world.pcc(&[&["sandbox", "--prompt=Go"], options].concat()).exits(0),
            server.requests().pop().unwrap().body,
        )
            .1
    };
    let plain = heard(&[]);
    let carried = heard(&["--carry=claude.md,skills,settings.model"]);
    for part in ["otters", "oolong", "the kettle is on", r#""model":"claude-sonnet"#] {
        assert!(carried.contains(part) && !plain.contains(part), "{part}");
    }
    assert!(!carried.contains(SECRET_MARKER));
}
