//! Measures sandboxed runs beside their baselines. `docs/benchmarks.md` has the method and the figures.
//! Give `startup`, `stream`, `large`, `batch`, `setup` or `demo` to run one part. Needs Linux, Docker and bubblewrap.

mod support;

use std::fs;

use support::{Bench, median, run_parts, source, watch};

const ROUNDS: usize = 21;
const PROVIDERS: [&str; 2] = ["native", "docker"];

impl Bench {
    fn watch(&self, provider: &str, script: &str) -> (u64, f64, f64) {
        watch(
            self.command(&format!(
                "git-pcc sandbox --provider {provider} --name {provider} -- sh -ec"
            ))
            .arg(script),
        )
    }

    fn output(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

fn startup() {
    let bench = Bench::new(2000, source);
    // Also makes the host image, which the baseline uses too.
    bench.time("git pcc sandbox --dry-run --docker-image host");
    let mut times: [Vec<f64>; 6] = Default::default();
    for round in 0..ROUNDS {
        let lines = [
            format!("git worktree add -q -b plain{round} ../plain{round}"),
            "docker run --rm -v /usr:/usr:ro git-pcc-host:1 true".to_owned(),
            "git pcc sandbox --provider native -- true".to_owned(),
            "git pcc sandbox --provider docker --docker-image host -- true".to_owned(),
            "git pcc sandbox --provider native -- touch new".to_owned(),
            "git pcc sandbox --provider docker --docker-image host -- touch new".to_owned(),
        ];
        for (line, times) in lines.iter().zip(&mut times) {
            // So that none pays for writing out another's files.
            bench.time("sync");
            times.push(bench.time(line) * 1000.0);
        }
    }
    let [worktree, container, runs @ ..] = times.map(median);
    println!(
        "2,000 files, medians of {ROUNDS}: git worktree add {worktree:.0} ms, docker run {container:.0} ms"
    );
    for (command, pair) in ["true", "touch new"].iter().zip(runs.chunks(2)) {
        let (native, docker) = (pair[0], pair[1]);
        println!("  {command}, native: {native:.0} ms, {:.2}x git worktree add", native / worktree);
        println!(
            "  {command}, docker: {docker:.0} ms, {:.2}x both together",
            docker / (worktree + container)
        );
    }
}

fn stream() {
    let bench = Bench::new(20, source);
    for provider in PROVIDERS {
        let (bytes, seconds, peak) =
            bench.watch(provider, "yes 'a line of ordinary build output' | head -c 1000000000");
        assert_eq!(bytes, 1_000_000_000);
        println!("1 GB of output, {provider}: {seconds:.1} s, supervisor at most {peak:.0} MB");
    }
}

fn large() {
    let bench = Bench::new(2000, support::noise);
    let worktree = bench.time("git worktree add -q ../plain");
    for provider in PROVIDERS {
        let (_, seconds, peak) = bench.watch(provider, "head -c 50000000 /dev/urandom > new.bin");
        bench.time(&format!("git cat-file -e pcc/{provider}:new.bin"));
        let ratio = seconds / worktree;
        println!(
            "500 MB repository, adding 50 MB, {provider}: {seconds:.1} s, {ratio:.1}x git worktree add, supervisor at most {peak:.0} MB"
        );
    }
}

fn batch() {
    for provider in PROVIDERS {
        let bench = Bench::new(2000, source);
        bench.time("git config pcc.agent.script.command sh");
        // Each talks and stays for a while, so that sixteen do run together.
        let task = |it| format!("seq 100000; sleep 5; echo {it} > number (name: t{it})\n");
        fs::write(bench.repo.join("../tasks"), String::from_iter((1..=50).map(task))).unwrap();
        let (_, seconds, peak) = watch(&mut bench.command(&format!(
            "git-pcc sandbox --provider {provider} --agent script --task-file ../tasks --max-concurrent 16"
        )));
        for number in 1..=50 {
            assert_eq!(
                bench.output(&format!("git show pcc/t{number}:number")).trim(),
                number.to_string()
            );
        }
        assert_eq!(fs::read_dir(bench.repo.join(".git/pcc/runs")).unwrap().count(), 0);
        println!(
            "50 tasks, 16 at once, {provider}: {seconds:.0} s, supervisor at most {peak:.0} MB"
        );
    }
}

fn setup() {
    for provider in PROVIDERS {
        let bench = Bench::new(2000, source);
        let create = bench
            .command("git pcc templates create venv --setup")
            .arg("python3 -m venv ~/venv")
            .output();
        assert!(create.unwrap().status.success());
        let line = format!("git pcc sandbox --json --provider {provider} --template venv -- true");
        let set_up = |is_cached: bool| {
            let report: serde_json::Value = serde_json::from_str(&bench.output(&line)).unwrap();
            assert_eq!(report["runs"][0]["setup"]["cached"], is_cached);
            report["runs"][0]["setup"]["duration_ms"].as_f64().unwrap()
        };
        let (first, second) = (set_up(false), set_up(true));
        println!("set-up, {provider}: {first} ms, then {second} ms, {:.2}x", second / first);
    }
}

fn demo() {
    let bench = Bench::new(1, source);
    for provider in PROVIDERS {
        println!(
            "demo, {provider}: {:.0} s",
            bench.time(&format!("git pcc demo --provider {provider}"))
        );
    }
}

fn main() {
    run_parts(&[
        ("startup", startup),
        ("stream", stream),
        ("large", large),
        ("batch", batch),
        ("setup", setup),
        ("demo", demo),
    ]);
}
