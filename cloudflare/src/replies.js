/** An error that has its own status and code in the protocol. */
export class Refusal extends Error {
  /** @param {number} status @param {string} code @param {string} message @param {Record<string, string>} headers */
  constructor(status, code, message, headers = {}) {
    super(message);
    this.status = status;
    this.code = code;
    this.headers = headers;
  }
}

/** @param {Request} request */
export function noRoute(request) {
  const route = `${request.method} ${new URL(request.url).pathname}`;
  return new Refusal(404, "no_route", `There is no ${route}. Deploy the Worker that came with your git-pcc.`);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {number} status @param {object} body @param {Record<string, string>} headers */
export function json(status, body, headers = {}) {
  return new Response(JSON.stringify(body), { status, headers: { "Content-Type": "application/json", ...headers } });
}

/**
 * Turns whatever `work` throws into an error reply.
 * @param {() => Promise<Response>} work
 */
export async function answering(work) {
  try {
    return await work();
  } catch (error) {
    if (error instanceof Refusal) return json(error.status, { error: error.message, code: error.code }, error.headers);
    return json(500, { error: `The Worker failed: ${messageOf(error)}`, code: "internal" });
  }
}
