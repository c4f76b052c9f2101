// Sessions, claims and findings in words. What shows them makes them safe, with `line` or `lines`.

import type { Claim, Finding, Session, Task } from "./reports";
import { count, dollars, words } from "./text";

/** Its phase, in the same words as `git pcc status` and the dashboard. */
export function stateOf(session: Session): string {
  return words(session.phase);
}

/** For example "needs you · $0.42 · ↑2 ↓1 ±3". */
export function summaryOf(session: Session): string {
  const changes = [
    session.merged ? session.phase !== "merged" && "merged" : session.ahead && `↑${session.ahead}`,
    !session.merged && session.behind && `↓${session.behind}`,
    session.dirty && `±${session.dirtyFiles ?? "?"}`,
  ];
  return [
    stateOf(session),
    session.awaitsReview && "review",
    session.operation && `in a ${session.operation}`,
    session.cost !== undefined && dollars(session.cost),
    changes.filter(Boolean).join(" "),
    session.isCurrent && "this window",
  ]
    .filter(Boolean)
    .join(" · ");
}

export function detailsOf(session: Session): string[] {
  const { ahead, behind, branch, cost, dirtyFiles, pull, target } = session;
  return [
    `${session.name}: ${stateOf(session)}`,
    `${branch || "A detached HEAD"}${target && `, meant for ${target}`}`,
    target && (session.merged ? "Merged" : `${count(ahead, "commit")} ahead, ${behind} behind`),
    session.dirty && (dirtyFiles === undefined ? "Its files cannot be read" : count(dirtyFiles, "uncommitted file")),
    cost !== undefined && `${dollars(cost)} spent`,
    pull.number !== undefined && `Pull request #${pull.number}: ${words(pull.state)}`,
    session.worktree,
  ].filter((it): it is string => Boolean(it));
}

/** For example "queued · it comes after login". */
export function taskSummary(task: Task): string {
  return [words(task.state), task.reason].filter(Boolean).join(" · ");
}

export function taskDetails(task: Task): string[] {
  const next = task.nextCommand && `Next: ${task.nextCommand}`;
  return [`${task.name}: ${words(task.state)}`, task.title, task.reason, next].filter(Boolean);
}

export function placeOf({ path, symbol }: Claim | Finding): string {
  return symbol ? `${path}::${symbol}` : path;
}

export function targetOf(claim: Claim): string {
  return placeOf(claim) + (claim.form === "folder" ? "/" : "");
}

export function claimSentence(claim: Claim): string {
  return `${claim.session} claims ${targetOf(claim)} (${words(claim.mode)})${claim.reason && `: “${claim.reason}”`}`;
}

export function findingSentence(finding: Finding): string {
  const [pair, kind] = [finding.between.join(" and "), words(finding.kind)];
  if (finding.isConflict) return `${pair} will conflict in ${placeOf(finding)} (${kind})`;
  const other = finding.otherPath === finding.path ? "" : `, which affects ${finding.otherPath}`;
  return `${pair} merge cleanly, but may break: ${placeOf(finding)} (${kind})${other}`;
}
