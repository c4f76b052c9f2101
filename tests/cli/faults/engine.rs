//! Cuts the connection to Docker, with a proxy of the test's own in front of the engine.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;

use super::trial::try_each;
use super::{sample, scenarios};
use crate::support::{World, assert_has, ignore_failure, needs};

#[derive(Default)]
struct ProxyState {
    open: Vec<UnixStream>,
    /// How many more chunks may reach the engine before all connections are cut. `None` means no
    /// limit.
    chunks_left: Option<usize>,
    /// How many chunks have reached the engine.
    chunks_sent: usize,
}

impl ProxyState {
    fn cut(&mut self) {
        for stream in self.open.drain(..) {
            ignore_failure(stream.shutdown(Shutdown::Both), "the peer may have closed it");
        }
    }

    /// Counts a chunk from the client, or cuts all connections and returns false if none is left.
    fn admit_chunk(&mut self) -> bool {
        if self.chunks_left == Some(0) {
            self.cut();
            return false;
        }
        self.chunks_left = self.chunks_left.map(|left| left - 1);
        self.chunks_sent += 1;
        true
    }
}

/// A proxy between git-pcc and the Docker engine's socket.
#[derive(Clone, Default)]
struct Proxy(Arc<Mutex<ProxyState>>);

fn engine_socket() -> Option<PathBuf> {
    let address = std::env::var("DOCKER_HOST").unwrap_or("unix:///var/run/docker.sock".into());
    let socket = address.strip_prefix("unix://").map(PathBuf::from);
    if !needs::provider("docker") || !needs::need(socket.is_some(), "Docker on a socket") {
        return None;
    }
    socket
}

impl Proxy {
    /// Makes a world that reaches the engine through this proxy.
    fn world(&self, engine: PathBuf) -> World {
        let mut world = World::new().using("docker");
        let socket = world.root.join("engine.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        let proxy = self.clone();
        world.set("DOCKER_HOST", format!("unix://{}", socket.display()));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                proxy.connect(client, UnixStream::connect(&engine).unwrap());
            }
        });
        world
    }

    /// Forwards both directions of one connection. Only the client's direction is counted.
    fn connect(&self, client: UnixStream, engine: UnixStream) {
        let duplicate = |stream: &UnixStream| stream.try_clone().unwrap();
        self.state().open.extend([duplicate(&client), duplicate(&engine)]);

        let proxy = self.clone();
        forward(duplicate(&client), duplicate(&engine), move || proxy.state().admit_chunk());
        forward(engine, client, || true);
    }

    fn state(&self) -> std::sync::MutexGuard<'_, ProxyState> {
        self.0.lock().unwrap()
    }
}

/// Copies chunks on a new thread, until either side closes or `admit_chunk` returns false.
fn forward(
    mut from: UnixStream,
    mut to: UnixStream,
    admit_chunk: impl Fn() -> bool + Send + 'static,
) {
    thread::spawn(move || {
        let mut chunk = [0; 1 << 16];
        while let Ok(size @ 1..) = from.read(&mut chunk) {
            if !admit_chunk() || to.write_all(&chunk[..size]).is_err() {
                break;
            }
        }
        ignore_failure(to.shutdown(Shutdown::Write), "the peer may have closed it");
    });
}

#[test]
fn at_any_step() {
    let engine = or_leave_out!(engine_socket());
    let proxy = Proxy::default();
    let world = || proxy.world(engine.clone());
    try_each(&[scenarios::SANDBOX, scenarios::CHECKED_LANDING], world, |trial| {
        let chunks = std::mem::take(&mut proxy.state().chunks_sent);
        for left in sample(0..chunks, chunks / 3, trial.scenario.name) {
            trial.reset();
            proxy.state().chunks_left = Some(left);
            let finished = trial.run();
            proxy.state().chunks_left = None;
            trial.check_result(
                &format!("cut after {left} chunks"),
                &finished,
                &["start the engine"],
            );
            trial.world.pcc(&["cleanup"]).exits(0);
            trial.world.assert_no_sandbox();
        }
        proxy.state().chunks_sent = 0;
    });
}

#[test]
fn in_the_middle_of_a_run_that_has_a_channel_of_its_own() {
    let engine = or_leave_out!(engine_socket());
    let proxy = Proxy::default();
    let world = proxy.world(engine);
    world.start_paused(&[], "echo one > before", "ls /pcc/kit > after");
    proxy.state().cut();
    assert_eq!(world.release()["outcome"], "success");
    assert_eq!(world.show("pcc/job:before"), "one");
    let kit = world.show("pcc/job:after");
    assert!(kit.contains("guest") && !kit.contains("sock"), "{kit}");
    world.assert_no_sandbox();
}

#[test]
fn in_the_middle_of_a_run_whose_channel_passes_through_the_engine() {
    let engine = or_leave_out!(engine_socket());
    let proxy = Proxy::default();
    for stays_down in [false, true] {
        let world = proxy.world(engine.clone());
        let script = format!(
            "echo one > committed; git add committed; git commit -qm Work; echo two > dirty; echo ready; {}",
            world.endless()
        );
        let run = world.spawn(&[
            "sandbox",
            "--name",
            "job",
            "--runtime",
            "runc",
            "--",
            "sh",
            "-ec",
            &script,
        ]);
        world.wait_for_log("job", "ready\n");
        proxy.state().chunks_left = if stays_down { Some(0) } else { None };
        proxy.state().cut();
        let output = world.wait(run).exits(1).all();
        if stays_down {
            assert_has(&output, "start the engine");
            world.pcc(&["cleanup"]).exits(1).says("start the engine");
            proxy.state().chunks_left = None;
            world.pcc(&["cleanup"]).exits(0);
        } else {
            assert_has(&output, "the connection to it was cut");
        }
        assert_eq!([world.show("pcc/job^:committed"), world.show("pcc/job:dirty")], ["one", "two"]);
        world.git(&["fsck", "--no-dangling"]);
        world.assert_no_sandbox();
    }
}
