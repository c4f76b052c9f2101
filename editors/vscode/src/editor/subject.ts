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

/** A review has a list of its own. */
export type PickedAction = Exclude<Action, "review">;

const QUESTIONS: Record<PickedAction, [prompt: string, none: string]> = {
  open: ["Open which session in a new window?", "There is no other session. Begin one with `git pcc start`."],
  diff: ["Show the changes of which session?", "There is no session. Begin one with `git pcc start`."],
  logs: ["Show the logs of which session?", "No session has had a sandbox run."],
  land: ["Land which session?", "No session has unmerged commits."],
  answer: ["Answer which agent?", "No unattended agent has a question."],
  send: ["Send a message to which session?", "There is no session. Begin one with `git pcc start`."],
  interrupt: ["Interrupt which agent?", "No sandbox is running."],
};

export async function pickSubject(repositories: Repositories, action: PickedAction): Promise<Subject | undefined> {
  const clients = repositories.require().map((it) => it.client);
  const itemsOf = async (client: Client) =>
    byUrgency((await client.status()).sessions)
      .filter(can[action])
      .map((session) => ({
        label: line(session.name),
        description: line(summaryOf(session)),
        detail: line([session.question, clients.length > 1 && session.worktree].filter(Boolean).join(" · ")),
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
