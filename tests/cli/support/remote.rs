//! Helpers for tests whose runs go to a remote provider.

use std::fs;

use serde_json::{Value, json};

use super::needs::{clean_command, project_file};
use super::places::ProviderService;
use super::{Finished, World, eventually};

impl World {
    /// Starts a remote provider's service, and makes a world whose runs go to it.
    pub fn with_remote_provider(provider: &'static str) -> Option<(Self, ProviderService)> {
        let service = ProviderService::start(provider)?;
        let mut world = Self::new().using(provider);
        world.configure_service(&service);
        service.label_pool(&world.repo.join(".git/pcc/remote"));
        Some((world, service))
    }

    /// Gives git-pcc the address and key of a service, without making it the chosen provider.
    pub fn configure_service(&mut self, service: &ProviderService) {
        for (name, value) in service.variables() {
            self.set(name, value);
        }
    }

    /// Returns the ids of the runs for which git-pcc has a record of a remote sandbox.
    pub fn sandbox_records(&self) -> Vec<String> {
        let files = fs::read_dir(self.repo.join(".git/pcc/remote")).into_iter().flatten().flatten();
        files
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
            .collect()
    }

    /// Asks the service itself what it still holds of these runs. A fake vendor serves one test
    /// only, so all of its sandboxes and secrets count.
    pub fn remote_leftovers(&self, service: &ProviderService, run_ids: &[&str]) -> Vec<String> {
        let docker = |args: &[&str]| Finished::of(clean_command("docker").args(args)).stdout;
        let listing: String = match service.name {
            "kubernetes" => {
                let kinds = "pods,networkpolicies,secrets,pvc";
                kubectl(&["get", kinds, "-A", "-o", "name"]).exits(0).stdout
            }
            "docker-remote" => docker(&["ps", "-a", "--format={{.Names}}"]),
            "docker-pool" => {
                let pools = docker(&["ps", "-q", "--filter=label=git-pcc.pool"]);
                let list = |pool: &str| docker(&["exec", pool, "/pcc/holder", "pool", "list"]);
                pools.lines().map(list).collect()
            }
            _ => {
                let state = service.state();
                let lists = [&state["sandboxes"], &state["secrets"]];
                let resources = lists.into_iter().filter_map(Value::as_array).flatten();
                return resources.map(Value::to_string).collect();
            }
        };
        let names_a_run = |line: &&str| run_ids.iter().any(|id| line.contains(id));
        listing.lines().filter(names_a_run).map(str::to_owned).collect()
    }

    /// Asserts that no run has left anything behind, at the service or on the host.
    #[track_caller]
    pub fn assert_no_leftovers(&self, service: &ProviderService) {
        let runs = self.pcc(&["sandbox", "list", "--all", "--json"]).json();
        let ids: Vec<_> = runs["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["id"].as_str().unwrap())
            .collect();
        assert_eq!(
            (self.remote_leftovers(service, &ids), self.sandbox_records()),
            (vec![], vec![])
        );
        self.assert_no_sandbox();
        if service.name == "docker-pool" {
            eventually("the pool has closed", || {
                self.pcc(&["cleanup"]).code == 0 && self.pool_containers().is_empty()
            });
        }
    }

    /// Returns the ids of the containers of this repository's Docker pool.
    pub fn pool_containers(&self) -> Vec<String> {
        let site: Value =
            serde_json::from_slice(&fs::read(self.repo.join(".git/pcc/remote/site")).unwrap())
                .unwrap();
        let label = site["text"].as_str().unwrap();
        let listed = Finished::of(clean_command("docker").args([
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
        eventually("there is a checkpoint", || self.pcc(&["show", &object]).code == 0);
    }

    /// Waits until the run `job`, which was started with `--walk-away`, has ended. It is not
    /// collected.
    #[track_caller]
    pub fn wait_until_job_has_ended(&self) {
        eventually("it has ended", || {
            self.pcc(&["cleanup", "--dry-run"]).stdout.contains("Would recover job")
        });
    }

    /// Runs a script as `job` with `--walk-away`, and lets it end after its supervisor has been
    /// killed. Returns the command that started it.
    #[track_caller]
    pub fn end_a_run_unwatched(&self, options: &[&str], script: &str) -> Finished {
        let script = format!("until [ -e /tmp/go ]; do sleep 0.05; done; {script}");
        let started = self.sh(&[&["--walk-away"], options].concat(), &script).exits(0);
        self.kill_the_supervisor();
        self.pcc(&["sandbox", "shell", "job", "--", "touch", "/tmp/go"]).exits(0);
        self.wait_until_job_has_ended();
        started
    }

    /// Kills the process that supervises this world's run, as a loss of power would.
    pub fn kill_the_supervisor(&self) {
        let is_supervisor = |pid: &i32| {
            let arguments = fs::read(format!("/proc/{pid}/cmdline"));
            let folder = fs::read_link(format!("/proc/{pid}/cwd"));
            folder.is_ok_and(|path| path == self.repo)
                && arguments.is_ok_and(|bytes| {
                    String::from_utf8_lossy(&bytes).contains("git-pcc\0detached-process\0")
                })
        };

        let pids = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let [pid] = pids.filter(is_supervisor).collect::<Vec<_>>()[..] else {
            panic!("this world has not one supervisor")
        };
        rustix::process::kill_process(
            rustix::process::Pid::from_raw(pid).unwrap(),
            rustix::process::Signal::KILL,
        )
        .unwrap();
        eventually("it has died", || !is_supervisor(&pid));
    }
}

/// Runs `kubectl` against the test cluster.
pub fn kubectl(args: &[&str]) -> Finished {
    Finished::of(clean_command(project_file("scripts/cluster")).arg("kubectl").args(args))
}

impl ProviderService {
    /// Returns a fake vendor's sandboxes and secrets, and the requests that it has received.
    pub fn state(&self) -> Value {
        self.control("GET", "state", json!({}))
    }

    /// Triggers an event at a fake vendor, such as `expire`.
    pub fn trigger(&self, route: &str) {
        self.control("POST", route, json!({}));
    }

    /// Makes a fake vendor fail the requests that match `fault`'s method and path.
    pub fn inject_fault(&self, fault: Value) {
        self.control("POST", "fault", fault);
    }

    /// Removes all injected faults.
    pub fn clear_faults(&self) {
        self.control("DELETE", "fault", json!({}));
    }

    /// Returns the method and the path pattern of the request that creates a sandbox.
    pub fn create_request(&self) -> (&'static str, &'static str) {
        if self.name == "cloudflare" { ("PUT", "/sandboxes/") } else { ("POST", "/sandboxes$") }
    }
}
