// Which sessions come first, and what can be done with each.

import type { Session } from "./reports";

/** From what waits for the user to what needs nothing. */
const RANKS = ["needs_you", "stopped_halfway", "idle", "unlanded", "working", "unknown", "at_rest"] as const;

export function needsUser(session: Session): boolean {
  return session.state === "needs_you" || session.phase === "needs_you" || session.awaitsReview;
}

/** Whether it can change with no file to show for it, as when its process is killed. */
export function isLive(session: Session): boolean {
  return !["ended", "ready", "missing"].includes(session.state);
}

export function isMidTurn(session: Session): boolean {
  return ["working", "needs_you", "sandbox"].includes(session.state);
}

function rank(session: Session): (typeof RANKS)[number] {
  if (needsUser(session)) return "needs_you";
  if (["orphaned", "to_collect"].includes(session.phase)) return "stopped_halfway";
  if (isMidTurn(session)) return "working";
  if (session.operation) return "stopped_halfway";
  if (session.state === "idle") return "idle";
  if (isLive(session)) return "unknown";
  return !session.isMain && (can.land(session) || session.dirty) ? "unlanded" : "at_rest";
}

export function byUrgency(sessions: Session[]): Session[] {
  const order = (session: Session) => RANKS.indexOf(rank(session));
  return [...sessions].sort(
    (one, other) =>
      order(one) - order(other) ||
      Number(one.isMain) - Number(other.isMain) ||
      one.name.localeCompare(other.name, "en", { numeric: true }),
  );
}

export const can = {
  open: (session: Session) => session.state !== "missing" && !session.isCurrent,
  diff: (_session: Session) => true,
  logs: (session: Session) => session.sandboxed,
  land: hasUnmergedWork,
  review: hasUnmergedWork,
  // An agent that asks in the middle of its turn waits at its own terminal.
  answer: (session: Session) => session.question !== "" && !isMidTurn(session),
  send: (session: Session) => session.state !== "missing",
  interrupt: (session: Session) => session.state === "sandbox",
};

export type Action = keyof typeof can;

function hasUnmergedWork(session: Session): boolean {
  return session.ahead > 0 && !session.merged && session.branch !== session.target && !isTrunk(session);
}

/** The default branch's commits are counted against its remote's, and are pushed rather than landed. */
function isTrunk(session: Session): boolean {
  return session.branch !== "" && session.target.endsWith(`/${session.branch}`);
}
