//! Helpers that create and inspect sessions on the host, and that call the hooks as an agent would.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};

use super::http::Server;
use super::model::{KEY, Turn};
use super::{Finished, World, eventually, remove_file_if_present};

/// Returns the permissions and content of every file, link and folder under `root`, so that a test
/// can compare two moments. `.git` is included only `with_git`, and git-pcc's own state never is.
pub fn tree(root: &Path, with_git: bool) -> BTreeMap<PathBuf, (u32, String)> {
    let mut pending = vec![root.to_owned()];
    let mut found = BTreeMap::new();
    while let Some(path) = pending.pop() {
        // A background refresh may write `pcc-dirty` at any time.
        let is_our_state =
            [".git/pcc", "pcc-dirty", ".local"].iter().any(|end| path.ends_with(end));
        if is_our_state || (!with_git && path.ends_with(".git")) {
            continue;
        }

        let metadata = fs::symlink_metadata(&path).unwrap();
        let content = if metadata.is_symlink() {
            format!("-> {}", fs::read_link(&path).unwrap().display())
        } else if metadata.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            "a folder".to_owned()
        } else {
            fs::read(&path).unwrap().escape_ascii().to_string()
        };
        let relative_path = path.strip_prefix(root).unwrap().to_owned();
        found.insert(relative_path, (metadata.permissions().mode(), content));
    }
    found
}

impl World {
    /// Runs a shell script on the host, with the system's tools on PATH. The script must succeed.
    /// Returns its stdout without trailing white space.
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

    /// Makes `main` and a new branch `side` diverge, and leaves `main` checked out. Each file has
    /// three texts: the common base's, `main`'s and `side`'s. An empty text means that it is absent.
    pub fn diverge(&self, files: &[(&str, [&str; 3])]) {
        for (version, switch, message) in
            [(0, "main", "Begin"), (2, "-c side", "Change side"), (1, "main", "Change main")]
        {
            self.shell(&self.repo, &format!("git switch -q {switch}"));
            for (path, texts) in files {
                match texts[version] {
                    "" => remove_file_if_present(self.repo.join(path)),
                    text => self.write(path, text),
                }
            }
            self.git(&["add", "-A"]);
            self.git(&["commit", "-q", "--allow-empty", "-m", message]);
        }
    }

    /// Runs a git command that must stop on a conflict.
    #[track_caller]
    pub fn git_until_conflict(&self, command: &str) {
        self.shell(
            &self.repo,
            &format!("git {command} >/dev/null 2>&1 && exit 1; git ls-files -u | grep -q ."),
        );
    }

