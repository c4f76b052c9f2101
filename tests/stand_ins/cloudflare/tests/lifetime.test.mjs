import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import test from "node:test";
import { KEY, eventually, standIn, withBox } from "./client.mjs";

const DAY = 24 * 3600;

test("creating one id again, even at once or after a lost reply, starts one container", async (t) => {
  const client = await standIn(t);
  const replies = await Promise.all([1, 2, 3].map(() => client.create("box")));
  assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 200, 201]);
  for (const { body } of replies) assert.deepEqual([body.id, body.state], ["box", "running"]);
  await client.sh("box", "echo kept > /var/tmp/mark");
  assert.equal((await client.create("box")).status, 200);
  assert.equal(await client.sh("box", "cat /var/tmp/mark"), "kept\n");

  await client.control("fault", { method: "PUT", path: "other$", status: 502, retry_after: 2, after: true });
  const lost = await client.create("other");
  assert.deepEqual([lost.status, lost.headers.get("Retry-After")], [502, "2"]);
  assert.equal((await client.create("other")).status, 200);
  assert.deepEqual(await client.alive(), ["box", "other"]);
  assert.equal(await client.sh("other", "ls /var/tmp"), "");
});

test("a create that finds no room leaves nothing behind and can be retried", async (t) => {
  const client = await standIn(t, ["--key", KEY, "--capacity", "1"]);
  await client.create("first");
  const { status, body, headers } = await client.create("second");
  assert.deepEqual([status, body.code, headers.get("Retry-After")], [503, "capacity_exceeded", "5"]);
  assert.equal((await client.inspect("second")).status, 404);
  assert.deepEqual((await client.list()).sandboxes, ["first"]);
  await client.call("DELETE", "/v1/sandboxes/first");
  assert.equal((await client.create("second")).status, 201);
});

test("a site is listed in pages, and deleting between pages skips nothing", async (t) => {
  const client = await standIn(t);
  for (const id of ["d", "b", "a", "c"]) await client.create(id);
  await client.create("e", { site: "a b/&é" });
  const first = await client.list();
  assert.deepEqual(first.sandboxes, ["a", "b"]);
  for (const id of ["a", "b", "unknown"]) {
    assert.equal((await client.call("DELETE", `/v1/sandboxes/${id}`)).status, 204);
  }
  assert.deepEqual(await client.list(`site=here&cursor=${first.next}`), { sandboxes: ["c", "d"], next: null });
  assert.deepEqual(await client.list(`site=${encodeURIComponent("a b/&é")}`), { sandboxes: ["e"], next: null });
  assert.equal((await client.inspect("a")).status, 404);
  assert.deepEqual(await client.alive(), ["d", "c", "e"]);
});

test("a container lives to its deadline unattended, and its entry for a week more", async (t) => {
  const client = await withBox(t, { timeout_seconds: DAY });
  await client.control("advance", { seconds: DAY - 600 });
  assert.deepEqual(await client.alive(), ["box"]);
  await client.control("advance", { seconds: 600 });
  await eventually(async () => (await client.alive()).length === 0);
  assert.deepEqual((await client.inspect("box")).body, { id: "box", state: "stopped", reason: "Its deadline passed." });
  await client.control("advance", { seconds: 6 * DAY });
  assert.deepEqual((await client.list()).sandboxes, ["box"]);
  await client.control("advance", { seconds: DAY + 60 });
  assert.deepEqual((await client.call("GET", "/_test/storage")).body, []);
});

test("a new timeout counts from now, whether longer or shorter", async (t) => {
  const client = await withBox(t);
  const extend = (seconds) => client.call("POST", "/v1/sandboxes/box/timeout", { timeout_seconds: seconds });
  await client.control("advance", { seconds: 400 });
  assert.equal((await extend(600)).status, 200);
  await client.control("advance", { seconds: 400 });
  assert.equal((await client.inspect("box")).body.state, "running");
  await extend(1);
  await eventually(async () => (await client.alive()).length === 0);
  assert.equal((await extend(600)).status, 409);
});

test("a container that ended is never started again", async (t) => {
  const client = await withBox(t);
  await client.control("vanish");
  assert.match((await client.inspect("box")).body.reason, /host went away/);
  await client.control("advance", { seconds: 120 });
  const again = await client.create("box");
  assert.deepEqual([again.status, again.body.state], [200, "stopped"]);
  await assert.rejects(client.open("box", []), /response: 409/);
  await assert.rejects(client.open("unknown", []), /response: 404/);
  assert.deepEqual(await client.alive(), []);
  assert.deepEqual((await client.list()).sandboxes, ["box"]);
});

function hostRuns(word) {
  return readdirSync("/proc").some((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(word);
    } catch (_) {
      return false;
    }
  });
}

for (const [how, end] of [
  ["its stdin closes", (server) => server.stdin.end()],
  ["it is killed", (server) => server.kill("SIGKILL")],
]) {
  test(`the stand-in's sandboxes end when ${how}`, async (t) => {
    const client = await withBox(t);
    const seconds = `600.0${client.server.pid}0`;
    await client.sh("box", `setsid sleep ${seconds} >/dev/null 2>&1 &`);
    await eventually(() => hostRuns(seconds));
    end(client.server);
    await eventually(() => !hostRuns(seconds));
  });
}
