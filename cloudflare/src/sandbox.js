import { DurableObject } from "cloudflare:workers";
import { destroy, ending, launch, spawn } from "./container.js";
import { upgradeToCommand } from "./exec.js";
import { parseId, parseObject, parseOrder, parseTimeout } from "./input.js";
import { Refusal, answering, json, noRoute } from "./replies.js";

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} site
 * @property {"starting" | "running" | "stopped"} state
 * @property {string} reason Why it stopped.
 * @property {number} until The deadline while it runs; once it has stopped, when to forget it.
 * @property {boolean} intercepted
 */

// Work inside a container does not count as activity, so an alarm has to keep it alive.
const HEARTBEAT_MS = 60 * 1000;
const INACTIVITY_MS = 15 * HEARTBEAT_MS;
const KEEP_STOPPED_MS = 7 * 24 * 3600 * 1000;

/** @param {number} status @param {Entry} entry */
const describe = (status, { id, state, reason }) => json(status, { id, state, reason });

/** One sandbox's life: its container, its deadline and the entry that outlasts both. */
export class Sandbox extends DurableObject {
  /** @param {DurableObjectState} ctx @param {Env} env */
  constructor(ctx, env) {
    super(ctx, env);
    if (!ctx.container) throw new Error("Sandbox has no container. Deploy with the Worker's own wrangler.jsonc.");
    this.container = ctx.container;
    /** @type {Promise<unknown>} */
    this.lastTurn = Promise.resolve();
    if (this.container.running) this.watch();
  }

  /** @param {Request} request */
  fetch(request) {
    return answering(async () => {
      const body = await request.text();
      return this.inTurn(() => this.route(request, body));
    });
  }

  async alarm() {
    await this.inTurn(() => this.settle());
  }

  /**
   * Requests interleave wherever one waits for the container, so a retried create could otherwise start a second.
   * @template T
   * @param {() => Promise<T>} work
   */
  inTurn(work) {
    const turn = this.lastTurn.then(work);
    this.lastTurn = turn.catch(() => {});
    return turn;
  }

  /** @param {Request} request @param {string} body */
  async route(request, body) {
    const [id, ...rest] = new URL(request.url).pathname.split("/").slice(3);
    switch ([request.method, ...rest].join(" ")) {
      case "PUT":
        return this.create(parseId(id), parseOrder(parseObject(body, "The body")));
      case "GET":
        return describe(200, await this.known());
      case "DELETE":
        await this.forget();
        return new Response(null, { status: 204 });
      case "POST timeout": {
        const seconds = parseTimeout(parseObject(body, "The body"));
        return describe(200, await this.runFor(await this.running(), seconds));
      }
      case "GET exec": {
        const { intercepted } = await this.running();
        return upgradeToCommand(request, (argv) => spawn(this.container, argv, intercepted));
      }
      default:
        throw noRoute(request);
    }
  }

  /** @param {string} id @param {import("./input.js").Order} order */
  async create(id, { site, seconds, instance, egress }) {
    const existing = await this.settle();
    if (existing) return describe(200, existing);
    /** @type {Entry} */
    const entry = { id, site, state: "starting", reason: "", until: 0, intercepted: egress !== null };
    // Written first, so that the alarm cleans up if this object is reset halfway.
    await this.ctx.storage.put("entry", entry);
    await this.ctx.storage.setAlarm(Date.now() + HEARTBEAT_MS);
    try {
      await this.env.SITES.getByName(site).add(id);
      await launch(this.container, instance, egress && this.ctx.exports.Outbound({ props: egress }));
      this.watch();
      return describe(201, await this.runFor(entry, seconds));
    } catch (error) {
      await this.forget();
      throw error;
    }
  }

  async known() {
    const entry = await this.settle();
    if (!entry) throw new Refusal(404, "not_found", "There is no such sandbox. It may have been deleted.");
    return entry;
  }

  async running() {
    const entry = await this.known();
    if (entry.state === "running") return entry;
    throw new Refusal(409, "stopped", `The sandbox has stopped; create another. ${entry.reason}`);
  }

  watch() {
    ending(this.container)
      .then((reason) => this.inTurn(() => this.settle(reason)))
      .catch((error) => console.error("The next alarm will record the container's end.", error));
  }

  /** Brings the entry up to date with the container and the clock, and returns it if it is still kept. */
  async settle(reason = "The container ended.") {
    /** @type {Entry | undefined} */
    const entry = await this.ctx.storage.get("entry");
    if (!entry) return undefined;
    const due = Date.now() >= entry.until;
    if (entry.state === "running") {
      if (due) return this.stop(entry, "Its deadline passed.");
      return this.container.running ? this.keepAlive(entry) : this.stop(entry, reason);
    }
    if (entry.state === "stopped" && !due) {
      await this.ctx.storage.setAlarm(entry.until);
      return entry;
    }
    // Either it expired, or its start was cut short and no client was ever told that it ran.
    await this.forget();
    return undefined;
  }

  /** @param {Entry} entry @param {number} seconds */
  async runFor(entry, seconds) {
    /** @type {Entry} */
    const running = { ...entry, state: "running", until: Date.now() + seconds * 1000 };
    await this.ctx.storage.put("entry", running);
    return this.keepAlive(running);
  }

  /** @param {Entry} entry */
  async keepAlive(entry) {
    await this.ctx.storage.setAlarm(Math.min(entry.until, Date.now() + HEARTBEAT_MS));
    // The platform drops this setting whenever the object restarts.
    await this.container.setInactivityTimeout(INACTIVITY_MS);
    return entry;
  }

  /** @param {Entry} entry @param {string} reason */
  async stop(entry, reason) {
    await destroy(this.container);
    /** @type {Entry} */
    const stopped = { ...entry, state: "stopped", reason, until: Date.now() + KEEP_STOPPED_MS };
    await this.ctx.storage.put("entry", stopped);
    await this.ctx.storage.setAlarm(stopped.until);
    return stopped;
  }

  async forget() {
    await destroy(this.container);
    /** @type {Entry | undefined} */
    const entry = await this.ctx.storage.get("entry");
    if (entry) await this.env.SITES.getByName(entry.site).remove(entry.id);
    await this.ctx.storage.deleteAll();
  }
}
