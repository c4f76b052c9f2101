// Lays a review out as plain text. `media/review.tmLanguage.json` colours it by how each line begins, and no line
// begins with an agent's words.

import { type Place, readPatch } from "./patch";
import type { Review } from "./reports";
import { block, count, dollars } from "./text";

export interface PageLine {
  text: string;
  /** What a comment on this line is about. Only the lines of the whole change have it. */
  place?: Place;
}

const HELP = [
  "To comment on a line of the change, point at it and click the + in the margin.",
  "Approve and Request Changes are in the status bar and at the top right.",
];

export function pageOf(review: Review): PageLine[] {
  const { closingWords, question, sinceLastLook } = review;
  const introduction = [
    oneLine(`# ${headlineOf(review)}`),
    ...HELP,
    ...section("Task", review.task),
    ...closingWords.flatMap((text, index) =>
      section(index ? "Its closing words after a further run" : "The agent's closing words", text),
    ),
    ...section("The agent asks", question),
    ...verdict(review),
    ...findings(review),
    ...heading(review.flags.length ? "Worth a look" : ""),
    ...review.flags.map((flag) => `! ${oneLine(flag)}`),
    ...heading(sinceLastLook ? "Changed since your last look (comments go on the whole change, below)" : ""),
    ...diff(sinceLastLook).map((it) => it.text),
    ...heading(sinceLastLook ? "The whole change" : "The change"),
    ...fileList(review.diff),
  ];
  return [...introduction.map((text) => ({ text })), ...diff(review.diff)];
}

export function sizeOf({ files, insertions, deletions }: Review): string {
  return `${count(files, "file")}, +${insertions} -${deletions}`;
}

export function short(commit: string): string {
  return commit.slice(0, 7);
}

function headlineOf(review: Review): string {
  const cost = review.cost === undefined ? [] : [dollars(review.cost)];
  const facts = [sizeOf(review), ...cost, review.approved ? "approved" : "not approved"];
  return `${review.name} at ${short(review.commit)} for ${review.target}: ${facts.join(" · ")}`;
}

function commitIn(review: Review, commit: string): string {
  return commit === review.commit ? short(commit) : `the earlier commit ${short(commit)}`;
}

/** Lists the files of a change that has several, since a long diff hides what else it touches. */
function fileList(patch: string): string[] {
  const files: { path: string; added: number; removed: number }[] = [];
  for (const line of readPatch(patch)) {
    if (line.kind === "file") files.push({ path: line.text, added: 0, removed: 0 });
    const file = files.at(-1);
    if (!file || line.kind !== "code") continue;
    if (line.sign === "+") file.added += 1;
    if (line.sign === "-") file.removed += 1;
  }
  if (files.length < 2) return [];
  return files.map(
    ({ path, added, removed }) => `${`+${added}`.padStart(6)} ${`-${removed}`.padEnd(6)} ${oneLine(path)}`,
  );
}

function verdict(review: Review): string[] {
  const { check } = review;
  if (!check.commit) return [];
  const title = `Check ${check.passed ? "passed" : "failed"} on ${commitIn(review, check.commit)}`;
  return section(title, [`$ ${check.command}`, check.detail, check.output].filter(Boolean).join("\n"));
}

function findings(review: Review): string[] {
  const { reviewer } = review;
  if (!reviewer.commit) return [];
  if (!reviewer.text) return heading(`The reviewer found nothing in ${commitIn(review, reviewer.commit)}`);
  const given = reviewer.wentToTheAuthor ? ", which the agent was given" : "";
  return section(`The reviewer's findings in ${commitIn(review, reviewer.commit)}${given}`, reviewer.text);
}

function heading(title: string): string[] {
  return title ? ["", `## ${title}`] : [];
}

/** The text is indented and marked, so that it can pass neither for a heading nor for a line of the diff. */
function section(title: string, text: string): string[] {
  if (!text) return [];
  const lines = text.trimEnd().split(/\r?\n/);
  return [...heading(title), ...lines.map((it) => `│ ${oneLine(it)}`)];
}

function diff(patch: string): PageLine[] {
  return readPatch(patch).flatMap((line): PageLine[] => {
    if (line.kind === "code") {
      const { place, sign } = line;
      return [
        { text: `${String(place.number).padStart(5)} ${sign} ${oneLine(place.code.replace(/\r$/, "␍"))}`, place },
      ];
    }
    if (line.kind === "file") return [{ text: "" }, { text: `### ${oneLine(line.text)}` }];
    return [{ text: `    ${line.kind === "hunk" ? "…" : "·"}   ${oneLine(line.text)}`.trimEnd() }];
  });
}

function oneLine(text: string): string {
  return block(text.replaceAll("\n", "\\u{a}"));
}
