import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { byUrgency, can } from "../src/client/sessions";
import { block, line, lines } from "../src/client/text";
import { stateOf, summaryOf } from "../src/client/wording";
import { scenario, until } from "./scratch";

scenario("sessions that need the user come first", async (it) => {
  it.agent(it.session("busy"), 1.5).fire("UserPromptSubmit");
  it.write(it.session("done", { "a.txt": "a\n" }), { "b.txt": "b\n" });
  it.session("fresh");
  rmSync(it.session("gone"), { recursive: true });
  it.agent(it.session("waiting"), 0.004).fire("SessionStart");
  it.agent(it.session("zed"), 0.42).fire("PermissionRequest");
  const sessions = byUrgency((await it.client.status()).sessions);
  assert.deepEqual(
    sessions.map((session) => `${session.name}: ${summaryOf(session)}`),
    [
      "zed: needs you · $0.42",
      "waiting: idle · $0.0040",
      "done: ready · ↑1 ±1",
      "busy: working · $1.50",
      "fresh: ready",
      "gone: missing",
      "main: ready · this window",
    ],
  );
  assert.deepEqual(
    sessions.filter(can.open).map(({ name }) => name),
    ["zed", "waiting", "done", "busy", "fresh"],
  );
});

scenario("a run that has lost its supervisor shows as orphaned, above work that is ready to land", async (it) => {
  it.session("done", { "a.txt": "a\n" });
  const supervisor = await it.startSandbox("job", "true");
  const first = async () => byUrgency((await it.client.status()).sessions)[0];
  assert.equal((await first())?.name, "done");
  supervisor.kill("SIGKILL");
  await once(supervisor, "exit");
  const job = await first();
  assert.ok(job);
  assert.deepEqual([job.name, job.state, stateOf(job)], ["job", "ended", "orphaned"]);
});

scenario("a session's state has the words that `git pcc status` prints", async (it) => {
  it.agent(it.session("asking"), 0.42).fire("PermissionRequest");
  it.sandbox("finished", "echo a >a.txt");
  it.session("landed", { "b.txt": "b\n" });
  it.git(it.main, "merge", "pcc/landed");
  await it.startSandbox("job", "true");
  const { sessions } = await it.client.status();
  const shown = Object.fromEntries(sessions.map((session) => [session.name, stateOf(session)]));
  assert.deepEqual(shown, { main: "ready", asking: "needs you", finished: "done", landed: "merged", job: "running" });
  const table = it.pcc(it.main, "status");
  for (const [name, state] of Object.entries(shown)) assert.match(table, new RegExp(`^\\W*${name} +${state} `, "m"));
  it.pcc(it.main, "stop", "job");
});

scenario("a default branch that is ahead of its remote is not offered for landing", async (it) => {
  it.git(it.root, "clone", it.main, "clone");
  const clone = join(it.root, "clone");
  it.commit(clone, { "a.txt": "a\n" });
  it.commit(it.pcc(clone, "new", "login"), { "b.txt": "b\n" });
  const { sessions } = await it.clientOf(it.program, clone).status();
  assert.deepEqual(
    sessions.map((one) => [one.name, one.ahead, can.land(one)]),
    [
      ["main", 1, false],
      ["login", 1, true],
    ],
  );
});

scenario("a diff has all the work, whatever its names, and hides nothing", async (it) => {
  const [worktree, file] = [join(it.root, "--help $(touch ran)"), "$(touch ran); *.txt"];
  it.git(it.main, "worktree", "add", "-b", "odd;$(true)", worktree);
  it.commit(worktree, { "a.txt": "safe\u202e\x1b[2K\r\n" });
  it.write(worktree, { [file]: "untracked\n" });
  const session = (await it.client.status()).sessions.find((one) => one.worktree === worktree);
  assert.ok(session);
  const whole = await it.client.diff(session);
  assert.ok(whole.includes("+safe\\u{202e}\\u{1b}[2K\r\n") && whole.includes("+untracked\n"), whole);
  assert.deepEqual((await it.client.diff(session, [file])).match(/^\+\w+/gm), ["+untracked"]);
  assert.deepEqual(
    [it.main, worktree, "/"].filter((folder) => existsSync(join(folder, "ran"))),
    [],
  );
});

scenario("a log is followed until its run ends, or until it is left", async (it) => {
  await it.startSandbox("tests", "echo first; echo second >&2");
  const [leaving, texts] = [new AbortController(), { kept: "", left: "" }];
  const follow = (key: keyof typeof texts, signal: AbortSignal) =>
    it.client.followLogs(
      "tests",
      (text) => {
        texts[key] += text;
      },
      signal,
    );
  const [kept, left] = [follow("kept", new AbortController().signal), follow("left", leaving.signal)];
  await until("both have the output", () =>
    Object.values(texts).every((text) => /^first$/m.test(text) && /^second$/m.test(text)),
  );
  assert.match(texts.kept, /^\[\d+:\d\d note\] new session tests/);
  leaving.abort();
  await left;
  assert.equal((await it.client.status()).sessions[1]?.state, "sandbox");
  it.pcc(it.main, "stop", "tests");
  await kept;
});

void test("text cannot become a link, an icon or a second line", () => {
  assert.equal(line("[fix](command:quit) $(check)"), "[fix]\u200b(command:quit) $\u200b(check)");
  assert.equal(lines(["a\nb", "c", "d"], 2), "a\\u{a}b\nc\nand 1 more");
  assert.equal(line("x".repeat(9000)).length, 501);
  assert.equal(block("a\tb\rc\r\n[d](e)"), "a\tb\\u{d}c\r\n[d](e)");
});
