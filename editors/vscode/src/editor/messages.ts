import * as vscode from "vscode";
import { line, paragraph } from "../client/text";
import type { Subject } from "./subject";

/** Asks for an answer or a message, and sends it. Words that were not delivered are offered again. */
export class Messages {
  private readonly undelivered = new Map<string, string>();

  answer({ client, session }: Subject): Promise<void> {
    const box = { title: `Answer ${session.name}`, prompt: session.question };
    return this.ask(`answer ${session.worktree}`, box, (text) => client.answer(session.name, text));
  }

  send({ client, session }: Subject, interrupts: boolean): Promise<void> {
    const box = interrupts
      ? { title: `Interrupt ${session.name}`, prompt: "Its agent stops what it is doing, and reads this." }
      : { title: `Message to ${session.name}`, prompt: "Its agent gets this as your own words." };
    return this.ask(`send ${session.worktree}`, box, (text) => client.send(session, text, interrupts));
  }

  private async ask(
    key: string,
    { title, prompt }: { title: string; prompt: string },
    deliver: (text: string) => Promise<string>,
  ): Promise<void> {
    const text = await vscode.window.showInputBox({
      title: line(title),
      prompt: paragraph(prompt),
      value: this.undelivered.get(key),
      ignoreFocusOut: true,
    });
    if (text === undefined) return;
    this.undelivered.set(key, text);
    const progress = { location: vscode.ProgressLocation.Window, title: "Sending your words" };
    const outcome = await vscode.window.withProgress(progress, () => deliver(text));
    this.undelivered.delete(key);
    void vscode.window.showInformationMessage(line(outcome));
  }
}
