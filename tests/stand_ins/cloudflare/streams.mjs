// Between node's streams and the web's. Node's own adapters throw when cancelled with data in flight.

import { pipeline } from "node:stream/promises";
import { ReadableStream, WritableStream } from "node:stream/web";

export function readable(source) {
  const chunks = source[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(new Uint8Array(value));
    },
    cancel: () => void source.destroy(),
  });
}

export function writable(target) {
  // Each write reports its own failure.
  target.on("error", () => {});
  return new WritableStream({
    write: (chunk) => new Promise((done, fail) => target.write(chunk, (error) => (error ? fail(error) : done()))),
    close: () => void target.destroy(),
  });
}

export function headersOf({ rawHeaders }) {
  const headers = new Headers();
  for (let index = 0; index < rawHeaders.length; index += 2) headers.append(rawHeaders[index], rawHeaders[index + 1]);
  for (const name of ["connection", "keep-alive", "transfer-encoding"]) headers.delete(name);
  return headers;
}

export function toRequest(incoming, url) {
  const { method, headers } = incoming;
  const hasBody = Number(headers["content-length"]) > 0 || "transfer-encoding" in headers;
  const body = hasBody ? readable(incoming) : null;
  return new Request(url, { method, headers: headersOf(incoming), body, duplex: "half" });
}

export async function send(response, outgoing) {
  outgoing.writeHead(response.status, [...response.headers].flat());
  outgoing.flushHeaders();
  if (response.body) await pipeline(response.body, outgoing);
  else outgoing.end();
}
