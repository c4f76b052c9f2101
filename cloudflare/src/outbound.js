import { WorkerEntrypoint } from "cloudflare:workers";
import { allows } from "./hosts.js";
import { json } from "./replies.js";

/** @param {string} error */
const deny = (error) => json(403, { error, code: "egress_denied" });

/**
 * A container's only way out. Its rules, headers included, travel with the interception and end with the container,
 * so no secret is ever written to storage.
 * @extends {WorkerEntrypoint<import("./input.js").Egress>}
 */
export class Outbound extends WorkerEntrypoint {
  /** @param {Request} request */
  async fetch(request) {
    const { hosts, inject } = this.ctx.props;
    const url = new URL(request.url);
    if (url.port || !allows(hosts, url.hostname)) return deny(`${url.host} is not among this sandbox's allowed hosts.`);
    const headers = new Headers(request.headers);
    // The name that was checked decides where the request goes.
    headers.delete("Host");
    if (inject && inject.host === url.hostname) {
      if (request.method === "TRACE") return deny("TRACE is refused, because its reply would repeat the credentials.");
      // The container must not be able to put the credentials on the wire in the clear.
      url.protocol = "https:";
      for (const [name, value] of Object.entries(inject.headers)) headers.set(name, value);
    }
    try {
      return await fetch(new Request(url.href, request), { headers, redirect: "manual" });
    } catch (_) {
      return json(502, { error: `The Worker could not reach ${url.host}.`, code: "unreachable" });
    }
  }
}