    /// Returns the text of a file. A relative path starts at the repository.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.repo.join(path)).unwrap()
    }

    /// Runs `git pcc` in another folder, such as a session's worktree.
    pub fn pcc_in(&self, dir: &Path, args: &[&str]) -> Finished {
        Finished::of(self.command("git").current_dir(dir).arg("pcc").args(args))
    }

    /// Runs git-pcc without going through git, which would put its own folder first on PATH.
    pub fn pcc_directly(&self, args: &[&str]) -> Finished {
        Finished::of(self.command("git-pcc").args(args))
    }

    /// Wraps `git`, so that a shell line runs after each successful call whose arguments contain
    /// `words`. Tests use it to interfere at an exact step of a command.
    pub fn after_each_git(&self, words: &str, line: &str) {
        let git = self.root.join("bin/git");
        let real = fs::read_link(&git).unwrap();
        fs::remove_file(&git).unwrap();
        let script =
            format!(r#"{} "$@" || exit; case "$*" in *"{words}"*) {line}; esac"#, real.display());
        self.write_script(git, &script);
    }

    /// Works like [`Self::after_each_git`], but runs the line only after the first such call.
    pub fn after_git(&self, words: &str, line: &str) {
        self.after_each_git(words, &format!("[ -e ~/done ] || {{ : > ~/done; {line}; }}"));
    }

    /// Creates a session, runs a shell script in its worktree, and returns the worktree's path.
    #[track_caller]
    pub fn session(&self, name: &str, script: &str) -> PathBuf {
        let folder = PathBuf::from(self.pcc(&["new", name]).exits(0).stdout.trim_end());
        self.shell(&folder, script);
        folder
    }

    /// Returns the sessions as `git pcc status --json` lists them.
    #[track_caller]
    pub fn sessions(&self) -> Vec<Value> {
        self.pcc(&["status", "--json"]).exits(0).json()["sessions"].as_array().unwrap().clone()
    }

    /// Returns the names of the sessions, in the order of `git pcc status`.
    pub fn names(&self) -> Vec<String> {
        self.sessions().iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Returns a session's entry in `git pcc status --json`, or null if there is no such session.
    pub fn row(&self, name: &str) -> Value {
        self.sessions().into_iter().find(|row| row["name"] == name).unwrap_or_default()
    }

    /// Asserts that a session's entry has the fields of `wanted`. Other fields are not compared.
    #[track_caller]
    pub fn assert_row(&self, name: &str, wanted: Value) {
        let row = self.row(name);
        for (field, value) in wanted.as_object().unwrap() {
            assert_eq!(row.get(field), Some(value), "{field} of {row:#}");
        }
    }

    /// Waits until `git pcc status` shows a session in this state.
    #[track_caller]
    pub fn wait_for_state(&self, name: &str, state: &str) {
        eventually(&format!("{name} is {state}"), || self.row(name)["state"] == state);
    }

    /// Returns the entries of `git pcc log --json`, newest first.
    pub fn operations(&self) -> Vec<Value> {
        self.pcc(&["log", "--json"]).exits(0).json()["operations"].as_array().unwrap().clone()
    }

    /// Returns the text of a file in a snapshot or a checkpoint, given as `SNAPSHOT:PATH`.
    #[track_caller]
    pub fn snapshot_file(&self, file: &str) -> String {
        self.pcc(&["show", file]).exits(0).stdout.trim_end().to_owned()
    }

    /// Returns the names of the snapshot store's refs, one on each line.
    pub fn snapshot_refs(&self) -> String {
        if !self.repo.join(".git/pcc-snapshots").exists() {
            return String::new();
        }
        self.git(&["--git-dir=.git/pcc-snapshots", "for-each-ref", "--format=%(refname)"])
    }

    /// Deletes every object that no ref reaches, and asserts that the repository is still intact.
    pub fn collect_garbage(&self) {
        self.shell(
            &self.repo,
            "git reflog expire --expire=now --all; git gc -q --prune=now; git fsck --no-dangling",
        );
    }

    /// Runs git-pcc with these bytes on its stdin.
    pub fn pcc_with_stdin(&self, args: &[&str], input: &[u8]) -> Finished {
        let mut file = tempfile::tempfile_in(&self.root).unwrap();
        file.write_all(input).unwrap();
        std::io::Seek::rewind(&mut file).unwrap();
        Finished::of(self.command("git-pcc").args(args).stdin(Stdio::from(file)))
    }

    /// Sends the hook an event without a tool call, such as `Stop`, and asserts that it answers
    /// nothing. The test's own process counts as the agent's.
    #[track_caller]
    pub fn event(&self, dir: &Path, name: &str) {
        assert_eq!(self.hook(dir, name, "", json!({})), Value::Null);
    }

    /// Calls the hook as an agent in `dir` would. Returns its `hookSpecificOutput`, or null.
    #[track_caller]
    pub fn hook(&self, dir: &Path, name: &str, tool: &str, input: Value) -> Value {
        let id: String =
            dir.to_str().unwrap().chars().filter(char::is_ascii_alphanumeric).collect();
        let event = json!({ "hook_event_name": name, "session_id": id, "cwd": dir, "tool_name": tool, "tool_input": input });
        let run = self.pcc_with_stdin(&["hook", "claude"], event.to_string().as_bytes()).exits(0);
        if run.stdout.is_empty() { Value::Null } else { run.json()["hookSpecificOutput"].clone() }
    }

    /// Returns the text that the hook gives the agent in `dir` after its next tool call.
    pub fn told(&self, dir: &Path) -> String {
        self.hook(dir, "PostToolUse", "Read", json!({}))["additionalContext"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// Ends an agent's turn that has changed something, and returns the id of its snapshot.
    #[track_caller]
    pub fn end_turn(&self, dir: &Path) -> String {
        let newest = || self.operations().first().map(|operation| operation["id"].to_string());
        let before = newest();
        self.event(dir, "Stop");
        eventually("the turn has its snapshot", || newest() != before);
        newest().unwrap()
    }

    /// Sets up the real Claude Code to run on the host, with its first-run questions answered and a
    /// fake model that plays these turns.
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
