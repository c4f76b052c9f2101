// Loads the real Worker as its wrangler.jsonc describes it, on top of the faked platform.

import { timingSafeEqual, webcrypto } from "node:crypto";
import { accessSync, readFileSync } from "node:fs";
import { register } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Container } from "./container.mjs";
import host from "./host.cjs";
import { routedFetch } from "./network.mjs";
import { Namespace } from "./objects.mjs";
import { UpgradingResponse, WebSocketPair } from "./websocket.mjs";

const WORKER = join(host.here, "../../../cloudflare");
const TICK_MS = 100;
const LEAP_MS = 10 * 1000;

export const realNow = Date.now;
let skipped = 0;

function installGlobals() {
  const subtle = { digest: (...parameters) => webcrypto.subtle.digest(...parameters), timingSafeEqual };
  const globals = { crypto: { subtle }, fetch: routedFetch, Response: UpgradingResponse, WebSocketPair };
  for (const [name, value] of Object.entries(globals)) Object.defineProperty(globalThis, name, { value });
  Date.now = () => realNow() + skipped;
  register(pathToFileURL(join(host.here, "resolve.mjs")));
}

function imagesOf(application) {
  for (const { dockerfile } of Object.values(application.images)) accessSync(join(WORKER, dockerfile));
  return Object.fromEntries(Object.keys(application.images).map((name) => [name, `image-of-${name}`]));
}

export async function loadWorker({ dir, key, capacity }) {
  installGlobals();
  const config = JSON.parse(readFileSync(join(WORKER, "wrangler.jsonc"), "utf8").replace(/^\s*\/\/.*$/gm, ""));
  const worker = await import(pathToFileURL(join(WORKER, config.main)));
  const env = { ...config.vars, PAGE_SIZE: "2", SANDBOX_API_KEY: key };
  const entrypoint = (name) => ({ props }) => new worker[name]({ props: structuredClone(props) }, env);
  const exported = Object.fromEntries(Object.keys(worker).map((name) => [name, entrypoint(name)]));
  const namespaces = config.durable_objects.bindings.map(({ name, class_name: className }) => {
    const application = config.containers.find((each) => each.class_name === className);
    const images = application && imagesOf(application);
    const construct = (ctx) => new worker[className]({ ...ctx, exports: exported }, env);
    env[name] = new Namespace(construct, (id) => application && new Container(id, images, { dir, capacity }));
    return env[name];
  });
  const tick = () => Promise.all(namespaces.map((namespace) => namespace.tick()));
  setInterval(tick, TICK_MS);
  return {
    fetch: (request) => worker.default.fetch(request, env),
    /** Moves the Worker's clock on, through every alarm and eviction on the way. */
    async advance(seconds) {
      for (let left = seconds * 1000; left > 0; left -= LEAP_MS) {
        skipped += Math.min(left, LEAP_MS);
        await tick();
      }
    },
    stored: () => namespaces.flatMap(({ slots }) => [...slots.values()].flatMap(({ storage }) => [...storage.values])),
  };
}
