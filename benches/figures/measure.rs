//! Times commands, in seconds.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

/// No round begins after this long.
const BUDGET: Duration = Duration::from_secs(45);

/// Runs a command that must succeed, and returns its time and its output.
pub fn timed(command: &mut Command) -> (f64, String) {
    let began = Instant::now();
    let output = command.output();
    let seconds = began.elapsed().as_secs_f64();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    (seconds, String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Returns the median time of each of `N` things, which take turns so that a busy moment costs them alike. `time` is
/// given the index of the thing and that of the round.
pub fn in_turns<const N: usize>(
    rounds: usize,
    mut time: impl FnMut(usize, usize) -> f64,
) -> [f64; N] {
    let began = Instant::now();
    let mut times = [(); N].map(|()| Vec::new());
    for round in (0..rounds).take_while(|_| began.elapsed() < BUDGET) {
        for which in (0..N).map(|place| (place + round) % N) {
            times[which].push(time(which, round));
        }
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    })
}

pub struct Watched {
    pub printed_bytes: u64,
    pub seconds: f64,
    /// The peak memory of the process itself, without its children.
    pub peak_mb: f64,
}

pub fn watch(command: &mut Command) -> Watched {
    let began = Instant::now();
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    let reader = std::thread::spawn(move || io::copy(&mut stdout, &mut io::sink()).unwrap());
    let mut peak_mb = 0.0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find(|line| line.starts_with("VmHWM"));
        peak_mb = line.map_or(peak_mb, |line| {
            line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
        });
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    Watched {
        printed_bytes: reader.join().unwrap(),
        seconds: began.elapsed().as_secs_f64(),
        peak_mb,
    }
}
