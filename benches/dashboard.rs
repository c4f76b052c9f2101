//! Measures the processor time of an open dashboard, children included, beside `status` every two seconds.
//! Needs Linux and tmux. Give `idle`, `conflicts` or `runs` to run one part; `runs` needs a sandbox provider.

#[allow(dead_code, reason = "nothing here is timed in turns")]
mod support;

use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{array, fs};

use support::{Bench, run_parts, source};

const SESSIONS: usize = 20;
const WARM_UP: Duration = Duration::from_secs(20);
const SPAN: Duration = Duration::from_secs(120);
const TMUX: &str = "tmux -S ../tmux -f /dev/null";

fn with_sessions() -> Bench {
    let bench = Bench::new(2000, source);
    bench.add_sessions(0..SESSIONS);
    bench
}

/// The user and system time of a process, and of the children that it has waited for.
fn processor_seconds(pid: &str) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    let ticks: f64 = fields.map(|it| it.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

fn measure(title: &str, bench: &Bench, key: &str, expected: &str) {
    let tmux = |words: &str, last: &[&str]| {
        let output = bench.command(&format!("{TMUX} {words}")).args(last).output();
        String::from_utf8_lossy(&output.expect("install tmux first").stdout).trim().to_owned()
    };
    let start = |name: &str, line: &str| {
        tmux(&format!("new -d -P -F #{{pane_pid}} -x 120 -y 40 -s {name}"), &["sh", "-c", line])
    };
    let pids = [
        start("dashboard", "exec git-pcc dashboard"),
        start("peer", "while git-pcc status; do sleep 2; done"),
    ];
    let is_shown = |text: &str| tmux("capture-pane -p -t dashboard", &[]).contains(text);
    let is_soon_shown = |text| (0..120).any(|_| (sleep(Duration::from_secs(1)), is_shown(text)).1);
    // The first look and the first forecast are work, not idling.
    let is_ready = is_soon_shown("NAME")
        && (tmux("send-keys -t dashboard", &[key]), is_soon_shown(expected)).1;
    sleep(WARM_UP);
    let (began, before) = (Instant::now(), pids.each_ref().map(|pid| processor_seconds(pid)));
    sleep(SPAN);
    let [ours, peer] = array::from_fn(|at| {
        (processor_seconds(&pids[at]) - before[at]) / began.elapsed().as_secs_f64() * 100.0
    });
    let shown = tmux("capture-pane -p -t dashboard", &[]);
    tmux("kill-server", &[]);
    assert!(is_ready && shown.contains(expected), "{shown}");
    println!(
        "{title}: dashboard {ours:.2}% of a core, status every 2 s {peer:.2}%, {:.2}x",
        ours / peer
    );
}

fn idle() {
    measure("20 idle sessions", &with_sessions(), "1", "of 21");
}

fn conflicts() {
    measure("the same, with the conflicts open", &with_sessions(), "3", "landing order");
}

fn runs() {
    let bench = Bench::new(2000, source);
    let each = |line: fn(usize) -> String| (0..SESSIONS).for_each(|it| _ = bench.time(&line(it)));
    each(|it| format!("git pcc sandbox --detach --name s{it} -- sleep 600"));
    measure("20 quiet runs", &bench, "1", "20 at work");
    each(|it| format!("git pcc sandbox kill s{it}"));
}

fn main() {
    run_parts(&[("idle", idle), ("conflicts", conflicts), ("runs", runs)]);
}
