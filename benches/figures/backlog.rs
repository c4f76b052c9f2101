//! Measures `git pcc work`: how its processor time grows with the backlog, and the memory of all its processes.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::repository::{Bench, source, source_path};
use crate::table::{Table, ratio, time};

const TICKS_PER_SECOND: f64 = 100.0;
const FILES: usize = 200;

#[derive(Default)]
struct Usage {
    seconds: f64,
    /// The processor time of the scheduler's own process.
    own_cpu_seconds: f64,
    /// The same with every program that it has waited for, such as git and the sandboxes.
    all_cpu_seconds: f64,
    /// The largest sum of the resident sizes of all git-pcc processes, the guests included.
    peak_mb: f64,
}

fn memory_of_all_processes_mb(scheduler: u32) -> f64 {
    let own_command = fs::read(format!("/proc/{scheduler}/cmdline")).unwrap_or_default();
    let mut kilobytes = 0.0;
    for process in fs::read_dir("/proc").unwrap().flatten() {
        // Until a child of the scheduler has started its own program, it shows the scheduler's memory as its own. The
        // command is read first, since the child may start that program at any moment.
        let command = fs::read(process.path().join("cmdline")).unwrap_or_default();
        let program = fs::read_link(process.path().join("exe")).unwrap_or_default();
        let status = fs::read_to_string(process.path().join("status")).unwrap_or_default();
        let is_starting = command == own_command && process.file_name() != *scheduler.to_string();
        if (program.ends_with("git-pcc") || program.ends_with("kit/guest"))
            && !is_starting
            && let Some(line) = status.lines().find(|line| line.starts_with("VmRSS"))
        {
            kilobytes += line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap();
        }
    }
    kilobytes * 1024.0 / 1e6
}

/// Lands so many tasks, each of which runs the shell line for its number, and adds a line to one changelog.
fn land_tasks(count: usize, script: fn(usize) -> String) -> Usage {
    let bench = Bench::of_files(FILES, source);
    bench.run("git config pcc.agent.script.command sh");
    bench.write("CHANGELOG.md", "# Changelog\n\n- Start\n");
    bench.run("git add CHANGELOG.md");
    bench.run("git commit -qm Changelog");
    let task =
        |number| format!("{}; echo - {number} >> CHANGELOG.md (name: t{number})\n", script(number));
    bench.write("../tasks", (1..=count).map(task).collect::<String>());

    let line = "git-pcc work --provider native --agent script --task-file ../tasks --max-concurrent 16 --land --check true";
    let began = Instant::now();
    let mut child =
        bench.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut usage = Usage::default();
    // An ended process keeps its final times in /proc until it is waited for.
    loop {
        let stat = fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
        let fields: Vec<_> = stat.rsplit(") ").next().unwrap().split(' ').collect();
        let seconds = |index: usize| fields[index].parse::<f64>().unwrap() / TICKS_PER_SECOND;
        usage.own_cpu_seconds = seconds(11) + seconds(12);
        usage.all_cpu_seconds = usage.own_cpu_seconds + seconds(13) + seconds(14);
        if fields[0] == "Z" {
            break;
        }
        usage.peak_mb = usage.peak_mb.max(memory_of_all_processes_mb(child.id()));
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(child.wait().unwrap().success(), "not all of {count} tasks have landed");
    assert_eq!(bench.output("git show main:CHANGELOG.md").lines().count(), count + 3);
    Usage { seconds: began.elapsed().as_secs_f64(), ..usage }
}

/// The repository keeps its size, so only the number of tasks differs.
pub fn tasks_that_edit_files(table: &mut Table) {
    let edit = |number| format!("echo // {number} >> {}", source_path(number % FILES));
    compare_counts(table, "edit a file", edit);
}

/// The repository grows with the backlog, so each later checkout is larger too.
pub fn tasks_that_add_files(table: &mut Table) {
    compare_counts(table, "add a file", |number| format!("touch t{number}"));

    let talkative = land_tasks(50, |number| format!("seq 100000; sleep 5; touch t{number}"));
    table.add(
        "50 tasks that each print 100,000 lines and wait 5 s",
        "",
        format!("{:.0} MB", talkative.peak_mb),
    );
}

fn compare_counts(table: &mut Table, kind: &str, script: fn(usize) -> String) {
    let [few, many] = [50, 500].map(|count| land_tasks(count, script));
    for (count, usage) in [(50, &few), (500, &many)] {
        let figure = format!("{}, {:.0} MB", time(usage.seconds), usage.peak_mb);
        table.add(&format!("`work --land` of {count} tasks that {kind}"), "", figure);
    }
    table.add(
        &format!("the scheduler's processor time for 500 that {kind}"),
        "50",
        ratio(many.own_cpu_seconds, few.own_cpu_seconds),
    );
    table.add(
        &format!("all processor time for 500 that {kind}"),
        "50",
        ratio(many.all_cpu_seconds, few.all_cpu_seconds),
    );
}
