//! Sessions on the host, as tests make and look at them.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};

use super::http::Server;
use super::model::{KEY, Turn};
use super::{Finished, World, eventually};

/// Every file and link under a folder, with its permissions and bytes. Leaves out git's own, unless asked.
pub fn tree(root: &Path, with_git: bool) -> BTreeMap<PathBuf, (u32, String)> {
    let mut pending = vec![root.to_owned()];
    let mut found = BTreeMap::new();
    while let Some(path) = pending.pop() {
        let about = fs::symlink_metadata(&path).unwrap();
        let content = match fs::read_link(&path) {
            _ if path.ends_with(".git") && !with_git
                || path.ends_with(".git/pcc")
                // A look in the background may write this at any time.
                || path.ends_with("pcc-dirty")
                || path.ends_with(".local") =>
            {
                continue;
            }
            Ok(target) => format!("-> {}", target.display()),
            Err(_) if about.is_dir() => {
                pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
                "a folder".to_owned()
            }
            Err(_) => fs::read(&path).unwrap().escape_ascii().to_string(),
        };
        found.insert(
            path.strip_prefix(root).unwrap().to_owned(),
            (about.permissions().mode(), content),
        );
    }
    found
}

impl World {
    /// Runs a shell script on the host.
    #[track_caller]
    pub fn shell(&self, dir: &Path, script: &str) -> String {
        let path = format!("{}:/usr/bin:/bin", self.root.join("bin").display());
        let mut shell = self.command("/bin/sh");
        Finished::of(shell.env("PATH", path).current_dir(dir).args(["-ec", script]))
            .exits(0)
            .stdout
            .trim_end()
            .to_owned()
    }

    /// `main` and `side` each commit their version of some files, and `main` is checked out. An empty text is no file.
    pub fn diverge(&self, files: &[(&str, [&str; 3])]) {
        for (version, switch) in [(0, "main"), (2, "-c side"), (1, "main")] {
            self.shell(&self.repo, &format!("git switch -q {switch}"));
            for (path, texts) in files {
                match texts[version] {
                    "" => drop(fs::remove_file(self.repo.join(path))),
                    text => self.write(path, text),
                }
            }
            self.git(&["add", "-A"]);
            self.git(&[
                "commit",
                "-q",
                "--allow-empty",
                "-m",
                ["Begin", "Change main", "Change side"][version],
            ]);
        }
    }

