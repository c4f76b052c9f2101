//! Measures a second check of a project after a one-line change, against the same command in a warm checkout.

use std::path::Path;

use crate::measure::{in_turns, timed};
use crate::repository::{Bench, source};
use crate::table::{Table, ratio};

const MODULES: usize = 200;
const FUNCTIONS: usize = 20;
const ROUNDS: usize = 7;

struct Project {
    language: &'static str,
    check: &'static str,
    /// The file that is changed, and how a comment begins in it.
    changed: (&'static str, &'static str),
    write: fn(&Bench),
}

fn write_rust(bench: &Bench) {
    bench.write("Cargo.toml", "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2021'\n");
    bench.write(
        "src/lib.rs",
        (0..MODULES).map(|module| format!("pub mod m{module};\n")).collect::<String>(),
    );
    let function = |number| {
        format!(
            "pub fn f{number}() -> String {{ (0..{number}).map(|n: u8| n.to_string()).collect() }}\n\
             #[test] fn t{number}() {{ assert!(f{number}().len() >= {number}); }}\n"
        )
    };
    for module in 0..MODULES {
        bench
            .write(&format!("src/m{module}.rs"), (1..=FUNCTIONS).map(function).collect::<String>());
    }
}

fn write_python(bench: &Bench) {
    bench.write("pyproject.toml", "[project]\nname = 'shop'\nversion = '1'\n");
    for module in 0..MODULES {
        let test =
            |number| format!("    def test_{number}(self): self.assertTrue(sum(range(10000)))\n");
        let tests: String = (0..FUNCTIONS).map(test).collect();
        bench.write(
            &format!("tests/m{module}_check.py"),
            format!("import unittest\nclass Test(unittest.TestCase):\n{tests}"),
        );
    }
}

pub fn recheck(table: &mut Table) {
    let python = Project {
        language: "Python",
        check: "python3 -m unittest discover -s tests -p m*_check.py",
        changed: ("tests/m0_check.py", "#"),
        write: write_python,
    };
    let rust = Project {
        language: "Rust",
        check: "cargo test --workspace",
        changed: ("src/m0.rs", "//"),
        write: write_rust,
    };
    for project in [python, rust] {
        let [ours, host, with_environment, bare] = measure(&project);
        let what = format!("a second check of a {} project", project.language);
        table.add(&what, "a warm checkout", ratio(ours, host));
        let figure = |empty_run: f64| ratio(ours - empty_run, host);
        table.add("the same, less an empty run", "a warm checkout", figure(with_environment));
        table.add(
            "the same, less an empty run with `--template none`",
            "a warm checkout",
            figure(bare),
        );
    }
}

/// Returns the time of the check in a sandbox and on the host, and of an empty run with and without the environment.
fn measure(project: &Project) -> [f64; 4] {
    let bench = Bench::of_files(1, source);
    let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap();
    let command = |line: &str| {
        let mut command = bench.command(line);
        let path =
            command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().to_owned();
        command.env("PATH", format!("{}/bin:{}", toolchain.display(), path.display()));
        command
    };
    (project.write)(&bench);
    bench.write(".gitignore", "target\n__pycache__\nCargo.lock\n");
    bench.run("git config pcc.sandbox.provider native");
    bench.run(&format!("git config pcc.sandbox.share {}", toolchain.display()));
    bench.run("git add .");
    bench.run("git commit -qm Project");
    timed(command("git-pcc init --yes --check").arg(project.check));
    timed(&mut command(project.check));

    in_turns(ROUNDS, |which, round| {
        let (file, comment) = project.changed;
        let text = std::fs::read_to_string(bench.repo.join(file)).unwrap();
        bench.write(file, format!("{text}{comment} Change {round} {which}\n"));
        bench.run("git commit -qam Change");
        let lines = [
            "git-pcc init --yes",
            project.check,
            "git-pcc sandbox -- true",
            "git-pcc sandbox --template none -- true",
        ];
        timed(&mut command(lines[which])).0
    })
}
