import { compileGlob } from "./glob";
import type { Claim, Finding } from "./reports";
import { lines } from "./text";
import { claimSentence, findingSentence } from "./wording";

/** The gravest first. `inside` is a folder that holds a conflict. */
const KINDS = ["conflict", "exclusive", "break", "advisory", "own", "inside"] as const;

export interface Mark {
  kind: (typeof KINDS)[number];
  tooltip: string;
}

function add<T>(map: Map<string, T[]>, key: string, item: T): void {
  const items = map.get(key) ?? [];
  map.set(key, items);
  items.push(item);
}

/** The folders that hold a path, up to the root, which is `.`. */
function foldersOf(path: string): string[] {
  const names = path.split("/").slice(0, -1);
  return path === "." ? [] : [".", ...names.map((_, at) => names.slice(0, at + 1).join("/"))];
}

/** What the claims and the forecast say of each path. Indexed, since a session may hold 50,000 claims. */
export class Marks {
  private readonly claims = new Map<string, Claim[]>();
  private readonly globs: { claim: Claim; matches: (path: string) => boolean }[] = [];
  private readonly findings = new Map<string, Finding[]>();
  private readonly foldersWithConflicts = new Set<string>();

  constructor(claims: Claim[], findings: Finding[]) {
    for (const claim of claims) {
      if (claim.form === "glob") this.globs.push({ claim, matches: compileGlob(claim.path) });
      else add(this.claims, claim.path, claim);
    }
    for (const finding of findings) {
      for (const path of new Set([finding.path, finding.otherPath])) add(this.findings, path, finding);
      if (finding.isConflict) for (const folder of foldersOf(finding.path)) this.foldersWithConflicts.add(folder);
    }
  }

  /** `path` is from the root of the worktree of `viewer`, whose own claims are no warning to it. */
  of(path: string, viewer: string): Mark | undefined {
    const claims = [
      ...[path, ...foldersOf(path)].flatMap((it) => this.claims.get(it) ?? []),
      ...this.globs.filter((it) => it.matches(path)).map((it) => it.claim),
    ];
    const ofClaim = (claim: Claim): Mark => ({
      kind: claim.session === viewer ? "own" : claim.mode === "exclusive" ? "exclusive" : "advisory",
      tooltip: claimSentence(claim),
    });
    const ofFinding = (it: Finding): Mark => ({
      kind: it.isConflict ? "conflict" : "break",
      tooltip: findingSentence(it),
    });
    const marks = [...(this.findings.get(path) ?? []).map(ofFinding), ...claims.map(ofClaim)];
    if (this.foldersWithConflicts.has(path)) marks.push({ kind: "inside", tooltip: "Holds a coming conflict" });
    marks.sort((one, other) => KINDS.indexOf(one.kind) - KINDS.indexOf(other.kind));
    return marks[0] && { kind: marks[0].kind, tooltip: lines(marks.map((it) => it.tooltip)) };
  }
}
