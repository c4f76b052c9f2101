//! A world whose runs go to a remote provider.

use std::fs;

use serde_json::{Value, json};

use super::places::{Place, project_file, tool};
use super::{Finished, World};

impl World {
    pub fn at(provider: &'static str) -> Option<(Self, Place)> {
        let place = Place::start(provider)?;
        let mut world = Self::new().using(provider);
        world.reach(&place);
        place.claim(&world.repo.join(".git/pcc/remote"));
        Some((world, place))
    }

    /// Makes the place usable, without choosing it.
    pub fn reach(&mut self, place: &Place) {
        place.variables().iter().for_each(|(name, value)| self.set(name, value));
    }

    /// The ids of the runs whose sandboxes are on record.
    pub fn tickets(&self) -> Vec<String> {
        let files = fs::read_dir(self.repo.join(".git/pcc/remote")).into_iter().flatten().flatten();
        files
            .filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
            .collect()
    }

    /// What the place itself still has of these runs.
    pub fn left_at(&self, place: &Place, runs: &[&str]) -> Vec<String> {
        let lines = |text: String| text.lines().map(str::to_owned).collect();
        let docker = |args: &[&str]| Finished::of(tool("docker").args(args)).stdout;
        let of_runs = |text: String| {
            text.lines()
                .filter(|it| runs.iter().any(|run| it.contains(run)))
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        match place.name {
            "kubernetes" => of_runs(
                kubectl(&["get", "pods,networkpolicies,secrets,pvc", "-A", "-o", "name"])
                    .exits(0)
                    .stdout,
            ),
            "docker-remote" => of_runs(docker(&["ps", "-a", "--format={{.Names}}"])),
            "docker-pool" => {
                let pools: Vec<String> =
                    lines(docker(&["ps", "-q", "--filter=label=git-pcc.pool"]));
                of_runs(
                    pools
                        .iter()
                        .map(|it| docker(&["exec", it, "/pcc/holder", "pool", "list"]))
                        .collect(),
                )
            }
            _ => {
                let state = place.state();
                ["sandboxes", "secrets"]
                    .iter()
                    .flat_map(|it| state[it].as_array().cloned().unwrap_or_default())
                    .map(|it| it.to_string())
                    .collect()
            }
        }
    }

    #[track_caller]
    pub fn assert_nothing_at(&self, place: &Place) {
        let runs = self.pcc(&["sandbox", "list", "--all", "--json"]).json();
        let ids: Vec<_> = runs["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["id"].as_str().unwrap())
            .collect();
        assert_eq!((self.left_at(place, &ids), self.tickets()), (vec![], vec![]));
        self.assert_no_sandbox();
        if place.name == "docker-pool" {
            super::eventually("the pool has closed", || {
                self.pcc(&["cleanup"]).code == 0 && self.pool_containers().is_empty()
            });
        }
    }

    pub fn pool_containers(&self) -> Vec<String> {
        let site: Value =
            serde_json::from_slice(&fs::read(self.repo.join(".git/pcc/remote/site")).unwrap())
                .unwrap();
        let label = site["text"].as_str().unwrap();
        let listed = Finished::of(tool("docker").args([
            "ps",
            "-aq",
            &format!("--filter=label=git-pcc.pool={label}"),
        ]));
        listed.exits(0).stdout.lines().map(str::to_owned).collect()
    }

    /// Waits until a checkpoint of `job` has this file.
    #[track_caller]
    pub fn wait_for_checkpoint(&self, file: &str) {
        let id = self.pcc(&["sandbox", "list", "--json"]).run()["id"].as_str().unwrap().to_owned();
        let object = format!("refs/pcc/runs/{id}/checkpoint:{file}");
        super::eventually("there is a checkpoint", || self.pcc(&["show", &object]).code == 0);
    }

    /// Waits until the walked-away run `job` has ended, without collecting it.
    #[track_caller]
    pub fn wait_for_its_end(&self) {
        super::eventually("it has ended", || {
            self.pcc(&["cleanup", "--dry-run"]).stdout.contains("Would recover job")
        });
    }

    /// Walks away from a run `job` of this script, which ends with nothing following it. Returns what its start printed.
    #[track_caller]
    pub fn end_a_run_unwatched(&self, options: &[&str], script: &str) -> Finished {
        let script = format!("until [ -e /tmp/go ]; do sleep 0.05; done; {script}");
        let started = self.sh(&[&["--walk-away"], options].concat(), &script).exits(0);
        self.kill_the_supervisor();
        self.pcc(&["sandbox", "shell", "job", "--", "touch", "/tmp/go"]).exits(0);
        self.wait_for_its_end();
        started
    }

    /// As a laptop that loses its power would.
    pub fn kill_the_supervisor(&self) {
        let is_ours = |pid: &i32| {
            let arguments = fs::read(format!("/proc/{pid}/cmdline"));
            let folder = fs::read_link(format!("/proc/{pid}/cwd"));
            folder.is_ok_and(|it| it == self.repo)
                && arguments
                    .is_ok_and(|it| String::from_utf8_lossy(&it).contains("git-pcc\0sandbox\0"))
        };
        let pids = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|it| it.file_name().to_str()?.parse().ok());
        let [pid] = pids.filter(is_ours).collect::<Vec<_>>()[..] else {
            panic!("this world has not one supervisor")
        };
        rustix::process::kill_process(
            rustix::process::Pid::from_raw(pid).unwrap(),
            rustix::process::Signal::KILL,
        )
        .unwrap();
        super::eventually("it has died", || !is_ours(&pid));
    }
}

pub fn kubectl(args: &[&str]) -> Finished {
    Finished::of(tool(project_file("scripts/cluster")).arg("kubectl").args(args))
}

impl Place {
    pub fn state(&self) -> Value {
        self.control("GET", "state", json!({}))
    }

    pub fn act(&self, route: &str) {
        self.control("POST", route, json!({}));
    }

    pub fn fault(&self, fault: Value) {
        self.control("POST", "fault", fault);
    }

    pub fn heal(&self) {
        self.control("DELETE", "fault", json!({}));
    }

    /// The method and the pattern of the request that makes a sandbox.
    pub fn creation(&self) -> (&'static str, &'static str) {
        if self.name == "cloudflare" { ("PUT", "/sandboxes/") } else { ("POST", "/sandboxes$") }
    }
}
