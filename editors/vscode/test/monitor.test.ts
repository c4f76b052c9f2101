import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Monitor } from "../src/client/monitor";
import { Pacer } from "../src/client/pacer";
import { type Scratch, scenario, until } from "./scratch";

function monitored(name: string, body: (it: Scratch, monitor: Monitor) => Promise<void>): void {
  scenario(name, async (it) => {
    const monitor = new Monitor(
      it.client,
      join(it.main, ".git"),
      () => {},
      () => true,
    );
    await until("the first picture", () => monitor.picture.sessions.length)
      .then(() => body(it, monitor))
      .finally(() => monitor.stop());
  });
}

monitored("changes show unasked, and then nothing runs", async (it, monitor) => {
  const session = (name: string) => monitor.picture.sessions.find((one) => one.name === name);
  const one = it.session("one");
  await until("a new session shows", () => session("one"));
  it.commit(one, { "README.md": "one\n" });
  await until("a commit shows", () => session("one")?.ahead === 1);
  it.pcc(one, "claim", "src/cart.py");
  await until("a claim shows", () => monitor.marks.of("src/cart.py", "main"));
  it.sandbox("two", "echo two >README.md");
  await until("a run's conflict shows", () => monitor.marks.of("README.md", "main")?.kind === "conflict");
  // Longer than the rest between forecasts, so a look that woke the next one would never let this end.
  await until("it is quiet", async () => {
    const before = it.calls().length;
    await sleep(6000);
    return it.calls().length === before;
  });
  it.agent(one, 0).fire("PermissionRequest");
  await until("a question shows", () => session("one")?.state === "needs_you");
});

monitored("a task shows while it waits, and goes once it is cancelled", async (it, monitor) => {
  it.pcc(it.main, "task", "add", "Add a tip", "--name", "tip");
  await until("the task shows", () => monitor.picture.tasks[0]?.state === "queued");
  assert.deepEqual(
    monitor.picture.tasks.map((task) => [task.name, task.title, task.session]),
    [["tip", "Add a tip", ""]],
  );
  it.pcc(it.main, "task", "cancel", "tip");
  await until("it goes", () => monitor.picture.tasks.length === 0);
});

monitored("a claim that expires goes by itself", async (it, monitor) => {
  it.pcc(it.main, "claim", "README.md", "--ttl", "8s");
  monitor.refresh("now");
  await until("it shows", () => monitor.picture.claims.length === 1);
  await until("it is gone", () => monitor.picture.claims.length === 0);
});

monitored("a damaged database is named, and the sessions still show", async (it, monitor) => {
  it.session("one");
  it.write(it.main, { ".git/pcc/state.db": "not a database, ".repeat(100) });
  await until(
    "both show",
    () => monitor.picture.sessions.length === 2 && /state\.db/.test(monitor.picture.problems.join()),
  );
});

void test("requests during a job make one more, and none after the stop", async () => {
  const finishers: (() => void)[] = [];
  const pacer = new Pacer(
    () => new Promise((finish) => finishers.push(finish)),
    () => 0,
  );
  pacer.request();
  await until("it runs", () => finishers.length);
  for (const when of ["soon", "now", "soon", "now"] as const) pacer.request(when);
  await sleep(200);
  assert.equal(finishers.length, 1);
  finishers[0]?.();
  await until("it runs again", () => finishers.length === 2);
  pacer.request("now");
  pacer.stop();
  finishers[1]?.();
  await sleep(200);
  assert.equal(finishers.length, 2);
});
