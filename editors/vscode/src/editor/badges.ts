import * as vscode from "vscode";
import type { Mark } from "../client/marks";
import type { Repositories } from "./repositories";

/** No letters, which git's own badges use. */
const LOOKS: Record<Mark["kind"], { badge?: string; colour?: string }> = {
  conflict: { badge: "!!", colour: "list.errorForeground" },
  break: { badge: "!?", colour: "list.warningForeground" },
  exclusive: { badge: "■", colour: "charts.purple" },
  advisory: { badge: "□", colour: "charts.blue" },
  own: { badge: "✓" },
  inside: { colour: "list.errorForeground" },
};

export function showBadges(repositories: Repositories): vscode.Disposable {
  return vscode.window.registerFileDecorationProvider({
    onDidChangeFileDecorations: repositories.onDidChange,
    provideFileDecoration(uri) {
      const mark = uri.scheme === "file" ? markOf(repositories, repositories.realPath(uri.fsPath)) : undefined;
      if (!mark) return undefined;
      const { badge, colour } = LOOKS[mark.kind];
      return { badge, color: colour ? new vscode.ThemeColor(colour) : undefined, tooltip: mark.tooltip };
    },
  });
}

function markOf({ monitors }: Repositories, path: string): Mark | undefined {
  const holders = monitors.flatMap(({ picture, marks }) =>
    picture.sessions
      .filter((it) => it.worktree && path.startsWith(`${it.worktree}/`))
      .map((session) => ({ session, marks })),
  );
  // One worktree may lie inside another.
  const [inner] = holders.sort((one, other) => other.session.worktree.length - one.session.worktree.length);
  return inner?.marks.of(path.slice(inner.session.worktree.length + 1), inner.session.name);
}
