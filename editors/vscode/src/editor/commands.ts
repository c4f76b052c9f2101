import * as vscode from "vscode";
import type { Action } from "../client/sessions";
import { line, messageOf } from "../client/text";
import { Diffs } from "./diffs";
import { land } from "./land";
import { Logs } from "./logs";
import { openWorktree } from "./open";
import type { Repositories } from "./repositories";
import { Row } from "./rows";
import { pickClient, pickSubject, Subject } from "./subject";

function command(name: string, run: (argument: unknown) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(`git-pcc.${name}`, async (argument) => {
    try {
      await run(argument);
    } catch (error) {
      // The editor would show the error itself, but with any link in it. Without a button, it cuts off the next step.
      void vscode.window.showErrorMessage(line(messageOf(error)), "Close");
    }
  });
}

export function registerCommands(repositories: Repositories): vscode.Disposable[] {
  const [diffs, logs, log] = [new Diffs(), new Logs(), vscode.window.createOutputChannel("git-pcc land")];
  const onSession = (action: Action, run: (subject: Subject) => Promise<void>) =>
    command(action, async (argument) => {
      const given = argument instanceof Row ? argument.subject : argument;
      const subject = given instanceof Subject ? given : await pickSubject(repositories, action);
      if (subject) await run(subject);
    });
  return [
    diffs,
    logs,
    log,
    onSession("open", (subject) => openWorktree(subject, diffs)),
    onSession("diff", (subject) => diffs.show(subject)),
    onSession("logs", (subject) => logs.show(subject)),
    onSession("land", ({ client, session }) => land(client, log, session.name)),
    command("landAll", async () => {
      const client = await pickClient(repositories);
      if (client) await land(client, log);
    }),
    command("refresh", () => {
      repositories.refresh("now");
      repositories.require();
    }),
  ];
}
