import * as vscode from "vscode";
import type { Client, Method } from "../client/client";
import { carryOut, outcomeOf, type Plan, planLanding } from "../client/landing";
import type { Landing } from "../client/reports";
import { block, line, lines } from "../client/text";

const METHODS = new Map<string, Method>([
  ["Land", "rebase"],
  ["Squash", "squash"],
  ["Merge", "merge"],
]);

/** Asks, lands and reports. Without a name, all sessions. */
export async function land(client: Client, log: vscode.OutputChannel, name?: string): Promise<void> {
  const progress = { location: vscode.ProgressLocation.Window, title: "Planning the landing" };
  const plan = await vscode.window.withProgress(progress, () => planLanding(client, name));
  const buttons = plan.sessions.length ? [...METHODS.keys()] : [];
  const answer = await vscode.window.showWarningMessage(
    plan.question,
    { modal: true, detail: plan.detail },
    ...buttons,
  );
  const method = METHODS.get(answer ?? "");
  if (method) await report(client, log, await run(client, log, plan, method));
}

function run(client: Client, log: vscode.OutputChannel, plan: Plan, method: Method): PromiseLike<Landing> {
  const title = line(`Landing ${plan.sessions.map((it) => it.name).join(", ")}`);
  log.append(`${title}\n`);
  return vscode.window.withProgress(
    { location: vscode.ProgressLocation.Notification, title, cancellable: true },
    (_, token) => {
      const cancelling = new AbortController();
      token.onCancellationRequested(() => cancelling.abort());
      return carryOut(client, plan, method, {
        signal: cancelling.signal,
        onProgress: (text) => log.append(block(text)),
      });
    },
  );
}

async function report(client: Client, log: vscode.OutputChannel, landing: Landing): Promise<void> {
  const { sessions, operation } = landing;
  for (const it of sessions)
    log.append(block(`${outcomeOf(it)}\n${it.checkOutput && `${it.checkOutput.trimEnd()}\n`}`));
  const isClean = sessions.every((it) => it.outcome === "landed") && !landing.warnings.length;
  const show = isClean ? vscode.window.showInformationMessage : vscode.window.showWarningMessage;
  // What went wrong comes first, since a long message is cut short.
  const outcomes = [...sessions].sort(
    (one, other) => Number(one.outcome === "landed") - Number(other.outcome === "landed"),
  );
  const summary = lines([...outcomes.map(outcomeOf), ...landing.warnings], 4).replaceAll("\n", ". ");
  const answer = await show(`${summary}.`, "Show Output", ...(operation === undefined ? [] : ["Undo"]));
  if (answer === "Show Output") log.show(true);
  if (answer === "Undo" && operation !== undefined) {
    const warnings = await client.undo(operation);
    void vscode.window.showInformationMessage(line(["The landing is undone.", ...warnings].join(" ")));
  }
}
