// The rows of the sidebar. Tooltips are plain strings and never Markdown, so they can hold no link.

import { basename } from "node:path";
import * as vscode from "vscode";
import type { Monitor } from "../client/monitor";
import type { Claim, Finding, Session, Task } from "../client/reports";
import { can } from "../client/sessions";
import { line, lines, paragraph, words } from "../client/text";
import * as wording from "../client/wording";
import { Subject } from "./subject";

const MAX_CHILDREN = 20;
const ICONS = new Map<string, [icon: string, colour?: string]>([
  ["needs_you", ["bell-dot", "list.warningForeground"]],
  ["working", ["play-circle", "charts.green"]],
  ["running", ["package", "charts.green"]],
  ["checking", ["beaker", "charts.green"]],
  ["waiting", ["watch", "charts.blue"]],
  ["queued", ["list-ordered"]],
  ["paused", ["debug-pause", "list.warningForeground"]],
  ["away", ["cloud", "charts.green"]],
  ["to_collect", ["cloud-download", "list.warningForeground"]],
  ["orphaned", ["debug-disconnect", "list.errorForeground"]],
  ["crashed", ["error", "list.errorForeground"]],
  ["failed", ["error", "list.errorForeground"]],
  ["check_failed", ["error", "list.errorForeground"]],
  ["stuck", ["warning", "list.warningForeground"]],
  ["passed", ["check-all", "charts.green"]],
  ["done", ["check", "charts.green"]],
  ["idle", ["comment", "charts.blue"]],
  ["stopped", ["stop-circle"]],
  ["ended", ["stop-circle"]],
  ["ready", ["circle-large-outline"]],
  ["merged", ["pass"]],
  ["missing", ["error", "list.errorForeground"]],
]);

export class Row {
  constructor(
    readonly item: vscode.TreeItem,
    readonly children: Row[] = [],
    readonly subject?: Subject,
  ) {}
}

function icon(id: string, colour?: string): vscode.ThemeIcon {
  return new vscode.ThemeIcon(id, colour ? new vscode.ThemeColor(colour) : undefined);
}

function iconOf(session: Session): vscode.ThemeIcon {
  const [id, colour] = ICONS.get(session.phase) ?? ["question"];
  return session.merged && !colour ? icon("pass") : icon(id, colour);
}

export function repositoryRow(monitor: Monitor): Row {
  const { folder } = monitor.client;
  const main = monitor.picture.sessions.find((it) => it.isMain);
  const collapsibleState = vscode.TreeItemCollapsibleState.Expanded;
  const item = {
    id: folder,
    label: line(basename(main?.worktree ?? folder)),
    tooltip: line(folder),
    iconPath: icon("repo"),
    collapsibleState,
  };
  return new Row(item, rowsOf(monitor));
}

export function rowsOf(monitor: Monitor): Row[] {
  const { sessions, tasks, problems } = monitor.picture;
  const problemRow = (text: string) =>
    new Row({ label: line(text), tooltip: line(text), iconPath: icon("warning", "list.warningForeground") });
  const unstarted = tasks.filter((it) => !it.session);
  return [
    ...sessions.map((session) => sessionRow(monitor, session)),
    ...capped(unstarted, "in `git pcc task list`", (task) => taskRow(task, task.name)),
    ...problems.map(problemRow),
  ];
}

function taskRow(task: Task, label: string): Row {
  const [id, colour] = ICONS.get(task.state) ?? ["question"];
  return new Row({
    label: line(label),
    description: line(wording.taskSummary(task)),
    tooltip: lines(wording.taskDetails(task)),
    iconPath: icon(id, colour),
  });
}

function sessionRow({ client, picture }: Monitor, session: Session): Row {
  const subject = new Subject(client, session);
  const findings = picture.findings.filter((it) => it.between.includes(session.name));
  const claims = picture.claims.filter((it) => it.session === session.name);
  const requests = requestRows(subject);
  const tasks = picture.tasks.filter(
    (it) => it.session === session.name && it.reason && !it.question && !it.awaitsReview,
  );
  const children = [
    ...requests,
    ...tasks.map((task) => taskRow(task, "Its task")),
    ...capped(findings, "in `git pcc forecast`", (it) => findingRow(subject, it)),
    ...capped(claims, "in `git pcc claims`", claimRow),
  ];
  const { None, Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
  const isUrgent = requests.length > 0 || findings.some((it) => it.isConflict);
  const item = {
    // The editor remembers by id whether a row is open, and a first conflict, question or review should open it.
    id: JSON.stringify([client.folder, session.name, isUrgent]),
    label: line(session.name),
    description: line(wording.summaryOf(session)),
    tooltip: lines(wording.detailsOf(session)),
    iconPath: iconOf(session),
    contextValue: Object.entries(can)
      .flatMap(([action, isAllowed]) => (isAllowed(session) ? [action] : []))
      .join(" "),
    collapsibleState: isUrgent ? Expanded : children.length ? Collapsed : None,
    command: can.open(session) ? { command: "git-pcc.open", title: "Open", arguments: [subject] } : undefined,
  };
  return new Row(item, children, subject);
}

/** Returns a row for each thing that a session asks of the user, on which a click does that thing. */
function requestRows(subject: Subject): Row[] {
  const { session } = subject;
  const rows: Row[] = [];
  if (session.question) {
    const isForHere = can.answer(session);
    rows.push(
      new Row({
        label: line(session.question),
        tooltip: `${paragraph(session.question)}\n${isForHere ? "Click to answer." : "Answer at the agent's own terminal."}`,
        iconPath: icon("question", "list.warningForeground"),
        command: isForHere ? { command: "git-pcc.answer", title: "Answer", arguments: [subject] } : undefined,
      }),
    );
  }
  if (session.awaitsReview) {
    rows.push(
      new Row({
        label: "Waits for your review",
        iconPath: icon("eye", "list.warningForeground"),
        command: { command: "git-pcc.review", title: "Review", arguments: [subject] },
      }),
    );
  }
  return rows;
}

function capped<T>(items: T[], where: string, toRow: (item: T) => Row): Row[] {
  const rest = items.length - MAX_CHILDREN;
  return [
    ...items.slice(0, MAX_CHILDREN).map(toRow),
    ...(rest > 0 ? [new Row({ label: `${rest} more ${where}` })] : []),
  ];
}

function findingRow({ client, session }: Subject, finding: Finding): Row {
  const isFirst = finding.between[0] === session.name;
  const subject = new Subject(client, session, isFirst ? finding.path : finding.otherPath);
  return new Row({
    label: line(wording.placeOf({ ...finding, path: basename(finding.path) })),
    description: line(`${finding.isConflict ? "conflicts" : "may break"} with ${finding.between[isFirst ? 1 : 0]}`),
    tooltip: line(wording.findingSentence(finding)),
    iconPath: icon("zap", finding.isConflict ? "list.errorForeground" : "list.warningForeground"),
    command: { command: "git-pcc.diff", title: "Show Diff", arguments: [subject] },
  });
}

function claimRow(claim: Claim): Row {
  return new Row({
    label: line(wording.targetOf(claim)),
    description: line(`${words(claim.mode)} claim`),
    tooltip: line(wording.claimSentence(claim)),
    iconPath: icon(claim.mode === "exclusive" ? "lock" : "bookmark"),
  });
}
