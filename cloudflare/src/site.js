import { DurableObject } from "cloudflare:workers";

const DEFAULT_PAGE_SIZE = 100;

/** The ids of one site's sandboxes. A Worker cannot list its Durable Objects, so each one registers here. */
export class Site extends DurableObject {
  /** @param {string} id */
  async add(id) {
    await this.ctx.storage.put(id, true);
  }

  /** @param {string} id */
  async remove(id) {
    await this.ctx.storage.delete(id);
  }

  /**
   * The cursor is the last id of the page before, so deleting while paging skips nothing.
   * @param {string | null} cursor
   */
  async page(cursor) {
    const configured = Number(this.env.PAGE_SIZE);
    const size = Number.isInteger(configured) && configured > 0 ? configured : DEFAULT_PAGE_SIZE;
    const found = await this.ctx.storage.list({ limit: size + 1, ...(cursor ? { startAfter: cursor } : {}) });
    const ids = [...found.keys()];
    return { sandboxes: ids.slice(0, size), next: ids.length > size ? ids[size - 1] : null };
  }
}
