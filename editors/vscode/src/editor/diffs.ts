import { basename } from "node:path";
import * as vscode from "vscode";
import { line } from "../client/text";
import type { Subject } from "./subject";

const SCHEME = "git-pcc";

/** Shows patches as read-only documents. A URI only names one that a command has made, and never runs anything. */
export class Diffs {
  private readonly patches = new Map<string, string>();
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  private readonly subscriptions = [
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      onDidChange: this.changed.event,
      provideTextDocumentContent: (uri) => this.patches.get(uri.toString()) ?? "Run “git-pcc: Show Diff” again.\n",
    }),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => this.patches.delete(uri.toString())),
  ];

  async show({ client, session, path }: Subject): Promise<void> {
    const progress = {
      location: vscode.ProgressLocation.Window,
      title: line(`Reading the changes of ${session.name}`),
    };
    const patch = await vscode.window.withProgress(progress, () => client.diff(session, path ? [path] : []));
    if (!patch) {
      const rest = session.state === "sandbox" ? " yet; a run's work arrives when it ends" : "";
      void vscode.window.showInformationMessage(
        line(`${session.name} has no changes${path ? ` in ${path}` : ""}${rest}.`),
      );
      return;
    }
    const title = line(path ? `${session.name} · ${basename(path)}` : session.name);
    const uri = vscode.Uri.from({
      scheme: SCHEME,
      path: `/${title}.diff`,
      query: JSON.stringify([client.folder, path]),
    });
    this.patches.set(uri.toString(), patch);
    this.changed.fire(uri);
    await vscode.window.showTextDocument(uri, { preview: true });
  }

  dispose(): void {
    for (const it of this.subscriptions) it.dispose();
  }
}
