// The internet, as far as a test has routed it.
//
// The platform intercepts ports 443 and 80 only. Inside a container a routed port stands for 443, with TLS
// already undone, or for 80 if the route is `plain`. The Worker therefore sees the URLs that it would see live.

import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { pipeline } from "node:stream/promises";
import { headersOf, readable, send, toRequest } from "./streams.mjs";

const WITHOUT_BODY = [204, 205, 304];

/** host -> {port, plain} */
export const routes = new Map();

/** The Worker's `fetch`. It tells the server in X-Forwarded-Proto whether TLS was asked for. */
export async function routedFetch(input, init) {
  const request = new Request(input, init);
  const url = new URL(request.url);
  const route = routes.get(url.host);
  if (!route) throw new TypeError(`No test has routed ${url.host}.`);
  if (request.redirect !== "manual") throw new TypeError("The stand-in follows no redirects.");
  const scheme = url.protocol.slice(0, -1);
  const outgoing = httpRequest(`http://127.0.0.1:${route.port}${url.pathname}${url.search}`, {
    method: request.method,
    headers: { host: url.host, ...Object.fromEntries(request.headers), "x-forwarded-proto": scheme },
    agent: false,
  });
  const reply = await new Promise((resolve, reject) => {
    outgoing.on("response", resolve).on("error", reject);
    pipeline(request.body || [], outgoing).catch(reject);
  });
  const body = WITHOUT_BODY.includes(reply.statusCode) ? (reply.resume(), null) : readable(reply);
  return new Response(body, { status: reply.statusCode, headers: headersOf(reply) });
}

/** Where one container's connections to one port arrive. `handlerFor(scheme)` gives the interceptor, if any. */
export async function openGate(port, handlerFor) {
  const gate = createServer(async (incoming, outgoing) => {
    try {
      const host = incoming.headers.host.replace(new RegExp(`:${port}$`), "");
      const scheme = routes.has(host) && routes.get(host).plain ? "http" : "https";
      const handler = handlerFor(scheme);
      if (!handler) throw new Error("The container has no internet.");
      await send(await handler.fetch(toRequest(incoming, `${scheme}://${host}${incoming.url}`)), outgoing);
    } catch (_) {
      outgoing.destroy();
    }
  });
  await once(gate.listen(0, "127.0.0.1"), "listening");
  return gate;
}
