// Runs the Worker in cloudflare/ on loopback, until stdin closes. Without --key the Worker has no key.
//
//     node serve.mjs --dir SCRATCH [--key KEY] [--capacity CONTAINERS]

import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { STATUS_CODES, createServer } from "node:http";
import { parseArgs } from "node:util";
import { alive } from "./container.mjs";
import { Control } from "./control.mjs";
import host from "./host.cjs";
import { loadWorker } from "./runtime.mjs";
import { send, toRequest } from "./streams.mjs";

async function refuseUpgrade(response, socket) {
  const body = await response.text();
  const headers = [...response.headers, ["content-length", Buffer.byteLength(body)], ["connection", "close"]];
  const lines = headers.map(([name, value]) => `${name}: ${value}\r\n`).join("");
  socket.end(`HTTP/1.1 ${response.status} ${STATUS_CODES[response.status]}\r\n${lines}\r\n${body}`);
}

async function main() {
  const text = { type: "string" };
  const { dir, key, capacity = Infinity } = parseArgs({ options: { dir: text, key: text, capacity: text } }).values;
  if (!dir) throw new Error("Name a scratch folder with --dir.");
  mkdirSync(dir, { recursive: true });
  const sockets = new host.ws.WebSocketServer({ noServer: true });
  const control = new Control(await loadWorker({ dir, key, capacity: Number(capacity) }), sockets);
  const answer = (incoming) =>
    control
      .answer(toRequest(incoming, `http://127.0.0.1${incoming.url}`))
      .catch((error) => new Response(`The stand-in failed: ${error.stack}`, { status: 500 }));

  // With node's default, a client may reuse a connection just as it is being closed.
  const server = createServer({ keepAliveTimeout: 0 }, (incoming, outgoing) => {
    answer(incoming).then((response) => send(response, outgoing)).catch(() => outgoing.destroy());
  });
  server.on("upgrade", async (incoming, socket, head) => {
    socket.on("error", () => socket.destroy());
    const response = await answer(incoming);
    if (!response.webSocket) return refuseUpgrade(response, socket);
    sockets.handleUpgrade(incoming, socket, head, (connection) => response.webSocket.peer.attach(connection));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  console.log(JSON.stringify({ url: `http://127.0.0.1:${server.address().port}` }));

  await once(process.stdin.resume(), "end");
  await Promise.all([...alive].map((container) => container.destroy()));
  process.exit(0);
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
