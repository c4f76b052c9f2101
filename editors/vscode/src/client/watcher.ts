// Tells when something changes in a git directory that can change what git-pcc reports.

import { type FSWatcher, watch } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { Pacer } from "./pacer";

/** The folders to watch, each with the files in it that matter. Those that merely asking git-pcc writes must not. */
const WATCHED: [folder: RegExp, files: RegExp | undefined][] = [
  [/^(worktrees\/[^/]+\/)?$/, /^(HEAD|index|packed-refs|config|pcc-origin\.json|[A-Z_]+_HEAD)$/],
  [/^(worktrees|refs|refs\/pcc|pcc\/runs)\/$/, undefined],
  [/^refs\/(heads|remotes|pcc\/runs)\//, /(?<!\.lock)$/],
  [/^reftable\/$/, /^tables\.list$/],
  [/^pcc\/$/, /^state\.db(-wal)?$/],
  [/^pcc\/(agents|runs\/[^/]+)\/$/, /\.json$/],
  [/^pcc-backlog\/$/, /^tasks\.jsonl$/],
  [/^pcc\/edits\/$/, /./],
];

export class Watcher {
  private readonly watches = new Map<string, FSWatcher>();
  private readonly pacer = new Pacer(
    () => this.look(),
    () => 200,
  );
  private seen?: string;
  private isStopped = false;
  /** Whether the system has refused a watch, so that changes may go unnoticed. */
  isPartlyBlind = false;

  /** `onChange` is also called once the watches are in place. */
  constructor(
    private readonly commonDir: string,
    private readonly onChange: () => void,
  ) {
    this.pacer.request("now");
  }

  stop(): void {
    this.isStopped = true;
    this.pacer.stop();
    for (const it of this.watches.values()) it.close();
  }

  /** Events are only a cue to compare, since reading the database makes them too. */
  private async look(): Promise<void> {
    const kept = new Set<string>();
    this.isPartlyBlind = false;
    const now = await this.scan("", kept);
    for (const [key, it] of this.watches) {
      if (kept.has(key)) continue;
      it.close();
      this.watches.delete(key);
    }
    if (now === this.seen || this.isStopped) return;
    this.seen = now;
    this.onChange();
  }

  /** The sizes and times of the files that matter, in and under a folder. */
  private async scan(folder: string, kept: Set<string>): Promise<string> {
    const rule = WATCHED.find(([pattern]) => pattern.test(folder));
    const path = join(this.commonDir, folder);
    const found = rule && (await stat(path).catch(() => undefined));
    if (!found) return "";
    // A folder that has been made anew needs a new watch.
    const key = `${found.ino} ${found.birthtimeMs} ${folder}`;
    kept.add(key);
    this.ensureWatch(key, path);
    const entries = await readdir(path, { withFileTypes: true }).catch(() => []);
    const parts = entries.map(async (entry) => {
      if (entry.isDirectory()) return this.scan(`${folder}${entry.name}/`, kept);
      const file = rule[1]?.test(entry.name) && (await stat(join(path, entry.name)).catch(() => undefined));
      // A reader of the database makes an empty log beside it.
      return file && file.size > 0 ? `${folder}${entry.name} ${file.size} ${file.mtimeMs}\n` : "";
    });
    return (await Promise.all(parts)).join("");
  }

  private ensureWatch(key: string, path: string): void {
    if (this.isStopped || this.watches.has(key)) return;
    try {
      const onError = () => {
        this.watches.delete(key);
        this.pacer.request();
      };
      this.watches.set(key, watch(path, () => this.pacer.request()).on("error", onError));
    } catch (error) {
      this.isPartlyBlind ||= (error as NodeJS.ErrnoException).code !== "ENOENT";
    }
  }
}
