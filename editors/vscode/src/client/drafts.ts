// Keeps the unsent comments on a session's work in a file, so that they outlive the window.

import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Comment } from "./comments";
import type { Review } from "./reports";
import { messageOf } from "./text";

export interface Draft {
  /** What the user says about the work as a whole. */
  remark: string;
  comments: Comment[];
  /** The review that the comments were last shown on. */
  shown?: Shown;
}

/** A review as it was shown, and the folder of the client that it came from. */
export interface Shown {
  folder: string;
  review: Review;
}

export function digest(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 32);
}

/** Every change reads the file again, since another window may have written to it. */
export class Drafts {
  private readonly file: string;

  /** `key` is a `digest` of the repository's folder and the session's name. */
  constructor(
    storage: string,
    readonly key: string,
  ) {
    this.file = join(storage, `${key}.json`);
  }

  static all(storage: string): Drafts[] {
    const files = existsSync(storage) ? readdirSync(storage) : [];
    return files.filter((it) => it.endsWith(".json")).map((it) => new Drafts(storage, basename(it, ".json")));
  }

  read(): Draft {
    if (!existsSync(this.file)) return { remark: "", comments: [] };
    try {
      return JSON.parse(readFileSync(this.file, "utf8"));
    } catch (error) {
      throw new Error(`cannot read ${this.file}: ${messageOf(error)}; move it away, and open the review again`);
    }
  }

  /** Adds a comment, or replaces the one with its id. */
  put(comment: Comment): void {
    const draft = this.read();
    const index = draft.comments.findIndex((it) => it.id === comment.id);
    draft.comments[index < 0 ? draft.comments.length : index] = comment;
    this.write(draft);
  }

  remove(ids: string[]): void {
    const draft = this.read();
    this.write({ ...draft, comments: draft.comments.filter((it) => !ids.includes(it.id)) });
  }

  setRemark(remark: string): void {
    this.write({ ...this.read(), remark });
  }

  setShown(shown: Shown): void {
    this.write({ ...this.read(), shown });
  }

  private write(draft: Draft): void {
    if (!draft.remark && !draft.comments.length) {
      rmSync(this.file, { force: true });
      return;
    }
    mkdirSync(dirname(this.file), { recursive: true });
    const temporary = `${this.file}.${randomUUID()}`;
    writeFileSync(temporary, JSON.stringify(draft), { mode: 0o600 });
    renameSync(temporary, this.file);
  }
}
