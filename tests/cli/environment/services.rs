//! Tests services, and `sandbox forward`.

use std::io::Read;
use std::net::TcpStream;

use super::approve;
use crate::backlog::{task_file, use_scripted_agent, work};
use crate::support::{World, eventually, needs, rows};

on_each_provider!(
    eight_checks_at_once_each_have_their_own_postgres,
    a_forwarded_port_reaches_what_finish_has_started,
);

/// A shell line that serves a greeting to each client on port 7000.
pub const GREETER: &str = r#"perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => q(127.0.0.1:7000), Listen => 5); while ($c = $s->accept) { print $c q(hello); close $c }'"#;

fn eight_checks_at_once_each_have_their_own_postgres(world: World) {
    let find =
        || Some(std::fs::read_dir("/usr/lib/postgresql").ok()?.next()?.ok()?.path().join("bin"));
    leave_out_unless!(
        needs::from_setup("postgres", || find().is_some_and(|bin| bin.join("initdb").exists()))
    );
    let bin = find().unwrap().display().to_string();
    // Creating the table fails if another check has the same server.
    approve(
        &world,
        &format!(
            r#"[environment]
setup = ["initdb --no-sync -D $HOME/db >/dev/null"]
inputs = ["none"]
env = {{ PATH = "{bin}:$PATH", PGHOST = "db" }}
[environment.services.db]
command = "postgres -D $HOME/db -k /tmp -F"
port = 5432
"#
        ),
    );
    use_scripted_agent(&world);
    let tasks: Vec<_> = (1..=8).map(|number| format!("touch file-{number}")).collect();
    let check = "psql -d postgres -c 'create table once ()' && sleep 3";
    let report = work(&world, &[task_file(&world, &tasks), "--max-concurrent=8", "--check", check])
        .exits(0)
        .json();
    assert_eq!(rows(&report["tasks"], &["state", "runs"]), ["ready 1"; 8]);
    world.assert_no_sandbox();
}

#[test]
fn a_service_that_fails_shows_its_log_and_none_may_stand_for_the_hosts() {
    let world = or_leave_out!(World::on("native"));
    let service = |fields: &str| approve(&world, &format!("[environment.services.db]\n{fields}\n"));
    service("command = 'echo no data folder >&2; exit 3'\nport = 7000");
    world
        .sh(&[], "true")
        .refuses("the service db failed: it ended with status 3")
        .says("db | no data folder");
    world.sh(&["--allow-host=localhost:7000"], "true").refuses("both the service db and");
    service("command = 'echo waiting; sleep 60'\nready = 'false'\ntimeout = '1s'");
    world.sh(&[], "true").refuses("was not ready after 1s").says("db | waiting");
    world.commit(".pcc.toml", "[environment.services.db]\ncommand = 'x'\n");
    world.pcc(&["config", "approve"]).refuses("needs a port");
    service("image = 'postgres'\nport = 5432");
    world.sh(&[], "true").refuses("cannot run a service's image");
    service(
        "command = 'until [ -e /tmp/go ]; do sleep 0.1; done; echo crashed; exit 1'\nready = 'true'",
    );
    world
        .sh(&[], "touch /tmp/go; sleep 3")
        .says("the service db stopped early")
        .says("db | crashed");
}

fn a_forwarded_port_reaches_what_finish_has_started(world: World) {
    approve(&world, &format!("[environment]\nfinish = [\"\"\"{GREETER} &\"\"\"]\n"));
    world.start_paused(&[], "", "");
    let forward = world.spawn(&["sandbox", "forward", "job", "7000", "--local-port=0", "--json"]);
    let mut printed = Err(());
    eventually("it listens", || {
        printed = serde_json::from_str::<serde_json::Value>(&world.read(world.root.join("stdout")))
            .map_err(drop);
        printed.is_ok()
    });
    let address = printed.unwrap()["address"].as_str().unwrap().to_owned();
    assert!(address.starts_with("127.0.0.1:"));
    eventually("the server answers", || {
        let mut answer = String::new();
        let mut socket = TcpStream::connect(&address).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer == "hello"
    });
    world.release();
    world.wait(forward).exits(0).says("the run has ended");
    world.assert_no_sandbox();
}

#[test]
fn a_pair_of_ports_gets_the_form_that_forward_takes() {
    let world = World::new();
    world.pcc(&["sandbox", "forward", "job", "8080:80"]).exits(2).says("`80 --local-port 8080`");
    world.pcc(&["sandbox", "forward", "job", "0"]).exits(2).says("from 1 to 65535");
}
