import * as vscode from "vscode";
import type { Client } from "../client/client";
import type { Session } from "../client/reports";
import { type Action, byUrgency, can } from "../client/sessions";
import { line } from "../client/text";
import { summaryOf } from "../client/wording";
import type { Repositories } from "./repositories";

/** The session that a command acts on. A class, so that a link's or a key binding's JSON cannot pose as one. */
export class Subject {
  constructor(
    readonly client: Client,
    readonly session: Session,
    /** The file that was clicked, if one was. */
    readonly path?: string,
  ) {}
}

const QUESTIONS: Record<Action, [prompt: string, none: string]> = {
  open: ["Open which session in a new window?", "There is no other session. Begin one with `git pcc start`."],
  diff: ["Show the changes of which session?", "There is no session. Begin one with `git pcc start`."],
  logs: ["Show the logs of which session?", "No session has had a sandbox run."],
  land: ["Land which session?", "No session has unmerged commits."],
};

export async function pickSubject(repositories: Repositories, action: Action): Promise<Subject | undefined> {
  const clients = repositories.require().map((it) => it.client);
  const itemsOf = async (client: Client) =>
    byUrgency((await client.status()).sessions)
      .filter(can[action])
      .map((session) => ({
        label: line(session.name),
        description: line(summaryOf(session)),
        detail: clients.length > 1 ? line(session.worktree) : undefined,
        subject: new Subject(client, session),
      }));
  const [items, [placeHolder, none]] = [(await Promise.all(clients.map(itemsOf))).flat(), QUESTIONS[action]];
  if (items.length) return (await vscode.window.showQuickPick(items, { placeHolder }))?.subject;
  void vscode.window.showInformationMessage(none);
  return undefined;
}

export async function pickClient(repositories: Repositories): Promise<Client | undefined> {
  const items = repositories.require().map(({ client }) => ({ label: line(client.folder), client }));
  const item =
    items.length > 1 ? await vscode.window.showQuickPick(items, { placeHolder: "In which repository?" }) : items[0];
  return item?.client;
}
