import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import test from "node:test";
import { eventually, withBox } from "./client.mjs";

const PIECE = 256 * 1024;

test("bytes, arguments and the exit code arrive unchanged", async (t) => {
  const client = await withBox(t);
  const input = Array.from({ length: 15 }, () => randomBytes(PIECE));
  const word = "$(id) 'é' \n*";
  const argv = ["sh", "-c", 'cat; printf %s "$0" >&2; exit 7', word];
  const { last, stdout, stderr } = await client.run("box", argv, input);
  assert.ok(stdout.equals(Buffer.concat(input)));
  assert.deepEqual([last, stderr.toString()], [{ exit_code: 7 }, word]);
});

test("a conversation may carry far more than the backlog", async (t) => {
  const client = await withBox(t);
  const { socket, outcome } = await client.open("box", [{ argv: ["cat"] }]);
  let echoed = 0;
  socket.on("message", (data) => (echoed += data.length - 1));
  for (let sent = 1; sent <= 48; sent++) {
    socket.send(Buffer.alloc(PIECE));
    await eventually(() => echoed >= (sent - 8) * PIECE);
  }
  socket.send('{"eof": true}');
  const { last, stdout } = await outcome;
  assert.deepEqual([last, stdout.length], [{ exit_code: 0 }, 48 * PIECE]);
});

test("a command that reads no input still reports its exit", async (t) => {
  const client = await withBox(t);
  const { last } = await client.run("box", ["sh", "-c", "exec <&-; sleep 0.2; exit 3"], [Buffer.alloc(PIECE)]);
  assert.deepEqual(last, { exit_code: 3 });
});

test("a broken conversation ends with an error and kills its command", async (t) => {
  const client = await withBox(t);
  const sleep = { argv: ["sleep", "600"] };
  const cases = [
    [[Buffer.from("x")], /first message must be text/],
    [[{ argv: [] }], /argv/],
    [[{ argv: ["echo", "a\0b"] }], /NUL/],
    [[{ argv: ["no-such-program"] }], /no-such-program/],
    [[sleep, sleep], /only text message/],
    [[sleep, { eof: true }, Buffer.from("x")], /after eof/],
    [[sleep, Buffer.alloc(PIECE + 1)], /256 KiB/],
    [[sleep, ...Array(40).fill(Buffer.alloc(PIECE))], /8 MiB/],
  ];
  for (const [messages, complaint] of cases) {
    assert.match((await (await client.open("box", messages)).outcome).last.error, complaint);
  }
  await eventually(async () => !/sleep/.test(await client.sh("box", "ps -e -o comm")));
  assert.equal((await client.call("GET", "/v1/sandboxes/box/exec")).status, 426);
});

for (const [how, drop] of [
  ["closed", (client, socket) => socket.close()],
  ["cut", (client) => client.control("cut")],
]) {
  test(`a socket that is ${how} ends its own process and spares a daemon`, async (t) => {
    const client = await withBox(t);
    const script = "setsid tail -f /dev/null >/dev/null 2>&1 & exec sleep 600";
    const { socket, outcome } = await client.open("box", [{ argv: ["sh", "-c", script] }]);
    const programs = () => client.sh("box", "ps -e -o comm | sort");
    await eventually(async () => /sleep.*tail/s.test(await programs()));
    await drop(client, socket);
    assert.equal((await outcome).last, null);
    await eventually(async () => !/sleep/.test(await programs()));
    assert.match(await programs(), /tail/);
  });
}

test("a container that dies under a command gives an error, not an exit code", async (t) => {
  const client = await withBox(t);
  const { output, outcome } = await client.open("box", [{ argv: ["sh", "-c", "echo up; sleep 600"] }]);
  await eventually(() => output().stdout.length > 0);
  await client.control("vanish");
  assert.deepEqual(Object.keys((await outcome).last), ["error"]);
});

test("the stand-in's commands are not root, and have terminals and Unix sockets", async (t) => {
  const client = await withBox(t);
  const python = "import os, socket; socket.socket(socket.AF_UNIX).bind('/tmp/s'); print(os.isatty(os.openpty()[1]))";
  assert.equal(await client.sh("box", `test "$(id -u)" != 0 && python3 -c "${python}"`), "True\n");
});
