// Says what has become of the user's words for an agent.

import type { Fields } from "./json";
import { words } from "./text";

const WHEN = new Map([
  ["input", " when its present response or command ends"],
  ["interrupt", " at once, and is interrupted for it"],
  ["task", " in its next run"],
  ["inbox", " with its next tool call or prompt"],
]);

/** Reads the report of `send`, `answer` or `review --request-changes`, and fails unless the words were delivered. */
export function requireDelivered(name: string, report: Fields): string {
  const [delivery] = report.objects("deliveries");
  if (!delivery) return requireStarted(name, report);
  const route = delivery.text("route");
  const detail = delivery.text("detail");
  if (route === "none") throw new Error(`not delivered to ${name}: ${detail}`);
  return `Sent to ${name}, whose agent gets it${WHEN.get(route) ?? ""}.${detail && ` Note: ${detail}.`}`;
}

/** Words that start a run are answered with the report of that run. */
function requireStarted(name: string, report: Fields): string {
  const outcome = report.objects("runs")[0]?.text("outcome") ?? "no report";
  if (!["running", "success"].includes(outcome)) {
    throw new Error(`the run of ${name} has failed (${words(outcome)}); see \`git pcc logs ${name}\``);
  }
  return `Sent to ${name}, whose agent has started on it.`;
}
