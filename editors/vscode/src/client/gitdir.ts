import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

/** The git directory that a folder's worktrees share. Read from files, so that nothing runs outside a repository. */
export function commonDirOf(folder: string): string | undefined {
  try {
    for (let dir = realpathSync(folder); ; dir = dirname(dir)) {
      const own = gitDirIn(dir);
      if (own) return realpathSync(existsSync(join(own, "commondir")) ? follow(own, "commondir") : own);
      if (dir === dirname(dir)) return undefined;
    }
  } catch {
    // The folder, or the repository that it points to, is gone.
    return undefined;
  }
}

function gitDirIn(dir: string): string | undefined {
  const dotGit = statSync(join(dir, ".git"), { throwIfNoEntry: false });
  if (dotGit) return dotGit.isFile() ? follow(dir, ".git") : join(dir, ".git");
  const isBare = ["HEAD", "objects", "refs"].every((name) => existsSync(join(dir, name)));
  return isBare ? dir : undefined;
}

function follow(dir: string, file: string): string {
  return resolve(dir, readFileSync(join(dir, file), "utf8").replace(/^gitdir: |\r?\n$/g, ""));
}
