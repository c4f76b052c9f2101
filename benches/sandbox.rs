//! Measures sandboxed runs beside their baselines. `docs/benchmarks.md` has the method and the figures.
//! Give `startup`, `stream` or `large` to run one part. Needs Linux, Docker and bubblewrap.

mod support;

use std::fs;
use std::io::{self, Read};
use std::process::Stdio;
use std::time::{Duration, Instant};

use support::{Bench, median, run_parts, source};

const ROUNDS: usize = 21;
const PROVIDERS: [&str; 2] = ["native", "docker"];

impl Bench {
    /// Runs a script, and returns the bytes that it printed, the seconds, and the supervisor's peak memory in MB.
    fn watch(&self, provider: &str, script: &str) -> (u64, f64, f64) {
        let start = Instant::now();
        let mut command = self
            .command(&format!("git-pcc sandbox --provider {provider} --name {provider} -- sh -ec"));
        let mut child =
            command.arg(script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut stdout = child.stdout.take().unwrap();
        let reader = std::thread::spawn(move || io::copy(&mut stdout, &mut io::sink()).unwrap());
        let mut peak = 0.0;
        while child.try_wait().unwrap().is_none() {
            let status =
                fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            let line = status.lines().find(|line| line.starts_with("VmHWM"));
            peak = line.map_or(peak, |line| {
                line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
            });
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(child.wait().unwrap().success());
        (reader.join().unwrap(), start.elapsed().as_secs_f64(), peak)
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
    let random = |_| {
        let mut bytes = vec![0; 250_000];
        fs::File::open("/dev/urandom").unwrap().read_exact(&mut bytes).unwrap();
        bytes
    };
    let bench = Bench::new(2000, random);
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

fn main() {
    run_parts(&[("startup", startup), ("stream", stream), ("large", large)]);
}
