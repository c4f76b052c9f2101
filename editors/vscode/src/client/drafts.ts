// Keeps a session's open review and its unsent comments in files, so that they outlive the window.

import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Comment } from "./comments";
import type { Review } from "./reports";
import { messageOf } from "./text";

export interface Draft {
  /** What the user says about the work as a whole. */
  remark: string;
  comments: Comment[];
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
  /** `key` is a `digest` of the repository's folder and the session's name. */
  constructor(
    private readonly storage: string,
    readonly key: string,
  ) {}

  read(): Draft {
    return this.load<Draft>("comments") ?? { remark: "", comments: [] };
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

  lastShown(): Shown | undefined {
    return this.load<Shown>("page");
  }

  setShown(shown: Shown): void {
    this.save("page", shown);
  }

  forgetShown(): void {
    rmSync(this.fileOf("page"), { force: true });
  }

  private write(draft: Draft): void {
    if (draft.remark || draft.comments.length) this.save("comments", draft);
    else rmSync(this.fileOf("comments"), { force: true });
  }

  private load<T>(kind: string): T | undefined {
    const file = this.fileOf(kind);
    try {
      return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
    } catch (error) {
      throw new Error(`cannot read ${file}: ${messageOf(error)}; move it away, and open the review again`);
    }
  }

  private save(kind: string, value: unknown): void {
    mkdirSync(this.storage, { recursive: true });
    const temporary = join(this.storage, `${randomUUID()}.tmp`);
    writeFileSync(temporary, JSON.stringify(value), { mode: 0o600 });
    renameSync(temporary, this.fileOf(kind));
  }

  private fileOf(kind: string): string {
    return join(this.storage, `${this.key}.${kind}.json`);
  }
}
