// Starts a stand-in for one test, and speaks the Worker's protocol to it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import host from "../host.cjs";

export const KEY = "a-made-up-key-for-tests";
export const ORDER = { site: "here", timeout_seconds: 600, instance: "standard-1", egress: null };

export async function standIn(test, options = ["--key", KEY]) {
  const dir = mkdtempSync(join(tmpdir(), "pcc-cloudflare-"));
  const server = spawn(process.execPath, [join(host.here, "serve.mjs"), "--dir", dir, ...options], {
    env: { PATH: process.env.PATH },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(server, "exit");
  test.after(async () => {
    server.stdin.end();
    await exited;
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  });
  for await (const line of createInterface({ input: server.stdout })) return new Client(JSON.parse(line).url, server);
  throw new Error("The stand-in did not start.");
}

/** A stand-in with one running sandbox, called "box". */
export async function withBox(test, order = {}) {
  const client = await standIn(test);
  assert.equal((await client.create("box", order)).status, 201);
  return client;
}

export async function eventually(holds) {
  const limit = Date.now() + 60 * 1000;
  while (!(await holds())) {
    assert.ok(Date.now() < limit, `This never held: ${holds}`);
    await sleep(50);
  }
}

class Client {
  constructor(url, server) {
    Object.assign(this, { url, server });
  }

  async call(method, path, body, key = KEY) {
    const headers = key === null ? {} : { Authorization: `Bearer ${key}` };
    const sent = typeof body === "string" ? body : JSON.stringify(body);
    const response = await fetch(this.url + path, { method, headers, body: sent });
    const text = await response.text();
    return { status: response.status, headers: response.headers, body: text ? JSON.parse(text) : null };
  }

  create(id, order = {}) {
    return this.call("PUT", `/v1/sandboxes/${id}`, { ...ORDER, ...order });
  }

  inspect(id) {
    return this.call("GET", `/v1/sandboxes/${id}`);
  }

  async list(query = "site=here") {
    return (await this.call("GET", `/v1/sandboxes?${query}`)).body;
  }

  control(name, body = {}) {
    return this.call("POST", `/_test/${name}`, body);
  }

  async alive() {
    return (await this.call("GET", "/_test/state")).body.sandboxes.map(({ id }) => id);
  }

  /** Sends `messages`, in which objects go as text. `outcome` resolves when the socket has closed. */
  async open(id, messages, key = KEY) {
    const socket = new host.ws(`${this.url.replace("http", "ws")}/v1/sandboxes/${id}/exec`, {
      headers: { Authorization: `Bearer ${key}` },
    });
    const chunks = { 1: [], 2: [] };
    let last = null;
    socket.on("message", (data, isBinary) => {
      assert.equal(last, null, "a message came after the last one");
      if (isBinary) chunks[data[0]].push(data.subarray(1));
      else last = JSON.parse(data);
    });
    await once(socket, "open");
    for (const message of messages) socket.send(Buffer.isBuffer(message) ? message : JSON.stringify(message));
    const output = () => ({ stdout: Buffer.concat(chunks[1]), stderr: Buffer.concat(chunks[2]) });
    return { socket, output, outcome: once(socket, "close").then(() => ({ last, ...output() })) };
  }

  async run(id, argv, input = []) {
    return (await this.open(id, [{ argv }, ...input, { eof: true }])).outcome;
  }

  /** What a script that must succeed prints. */
  async sh(id, script) {
    const { last, stdout, stderr } = await this.run(id, ["sh", "-c", script]);
    assert.deepEqual(last, { exit_code: 0 }, stderr.toString());
    return stdout.toString();
  }
}
