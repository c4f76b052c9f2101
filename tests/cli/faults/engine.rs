//! A connection to Docker that is cut, by a proxy of the test's own in front of the engine.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;

use super::trial::try_each;
use super::{sample, scenes};
use crate::support::{World, assert_has, needs};

#[derive(Default)]
struct Line {
    open: Vec<UnixStream>,
    /// How many more pieces reach the engine before the line goes dead. `None` is no end.
    pieces_left: Option<usize>,
    pieces: usize,
}

impl Line {
    fn cut(&mut self) {
        self.open.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    fn passes_a_request(&mut self) -> bool {
        if self.pieces_left == Some(0) {
            self.cut();
            return false;
        }
        self.pieces_left = self.pieces_left.map(|left| left - 1);
        self.pieces += 1;
        true
    }
}

#[derive(Clone, Default)]
struct Proxy(Arc<Mutex<Line>>);

fn engine_socket() -> Option<PathBuf> {
    let address = std::env::var("DOCKER_HOST").unwrap_or("unix:///var/run/docker.sock".into());
    let socket = address.strip_prefix("unix://").map(PathBuf::from);
    (needs::provider("docker") && needs::need(socket.is_some(), "Docker on a socket"))
        .then_some(socket?)
}

impl Proxy {
    fn world(&self, engine: PathBuf) -> World {
        let mut world = World::new().using("docker");
        let socket = world.root.join("engine.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        let proxy = self.clone();
        world.set("DOCKER_HOST", format!("unix://{}", socket.display()));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                proxy.join(client, UnixStream::connect(&engine).unwrap());
            }
        });
        world
    }

    fn join(&self, client: UnixStream, engine: UnixStream) {
        let copy = |stream: &UnixStream| stream.try_clone().unwrap();
        self.line().open.extend([copy(&client), copy(&engine)]);
        for (mut from, mut to, gate) in
            [(copy(&client), copy(&engine), Some(self.clone())), (engine, client, None)]
        {
            thread::spawn(move || {
                let mut piece = [0; 1 << 16];
                while let Ok(size @ 1..) = io::Read::read(&mut from, &mut piece)
                    && gate.as_ref().is_none_or(|it| it.line().passes_a_request())
                    && io::Write::write_all(&mut to, &piece[..size]).is_ok()
                {}
                let _ = to.shutdown(Shutdown::Write);
            });
        }
    }

    fn line(&self) -> std::sync::MutexGuard<'_, Line> {
        self.0.lock().unwrap()
    }
}

#[test]
fn at_any_step() {
    let engine = or_leave_out!(engine_socket());
    let proxy = Proxy::default();
    let world = || proxy.world(engine.clone());
    try_each(&[scenes::SANDBOX, scenes::CHECKED_LANDING], world, |trial| {
        let pieces = std::mem::take(&mut proxy.line().pieces);
        for left in sample(0..pieces, pieces / 3, trial.scene.name) {
            trial.start_again();
            proxy.line().pieces_left = Some(left);
            let ended = trial.run();
            proxy.line().pieces_left = None;
            trial.judge(&format!("cut after {left} pieces"), &ended, &["start the engine"]);
            trial.world.pcc(&["cleanup"]).exits(0);
            trial.world.assert_no_sandbox();
        }
        proxy.line().pieces = 0;
    });
}

#[test]
fn in_the_middle_of_a_run_that_has_a_channel_of_its_own() {
    let engine = or_leave_out!(engine_socket());
    let proxy = Proxy::default();
    let world = proxy.world(engine);
    world.start_paused(&[], "echo one > before", "ls /pcc/kit > after");
    proxy.line().cut();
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
    for stays_away in [false, true] {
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
        proxy.line().pieces_left = stays_away.then_some(0);
        proxy.line().cut();
        let said = world.wait(run).exits(1).all();
        if stays_away {
            assert_has(&said, "start the engine");
            world.pcc(&["cleanup"]).exits(1).says("start the engine");
            proxy.line().pieces_left = None;
            world.pcc(&["cleanup"]).exits(0);
        } else {
            assert_has(&said, "the connection to it was cut");
        }
        assert_eq!([world.show("pcc/job^:committed"), world.show("pcc/job:dirty")], ["one", "two"]);
        world.git(&["fsck", "--no-dangling"]);
        world.assert_no_sandbox();
    }
}
