import { Refusal } from "./replies.js";

const SHORTEST_KEY = 16;

/** @param {string} text */
const digest = (text) => crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));

/** @param {Request} request @param {Env} env */
export async function requireKey(request, env) {
  const key = env.SANDBOX_API_KEY;
  if (typeof key !== "string" || key.length < SHORTEST_KEY) {
    const advice = "Set one with `wrangler secret put SANDBOX_API_KEY`.";
    throw new Refusal(503, "no_key", `This Worker has no key of ${SHORTEST_KEY} characters or more. ${advice}`);
  }
  // Digests are equally long, so the comparison does not give away the key's length either.
  const given = await digest(request.headers.get("Authorization") || "");
  if (!crypto.subtle.timingSafeEqual(given, await digest(`Bearer ${key}`))) {
    throw new Refusal(401, "unauthorized", "The key is missing or wrong. Send this Worker's SANDBOX_API_KEY.");
  }
}
