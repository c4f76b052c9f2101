//! Measures the processor time of an open dashboard, children included, beside `status` every two seconds.
//! It needs tmux.

use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{array, fs};

use crate::repository::{Bench, source};
use crate::table::Table;

const WARM_UP: Duration = Duration::from_secs(15);
const SPAN: Duration = Duration::from_secs(60);
const TMUX: &str = "tmux -S ../tmux -f /dev/null";

/// The user and system time of a process, and of the children that it has waited for.
fn processor_seconds(pid: &str) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    let ticks: f64 = fields.map(|field| field.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

fn measure(bench: &Bench, key: &str, expected: &str) -> String {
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
    let began = Instant::now();
    let before = pids.each_ref().map(|pid| processor_seconds(pid));
    sleep(SPAN);
    let [ours, peer] = array::from_fn(|at| {
        (processor_seconds(&pids[at]) - before[at]) / began.elapsed().as_secs_f64() * 100.0
    });
    let shown = tmux("capture-pane -p -t dashboard", &[]);
    tmux("kill-server", &[]);
    assert!(is_ready && shown.contains(expected), "{shown}");
    format!("{ours:.1}% of a core, {:.2}×", ours / peer)
}

const PEER: &str = "`status` every 2 s";

pub fn idle(bench: &Bench, table: &mut Table) {
    // Too many sessions for a matrix get a list.
    let heading = if bench.size.sessions >= 40 { "Landing order: s" } else { "landing order" };
    table.add("an idle dashboard, with the conflicts open", PEER, measure(bench, "3", heading));
}

pub fn quiet_runs(table: &mut Table) {
    let bench = Bench::of_files(2000, source);
    for number in 0..20 {
        bench.run(&format!(
            "git pcc sandbox --provider native --detach --name s{number} -- sleep 600"
        ));
    }
    table.add("a dashboard of 20 quiet runs", PEER, measure(&bench, "1", "20 at work"));
    for number in 0..20 {
        bench.run(&format!("git pcc sandbox kill s{number}"));
    }
}
