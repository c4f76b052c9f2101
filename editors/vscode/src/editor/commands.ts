import * as vscode from "vscode";
import { line, messageOf } from "../client/text";
import { Diffs } from "./diffs";
import { land } from "./land";
import { Logs } from "./logs";
import { Messages } from "./messages";
import { openWorktree } from "./open";
import type { Repositories } from "./repositories";
import { Reviews } from "./review";
import { Row } from "./rows";
import { type PickedAction, pickClient, pickSubject, Subject } from "./subject";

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

function subjectIn(argument: unknown): Subject | undefined {
  const given = argument instanceof Row ? argument.subject : argument;
  return given instanceof Subject ? given : undefined;
}

/** `storage` is the folder in which unsent comments are kept. */
export function registerCommands(repositories: Repositories, storage: string): vscode.Disposable[] {
  const [diffs, logs, log] = [new Diffs(), new Logs(), vscode.window.createOutputChannel("git-pcc land")];
  const reviews = new Reviews(repositories, storage);
  const messages = new Messages();
  const onSession = (action: PickedAction, run: (subject: Subject) => Promise<void>) =>
    command(action, async (argument) => {
      const subject = subjectIn(argument) ?? (await pickSubject(repositories, action));
      if (subject) await run(subject);
    });
  return [
    diffs,
    logs,
    log,
    reviews,
    onSession("open", (subject) => openWorktree(subject, diffs)),
    onSession("diff", (subject) => diffs.show(subject)),
    onSession("logs", (subject) => logs.show(subject)),
    onSession("land", ({ client, session }) => land(client, log, session.name)),
    onSession("answer", (subject) => messages.answer(subject)),
    onSession("send", (subject) => messages.send(subject, false)),
    onSession("interrupt", (subject) => messages.send(subject, true)),
    command("review", (argument) => {
      const subject = subjectIn(argument);
      return subject ? reviews.open(subject.client, subject.session.name) : reviews.pick();
    }),
    command("restoreReviews", () => reviews.restore()),
    command("approve", (uri) => reviews.approve(uri)),
    command("requestChanges", (uri) => reviews.requestChanges(uri)),
    command("addComment", (reply) => reviews.threads.add(reply as vscode.CommentReply)),
    command("editComment", (note) => reviews.threads.edit(note)),
    command("saveComment", (note) => reviews.threads.save(note)),
    command("cancelEdit", (note) => reviews.threads.stopEditing(note)),
    command("deleteComment", (note) => reviews.threads.delete(note)),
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
