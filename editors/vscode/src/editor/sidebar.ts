import * as vscode from "vscode";
import { needsUser } from "../client/sessions";
import { count } from "../client/text";
import type { Repositories } from "./repositories";
import { type Row, repositoryRow, rowsOf } from "./rows";

export function showSidebar(repositories: Repositories): vscode.Disposable[] {
  const top = () => {
    const { monitors } = repositories;
    return monitors.length > 1 ? monitors.map(repositoryRow) : monitors.flatMap(rowsOf);
  };
  const view = vscode.window.createTreeView<Row>("git-pcc.sessions", {
    treeDataProvider: {
      onDidChangeTreeData: repositories.onDidChange,
      getTreeItem: (row) => row.item,
      getChildren: (row) => row?.children ?? top(),
    },
  });
  const countWaiting = () => {
    const value = repositories.monitors.flatMap((it) => it.picture.sessions).filter(needsUser).length;
    view.badge = { value, tooltip: value ? `${count(value, "session")} waiting for you` : "" };
  };
  return [
    view,
    repositories.onDidChange(countWaiting),
    view.onDidChangeVisibility(({ visible }) => visible && repositories.refresh()),
  ];
}
