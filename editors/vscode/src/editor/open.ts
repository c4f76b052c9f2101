import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { line } from "../client/text";
import type { Diffs } from "./diffs";
import type { Subject } from "./subject";

const HAZARD =
  "In a trusted window, tasks and language servers can run its code outside the sandbox. Read the diff first, or open it in Restricted Mode.";

export async function openWorktree(subject: Subject, diffs: Diffs): Promise<void> {
  const { name, worktree, sandboxed, merged } = subject.session;
  if (!existsSync(worktree)) throw new Error(`the folder of ${name} is gone; see \`git pcc status\``);
  if (sandboxed && !merged) {
    const question = line(`A sandbox has worked in ${name}. Open it?`);
    const answer = await vscode.window.showWarningMessage(
      question,
      { modal: true, detail: HAZARD },
      "Show Diff",
      "Open",
    );
    if (answer === "Show Diff") await diffs.show(subject);
    if (answer !== "Open") return;
  }
  await subject.client.checkOutFiles(name);
  await vscode.commands.executeCommand("vscode.openFolder", vscode.Uri.file(worktree), { forceNewWindow: true });
}
