//! Measures sandboxed runs on this machine. It needs Linux, Docker and bubblewrap.

use crate::measure::{Watched, in_turns, timed, watch};
use crate::repository::{Bench, Size, noise, source};
use crate::sessions::{plain_worktree, remove_added};
use crate::table::{Table, ratio, time};

const PROVIDERS: [&str; 2] = ["native", "docker"];

fn sandbox(provider: &str) -> String {
    let image = if provider == "docker" { " --docker-image host" } else { "" };
    format!("git-pcc sandbox --provider {provider}{image}")
}

fn watch_script(bench: &Bench, provider: &str, script: &str) -> Watched {
    watch(bench.command(&format!("{} --name {provider} -- sh -ec", sandbox(provider))).arg(script))
}

pub fn whole_run(bench: &Bench, table: &mut Table) {
    let [native, docker] = PROVIDERS.map(sandbox);
    // Also makes the host image, which the baseline uses too.
    bench.run(&format!("{docker} --dry-run"));
    let [worktree, container, runs @ ..] = in_turns::<6>(21, |which, round| {
        let lines = [
            plain_worktree("run", round),
            "docker run --rm -v /usr:/usr:ro git-pcc-host:1 true".to_owned(),
            format!("{native} -- true"),
            format!("{docker} -- true"),
            format!("{native} -- touch new"),
            format!("{docker} -- touch new"),
        ];
        bench.settle();
        bench.time(&lines[which])
    });
    remove_added(bench);
    for (command, pair) in ["true", "touch new"].iter().zip(runs.chunks(2)) {
        let what = |provider| format!("`sandbox -- {command}`, {provider}");
        table.add_ratio(&what("native"), "`git worktree add`", pair[0], worktree);
        table.add_ratio(&what("docker"), "that plus `docker run`", pair[1], worktree + container);
    }
}

pub fn history_pack(table: &mut Table) {
    let bench = Bench::in_use(Size { files: 2000, sessions: 1, commits: 100_000, events: 100 });
    for number in 0..200 {
        bench.run(&format!("git tag -am Release v{number} HEAD~{}", 1 + number * 400));
    }
    bench.run("git pack-refs --all");
    for provider in PROVIDERS {
        let line = format!("{} -- true", sandbox(provider));
        bench.run("rm -rf .git/pcc/cache/history");
        let first = bench.time(&line);
        let [shared, cached] = in_turns::<2>(21, |which, _| {
            bench.settle();
            let shares = ["true", "false"][which];
            timed(bench.command(&line).env("PCC_SANDBOX_SHARE_OBJECTS", shares)).0
        });
        let peer = "`sandbox.shareObjects`";
        table.add_ratio(
            &format!("the first run on 100,000 commits, {provider}"),
            peer,
            first,
            shared,
        );
        table.add_ratio(&format!("a later one, {provider}"), peer, cached, shared);
    }
}

pub fn stream(table: &mut Table) {
    let bench = Bench::of_files(20, source);
    let script = "yes 'a line of ordinary build output' | head -c 1000000000";
    let plain = watch(bench.command("sh -c").arg(script)).seconds;
    for provider in PROVIDERS {
        let Watched { printed_bytes, seconds, peak_mb } = watch_script(&bench, provider, script);
        assert_eq!(printed_bytes, 1_000_000_000);
        let figure = format!("{}, {peak_mb:.0} MB", ratio(seconds, plain));
        table.add(&format!("1 GB of output, {provider}"), "a pipe", figure);
    }
}

pub fn large(table: &mut Table) {
    let bench = Bench::of_files(2000, noise);
    let script = "head -c 50000000 /dev/urandom > new.bin";
    let time_run = |provider| {
        let run = watch_script(&bench, provider, script);
        bench.run(&format!("git cat-file -e pcc/{provider}:new.bin"));
        bench.run(&format!("git pcc remove --force {provider}"));
        run
    };
    let first = time_run("native");
    let [worktree, runs @ ..] = in_turns::<3>(5, |which, round| {
        bench.settle();
        match which {
            0 => bench.time(&plain_worktree("large", round)),
            _ => time_run(PROVIDERS[which - 1]).seconds,
        }
    });
    let peer = "`git worktree add`";
    for (provider, seconds) in PROVIDERS.iter().zip(runs) {
        table.add_ratio(&format!("500 MB, adding 50 MB, {provider}"), peer, seconds, worktree);
    }
    let figure = format!("{}, {:.0} MB", ratio(first.seconds, worktree), first.peak_mb);
    table.add("the first such run, which packs the history, native", peer, figure);
}

pub fn batch(table: &mut Table) {
    for provider in PROVIDERS {
        let bench = Bench::of_files(2000, source);
        bench.run("git config pcc.agent.script.command sh");
        // Each talks and stays for a while, so that sixteen do run together.
        let task_line =
            |task| format!("seq 100000; sleep 5; echo {task} > number (name: t{task})\n");
        bench.write("../tasks", (1..=50).map(task_line).collect::<String>());
        let options = "--agent script --task-file ../tasks --max-concurrent 16";
        let run = watch(&mut bench.command(&format!("{} {options}", sandbox(provider))));
        for number in 1..=50 {
            assert_eq!(
                bench.output(&format!("git show pcc/t{number}:number")),
                format!("{number}\n")
            );
        }
        assert_eq!(bench.repo.join(".git/pcc/runs").read_dir().unwrap().count(), 0);
        let figure = format!("{}, {:.0} MB", time(run.seconds), run.peak_mb);
        table.add(&format!("50 tasks, 16 at once, {provider}"), "", figure);
    }
}

pub fn setup(table: &mut Table) {
    for provider in PROVIDERS {
        let bench = Bench::of_files(2000, source);
        timed(bench.command("git pcc templates create venv --setup").arg("python3 -m venv ~/venv"));
        let line = format!("{} --json --template venv -- true", sandbox(provider));
        let [first, second] = [false, true].map(|is_cached| {
            let report: serde_json::Value = serde_json::from_str(&bench.output(&line)).unwrap();
            assert_eq!(report["runs"][0]["setup"]["cached"], is_cached);
            report["runs"][0]["setup"]["duration_ms"].as_f64().unwrap() / 1000.0
        });
        let what = format!("set-up from the cache, {provider}");
        table.add_ratio(&what, "running `python3 -m venv`", second, first);
    }
}

pub fn demo(table: &mut Table) {
    let bench = Bench::of_files(1, source);
    for provider in PROVIDERS {
        let seconds = bench.time(&format!("git pcc demo --provider {provider}"));
        table.add(&format!("`demo`, {provider}"), "", time(seconds));
    }
}
