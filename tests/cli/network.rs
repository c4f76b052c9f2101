//! Tests the gateway, through which a sandbox reaches the network. Every server here is one that
//! the test started on loopback.

use crate::support::http::{Response, Server};
use crate::support::model::KEY;
use crate::support::{World, assert_has};

on_each_provider!(only_allowed_servers_are_reached);

/// Returns a script that tries the server with a direct connection, a proxied request and a tunnel.
fn three_ways(server: &Server) -> String {
    let ways = [
        "--noproxy '*'",
        "--noproxy '' --proxy $HTTP_PROXY",
        "--noproxy '' --proxytunnel --proxy $HTTP_PROXY",
    ];
    ways.map(|way| format!("curl -fsS {way} {} || true\n", server.url())).concat()
}

fn only_allowed_servers_are_reached(world: World) {
    let allowed = Server::saying("allowed\n");
    let other = Server::saying("other\n");
    let script = three_ways(&allowed) + &three_ways(&other);
    let run = world.sh(&["--allow-host", &allowed.address()], &script).exits(0);
    assert_eq!((run.stdout.as_str(), other.requests().len()), ("allowed\nallowed\nallowed\n", 0));
    assert_has(&run.stderr, &format!("{0}  allow with --allow-host {0}", other.address()));
}

#[test]
fn by_default_and_when_open_the_hosts_own_ports_are_closed() {
    let world = or_leave_out!(World::on("native"));
    let server = Server::saying("reached");
    for (mode, reason) in [
        ("allowlist", "not on the allowlist"),
        ("open", "not a public address"),
        ("none", "not on the allowlist"),
    ] {
        let run = world.sh(&["--json", "--network", mode], &three_ways(&server)).exits(0).run();
        assert_eq!(run["refused_hosts"][0]["port"], server.port);
        assert_has(run["refused_hosts"][0]["reason"].as_str().unwrap(), reason);
    }
    assert_eq!(server.requests().len(), 0);
    world.sh(&["--network", "none", "--allow-host", "npm"], "true").refuses("set to none");
}

#[test]
fn a_setting_allows_hosts_and_a_bare_loopback_allows_every_port() {
    let world = or_leave_out!(World::on("native"));
    let server = Server::saying("reached");
    world.git(&["config", "pcc.sandbox.allowHost", "localhost"]);
    world
        .sh(&[], &format!("curl -fsS -H 'Host: elsewhere.test' {}/path?query", server.url()))
        .exits(0)
        .says("reached");
    let request = &server.requests()[0];
    assert_eq!(
        (request.path.as_str(), &request.headers["host"]),
        ("/path?query", &server.address())
    );
}

#[test]
fn many_large_downloads_pass_at_once() {
    let world = or_leave_out!(World::on("native"));
    let server = Server::start(|_| Response::new(200, "text/plain", "0123456789".repeat(100_000)));
    let script = format!(
        "curl -fsS --parallel --parallel-immediate --parallel-max 150 '{}/[1-150]' -o '/tmp/got#1'; cat /tmp/got* | wc -c",
        server.url()
    );
    world.sh(&["--allow-host", &server.address()], &script).exits(0).says("150000000");
}

#[test]
fn the_hosts_own_proxy_is_used_for_allowed_hosts() {
    let mut world = or_leave_out!(World::on("native"));
    let proxy = Server::start(|_| Response::new(502, "text/plain", ""));
    world.set("HTTPS_PROXY", proxy.url());
    world
        .sh(
            &["--allow-host", "*.invalid"],
            "! curl -s https://a.invalid && ! curl -s https://b.test",
        )
        .exits(0);
    let asked: Vec<_> = proxy
        .requests()
        .into_iter()
        .map(|request| format!("{} {}", request.method, request.path))
        .collect();
    assert_eq!(asked, ["CONNECT a.invalid:443"]);
}

#[test]
fn the_key_goes_only_with_model_requests_to_the_api() {
    let mut world = or_leave_out!(World::on("native"));
    let elsewhere = Server::saying("elsewhere");
    let location = elsewhere.url();
    let api = Server::start(move |_| Response {
        status: 307,
        headers: vec![("location", location.clone())],
        body: Vec::new(),
    });
    world.use_model(&api);
    world.set("ANTHROPIC_BASE_URL", format!("{}/prefix/", api.url()));
    let script = r#"call() { curl -s -o /dev/null -w '%{http_code} ' -d '{}' -H "x-api-key: $1" "$ANTHROPIC_BASE_URL$2"; }
        call $ANTHROPIC_API_KEY /v1/messages?beta=true; call $ANTHROPIC_API_KEY /v1/files; call wrong /v1/messages"#;

    assert_eq!(world.sh(&["--allow-model"], script).exits(0).stdout, "307 403 401 ");

    let seen: Vec<_> = api
        .requests()
        .into_iter()
        .map(|request| (request.path, request.headers["x-api-key"].clone()))
        .collect();
    assert_eq!(seen, [("/prefix/v1/messages?beta=true".to_owned(), KEY.to_owned())]);
    assert_eq!(elsewhere.requests().len(), 0);
    assert_eq!(
        world
            .sh(
                &["--network", "none"],
                "curl -s -o /dev/null -w '%{http_code}' -d '{}' $HTTP_PROXY/v1/messages"
            )
            .stdout,
        "403"
    );
}