    /// Runs a git command that must stop on a conflict.
    #[track_caller]
    pub fn stop_in(&self, command: &str) {
        self.shell(
            &self.repo,
            &format!("git {command} >/dev/null 2>&1 && exit 1; git ls-files -u | grep -q ."),
        );
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.repo.join(path)).unwrap()
    }

    pub fn pcc_in(&self, dir: &Path, args: &[&str]) -> Finished {
        Finished::of(self.command("git").current_dir(dir).arg("pcc").args(args))
    }

    /// Runs git-pcc without going through git, which would put its own folder first on PATH.
    pub fn pcc_directly(&self, args: &[&str]) -> Finished {
        Finished::of(self.command("git-pcc").args(args))
    }

    /// Has each git whose arguments hold these words run a shell line once it has succeeded.
    pub fn after_each_git(&self, words: &str, line: &str) {
        let git = self.root.join("bin/git");
        let real = fs::read_link(&git).unwrap();
        fs::remove_file(&git).unwrap();
        let script =
            format!(r#"{} "$@" || exit; case "$*" in *"{words}"*) {line}; esac"#, real.display());
        self.write_script(git, &script);
    }

    /// The same, the first time only.
    pub fn after_git(&self, words: &str, line: &str) {
        self.after_each_git(words, &format!("[ -e ~/done ] || {{ : > ~/done; {line}; }}"));
    }

    /// A new session, after a script has run in it.
    #[track_caller]
    pub fn session(&self, name: &str, script: &str) -> PathBuf {
        let folder = PathBuf::from(self.pcc(&["new", name]).exits(0).stdout.trim_end());
        self.shell(&folder, script);
        folder
    }

    #[track_caller]
    pub fn sessions(&self) -> Vec<Value> {
        self.pcc(&["status", "--json"]).exits(0).json()["sessions"].as_array().unwrap().clone()
    }

    pub fn names(&self) -> Vec<String> {
        self.sessions().iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Null if there is no such session.
    pub fn row(&self, name: &str) -> Value {
        self.sessions().into_iter().find(|row| row["name"] == name).unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_row(&self, name: &str, wanted: Value) {
        let row = self.row(name);
        for (field, value) in wanted.as_object().unwrap() {
            assert_eq!(row.get(field), Some(value), "{field} of {row:#}");
        }
    }

    #[track_caller]
    pub fn wait_for_state(&self, name: &str, state: &str) {
        eventually(&format!("{name} is {state}"), || self.row(name)["state"] == state);
    }

    pub fn operations(&self) -> Vec<Value> {
        self.pcc(&["log", "--json"]).exits(0).json()["operations"].as_array().unwrap().clone()
    }

    /// A file of a snapshot or a checkpoint, given as `SNAPSHOT:PATH`.
    #[track_caller]
    pub fn saved(&self, file: &str) -> String {
        self.pcc(&["show", file]).exits(0).stdout.trim_end().to_owned()
    }

    /// The names of the snapshot store's refs.
    pub fn saved_refs(&self) -> String {
        if !self.repo.join(".git/pcc-snapshots").exists() {
            return String::new();
        }
        self.git(&["--git-dir=.git/pcc-snapshots", "for-each-ref", "--format=%(refname)"])
    }

    /// Leaves only what refs hold.
    pub fn collect_garbage(&self) {
        self.shell(
            &self.repo,
            "git reflog expire --expire=now --all; git gc -q --prune=now; git fsck --no-dangling",
        );
    }

    pub fn feed(&self, args: &[&str], input: &[u8]) -> Finished {
        let mut file = tempfile::tempfile_in(&self.root).unwrap();
        file.write_all(input).unwrap();
        std::io::Seek::rewind(&mut file).unwrap();
        Finished::of(self.command("git-pcc").args(args).stdin(Stdio::from(file)))
    }

    /// Calls the hook as an agent in that folder would. The test's own process stands for the agent.
    #[track_caller]
    pub fn event(&self, dir: &Path, name: &str) {
        assert_eq!(self.hook(dir, name, "", json!({})), Value::Null);
    }

    /// What the hook answers an agent in that folder: its `hookSpecificOutput`, or null.
    #[track_caller]
    pub fn hook(&self, dir: &Path, name: &str, tool: &str, input: Value) -> Value {
        let id: String =
            dir.to_str().unwrap().chars().filter(char::is_ascii_alphanumeric).collect();
        let event = json!({ "hook_event_name": name, "session_id": id, "cwd": dir, "tool_name": tool, "tool_input": input });
        let run = self.feed(&["hook", "claude"], event.to_string().as_bytes()).exits(0);
        if run.stdout.is_empty() { Value::Null } else { run.json()["hookSpecificOutput"].clone() }
    }

    /// What the agent there is told after its next tool call.
    pub fn told(&self, dir: &Path) -> String {
        self.hook(dir, "PostToolUse", "Read", json!({}))["additionalContext"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// Ends a turn that has changed something, and returns the id of its snapshot.
    #[track_caller]
    pub fn end_turn(&self, dir: &Path) -> String {
        let newest = || self.operations().first().map(|it| it["id"].to_string());
        let before = newest();
        self.event(dir, "Stop");
        eventually("the turn has its snapshot", || newest() != before);
        newest().unwrap()
    }

    /// The real Claude Code on the host, past its first-run questions.
    pub fn local_agent(&mut self, turns: Vec<Turn>) -> Option<Server> {
        let server = self.agent(turns)?;
        self.add_programs(&["sh", "bash", "sleep", "cat", "mkdir"])?;
        for (name, value) in [
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("IS_SANDBOX", "1"),
        ] {
            self.set(name, value);
        }
        self.set("TMPDIR", self.root.clone());
        let state = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": { "approved": [&KEY[KEY.len() - 20..]] },
            "projects": { self.repo.to_str().unwrap(): { "hasTrustDialogAccepted": true } },
        });
        fs::write(self.home.join(".claude.json"), state.to_string()).unwrap();
        Some(server)
    }
}
