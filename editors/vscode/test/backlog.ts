// Tasks for an agent that is a shell script, which the real `git pcc work --review` runs in a sandbox.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { BINARY, type Scratch } from "./scratch";

/** The agent shows its prompt in the run's log. It then runs the lines of that prompt that begin with `$ `. */
const AGENT = `prompt=$(cat); printf '%s\\n' "$prompt" >&2; printf '%s\\n' "$prompt" | sed -n 's/^.*[$] //p' | sh`;

export function addTask(it: Scratch, name: string, prompt: string): void {
  it.git(it.main, "config", "pcc.agent.script.command", AGENT);
  it.pcc(it.main, "task", "add", "--name", name, "--agent", "script", "--", prompt);
}

/** Works until every task has landed, or needs the user. */
export function work(it: Scratch, ...flags: string[]): void {
  const { status, stderr } = spawnSync(BINARY, ["work", "--review", "--land", ...flags], {
    cwd: it.main,
    env: it.env,
    encoding: "utf8",
    timeout: 120_000,
  });
  assert.ok(status === 0 || status === 1, `work ended with ${status}: ${stderr}`);
}

/** Returns the prompt of a session's last run, or what the log has of it so far. */
export function lastPrompt(it: Scratch, name: string): string {
  const events = it.pcc(it.main, "sandbox", "logs", "--json", name).split("\n");
  return events
    .map((line) => JSON.parse(line))
    .filter((event) => event.event === "stderr")
    .map((event) => event.text)
    .join("");
}
