// What git-pcc's JSON says. States, modes and outcomes stay strings, since a newer git-pcc may have more.

import type { Fields } from "./json";

export type Status = ReturnType<typeof readStatus>;
export type Session = ReturnType<typeof readSession>;
export type Task = ReturnType<typeof readTask>;
export type Claim = ReturnType<typeof readClaim>;
export type Forecast = ReturnType<typeof readForecast>;
export type Finding = ReturnType<typeof readFinding>;
export type Landing = ReturnType<typeof readLanding>;
export type Candidate = ReturnType<typeof readCandidate>;
export type Review = ReturnType<typeof readReview>;

export function readStatus(json: Fields) {
  const tasks = json.objects("tasks").map(readTask);
  const sessions = json.objects("sessions").map((it) => readSession(it, tasks));
  return {
    sessions: sessions.filter((it) => it.name),
    tasks,
    warnings: json.texts("warnings"),
  };
}

/** An unfinished task of the backlog. Its `session` is empty until it starts. */
function readTask(json: Fields) {
  return {
    name: json.text("name"),
    state: json.text("state") || "unknown",
    reason: json.text("reason"),
    session: json.text("session"),
    title: json.text("task"),
    nextCommand: json.text("next_command"),
    question: json.text("question"),
    awaitsReview: json.flag("awaits_review"),
  };
}

function readSession(json: Fields, tasks: Task[]) {
  const task = tasks.find((it) => it.session === json.text("name"));
  const pull = json.object("pull_request");
  return {
    name: json.text("name"),
    state: json.text("state") || "unknown",
    phase: json.text("phase") || json.text("state") || "unknown",
    branch: json.text("branch"),
    target: json.text("target"),
    worktree: json.text("worktree"),
    head: json.text("head"),
    operation: json.text("operation"),
    ahead: json.number("ahead") ?? 0,
    behind: json.number("behind") ?? 0,
    dirty: json.flag("dirty"),
    dirtyFiles: json.number("dirty_files"),
    cost: json.number("cost_usd"),
    merged: json.flag("merged"),
    sandboxed: json.flag("sandboxed"),
    isMain: json.flag("is_main"),
    isCurrent: json.flag("is_current"),
    question: json.text("question") || (task?.question ?? ""),
    awaitsReview: task?.awaitsReview ?? false,
    pull: { number: pull.number("number"), state: pull.text("state") },
  };
}

/** Without those that have lapsed, which bind nobody. */
export function readClaims(json: Fields): Claim[] {
  return json
    .objects("claims")
    .filter((it) => !it.flag("stale"))
    .map(readClaim);
}

function readClaim(json: Fields) {
  return {
    session: json.text("session"),
    path: json.text("path"),
    symbol: json.text("symbol"),
    form: json.text("form"),
    mode: json.text("mode"),
    reason: json.text("reason"),
    expiresAt: Date.parse(json.text("expires_at")),
  };
}

export function readForecast(json: Fields) {
  return {
    findings: [
      ...json.objects("conflicts").map((it) => readFinding(it, true)),
      ...json.objects("breaks").map((it) => readFinding(it, false)),
    ],
    warnings: json.texts("warnings"),
  };
}

/** A conflict, or else a break: what merges cleanly and may not work. */
function readFinding(json: Fields, isConflict: boolean) {
  return {
    isConflict,
    between: json.texts("between"),
    kind: json.text("kind"),
    path: json.text("path"),
    symbol: json.text("symbol"),
    /** The second session's file. */
    otherPath: json.text("other_path") || json.text("path"),
  };
}

export function readLanding(json: Fields) {
  return {
    sessions: json.objects("sessions").map(readCandidate),
    archived: json.texts("archived"),
    operation: json.number("operation"),
    warnings: json.texts("warnings"),
  };
}

function readCandidate(json: Fields) {
  const check = json.object("check");
  return {
    name: json.text("name"),
    target: json.text("target"),
    outcome: json.text("outcome"),
    reason: json.text("reason"),
    commits: json.number("commits") ?? 0,
    conflicts: json.objects("conflicts").map((it) => it.text("path")),
    resolved: json.texts("resolved"),
    changedTests: json.objects("changed_tests").map((it) => it.text("path")),
    checkCommands: json.texts("check_commands"),
    checked: check.flag("passed"),
    checkOutput: check.text("output"),
  };
}

/** The `commit` of the check or of the reviewer is empty if there has been none. */
export function readReview(json: Fields) {
  const check = json.object("check");
  const reviewer = json.object("reviewer");
  const size = json.object("diffstat");
  return {
    name: json.text("name"),
    task: json.text("task"),
    closingWords: json.texts("closing_words"),
    question: json.text("question"),
    check: {
      commit: check.text("commit"),
      command: check.text("command"),
      passed: check.flag("passed"),
      detail: check.text("detail"),
      output: check.text("output"),
    },
    cost: json.number("cost_usd"),
    flags: json.objects("flags").map((it) => [it.text("path"), it.text("text")].filter(Boolean).join(": ")),
    reviewer: {
      commit: reviewer.text("commit"),
      text: reviewer.text("text"),
      wentToTheAuthor: reviewer.flag("went_to_the_author"),
    },
    approved: json.flag("approved"),
    target: json.text("target"),
    commit: json.text("commit"),
    files: size.number("files") ?? 0,
    insertions: size.number("insertions") ?? 0,
    deletions: size.number("deletions") ?? 0,
    diff: json.text("diff"),
    sinceLastLook: json.text("since_last_look"),
  };
}

/** One event of a run, as it goes into a log. */
export function readEvent(json: Fields): string {
  const [event, text] = [json.text("event"), json.text("text")];
  if (event === "stdout" || event === "stderr") return text;
  const seconds = Math.floor((json.number("elapsed_ms") ?? 0) / 1000);
  const clock = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  return `[${clock} ${event}] ${text || `${json.text("name")} ${json.text("detail")}`.trim()}\n`;
}
