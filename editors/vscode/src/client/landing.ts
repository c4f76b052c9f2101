// A landing in two steps: a plan for the user to confirm, and then exactly that.

import type { Client, Method } from "./client";
import type { RunOptions } from "./program";
import type { Candidate, Landing, Session } from "./reports";
import { isMidTurn } from "./sessions";
import { count, lines, words } from "./text";

export interface Plan {
  /** Those that would land, as they were when the plan was made. */
  sessions: Session[];
  question: string;
  detail: string;
}

/** Without a name, for all sessions. */
export async function planLanding(client: Client, name?: string): Promise<Plan> {
  const { sessions: all } = await client.status();
  const preview = await client.previewLanding(name);
  const landing = preview.sessions.filter((it) => it.outcome === "would_land");
  const setAside = preview.sessions.filter((it) => !landing.includes(it));
  const sessions = landing.flatMap((candidate) => all.filter((it) => it.name === candidate.name));
  const targets = [...new Set(landing.map((it) => it.target))].join(", ");
  const subject = sessions.length === 1 ? sessions[0]?.name : count(sessions.length, "session");
  const notes = [
    ...sessions.filter(isMidTurn).map((it) => `The agent of ${it.name} has not finished; its commits so far land.`),
    ...sessions.filter((it) => it.dirty).map((it) => `The uncommitted files of ${it.name} do not land.`),
    ...landing
      .filter((it) => it.changedTests.length)
      .map((it) => `${it.name} deletes or changes existing tests: ${it.changedTests.join(", ")}`),
    ...landing
      .filter((it) => it.resolved.length)
      .map((it) => `Conflicts of ${it.name} are resolved automatically in ${it.resolved.join(", ")}`),
    ...preview.archived.map((it) => `The attempt ${it} is archived.`),
    ...preview.warnings,
  ];
  const checks = [...new Set(landing.flatMap((it) => it.checkCommands))].map((command) => `Check: ${command}`);
  const unchecked = landing.filter((it) => !it.checkCommands.length).map((it) => it.name);
  if (unchecked.length) checks.push(`Nothing checks ${unchecked.join(", ")}, since land.check is not set.`);
  const parts = [landing.map(outcomeOf), setAside.map(outcomeOf), notes, checks];
  return {
    sessions,
    question: lines([sessions.length ? `Land ${subject} on ${targets}?` : "Nothing can land."]),
    // Not cut short, since the user confirms all of it.
    detail:
      parts
        .filter((it) => it.length)
        .map((it) => lines(it, Infinity))
        .join("\n\n") || "No session has unmerged commits.",
  };
}

/** Agents go on while the question is open, and what they commit meanwhile has not been confirmed. */
export async function carryOut(client: Client, plan: Plan, method: Method, options?: RunOptions): Promise<Landing> {
  const { sessions: now } = await client.status();
  const isSame = (one: Session, other: Session) =>
    one.name === other.name && one.head === other.head && one.target === other.target;
  const moved = plan.sessions.find((planned) => !now.some((it) => isSame(it, planned)));
  if (moved) throw new Error(`${moved.name} has changed since you were asked, so nothing was landed; land it again`);
  const [first, ...rest] = plan.sessions.map((it) => it.name);
  if (first === undefined || options?.signal?.aborted) throw new Error("nothing was landed");
  return client.land([first, ...rest], method, options);
}

export function outcomeOf(it: Candidate): string {
  const amount = count(it.commits, "commit");
  if (it.outcome === "would_land") return `${it.name}: ${amount} for ${it.target}`;
  if (it.outcome === "landed")
    return `${it.name} landed on ${it.target} (${amount}, ${it.checked ? "checked" : "no check"})`;
  if (it.outcome === "nothing_to_land") return `${it.name} has nothing that ${it.target || "its target"} lacks`;
  const files = it.conflicts.length ? ` (${[...new Set(it.conflicts)].join(", ")})` : "";
  return `${it.name} did not land: ${it.reason || words(it.outcome)}${files}`;
}
