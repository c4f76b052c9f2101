// The node end of adapter.py: one bubblewrap sandbox.

import { spawn } from "node:child_process";
import { constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import host from "./host.cjs";
import { readable, writable } from "./streams.mjs";

function reopen(path, writing) {
  const fd = openSync(path, (writing ? constants.O_WRONLY : constants.O_RDONLY) | constants.O_NONBLOCK);
  return new Socket({ fd, readable: !writing, writable: writing });
}

export class Machine {
  constructor(folder) {
    this.adapter = spawn("python3", ["-IB", join(host.here, "adapter.py"), folder], {
      env: { PATH: process.env.PATH },
      stdio: ["pipe", "pipe", "inherit"],
    });
    this.waiting = new Map();
    this.calls = 0;
    this.down = false;
    this.adapter.stdin.on("error", () => this.stop());
    createInterface({ input: this.adapter.stdout }).on("line", (line) => this.settle(JSON.parse(line)));
    this.ended = new Promise((resolve) => this.adapter.on("close", resolve)).then(() => {
      this.down = true;
      for (const id of [...this.waiting.keys()]) this.settle({ id });
    });
  }

  settle({ id, result, error }) {
    const { resolve, reject } = this.waiting.get(id);
    this.waiting.delete(id);
    if (this.down || error) reject(new Error(this.down ? "The container is gone." : error));
    else resolve(result);
  }

  call(operation, ...parameters) {
    if (this.down) return Promise.reject(new Error("The container is gone."));
    const id = ++this.calls;
    this.adapter.stdin.write(`${JSON.stringify({ id, operation, arguments: parameters })}\n`);
    return new Promise((resolve, reject) => this.waiting.set(id, { resolve, reject }));
  }

  /** Returns the platform's ExecProcess. */
  async exec(argv, { env = {}, stdin, stdout = "pipe", stderr = "pipe" }) {
    const { pid, paths } = await this.call("spawn", argv, env);
    const [input, output, errors] = paths.map((path, index) => reopen(path, index === 0));
    const exitCode = this.call("hand_over_and_wait", pid);
    exitCode.catch(() => {});
    const piped = (socket, mode) => (mode === "pipe" ? readable(socket) : (socket.resume(), null));
    return {
      pid,
      exitCode,
      stdin: stdin === "pipe" ? writable(input) : (input.destroy(), null),
      stdout: piped(output, stdout),
      stderr: piped(errors, stderr),
      kill: (signal = 15) => void this.call("kill", pid, signal).catch(() => {}),
    };
  }

  stop() {
    this.down = true;
    this.adapter.stdin.end();
    return this.ended;
  }
}
