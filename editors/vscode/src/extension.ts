import { join } from "node:path";
import * as vscode from "vscode";
import { showBadges } from "./editor/badges";
import { registerCommands } from "./editor/commands";
import { Repositories } from "./editor/repositories";
import { showSidebar } from "./editor/sidebar";

export function activate(context: vscode.ExtensionContext): void {
  const { window, workspace } = vscode;
  const repositories = new Repositories();
  const refresh = () => repositories.refresh();
  context.subscriptions.push(
    repositories,
    ...showSidebar(repositories),
    showBadges(repositories),
    ...registerCommands(repositories, join(context.globalStorageUri.fsPath, "reviews")),
    workspace.onDidGrantWorkspaceTrust(refresh),
    workspace.onDidChangeWorkspaceFolders(refresh),
    workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("git-pcc") && refresh()),
    // Your own edits leave no trace in the git directory.
    workspace.onDidSaveTextDocument(refresh),
    workspace.onDidCreateFiles(refresh),
    workspace.onDidDeleteFiles(refresh),
    workspace.onDidRenameFiles(refresh),
    onFocus(() => repositories.refresh("now")),
  );
  refresh();
  void vscode.commands.executeCommand("git-pcc.restoreReviews");

  /** The event also comes when the user merely pauses or goes on. */
  function onFocus(listener: () => void): vscode.Disposable {
    let wasFocused = window.state.focused;
    return window.onDidChangeWindowState(({ focused }) => {
      if (focused && !wasFocused) listener();
      wasFocused = focused;
    });
  }
}
