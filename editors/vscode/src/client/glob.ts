// Matches a claim's pattern as git-pcc does. An agent wrote it, so it never becomes a regular expression, which could
// take for ever.

const MAX_ALTERNATIVES = 64;

/** A test of one item, or `null` for any number of items. */
type Part<T> = ((item: T) => boolean) | null;

export function compileGlob(pattern: string): (path: string) => boolean {
  // Everything in a folder includes what its folders hold.
  const whole = pattern.endsWith("/*") ? `${pattern}/**` : pattern;
  const alternatives = expandBraces(whole).map((it) => it.split("/").map(compileName));
  return (path) => alternatives.some((parts) => matches(parts, path.split("/")));
}

function compileName(name: string): Part<string> {
  if (name === "**") return null;
  const parts = (name.match(/\\.|\[[^\]]*\]|./gsu) ?? []).map(compileLetter);
  return (text) => matches(parts, [...text]);
}

function compileLetter(token: string): Part<string> {
  if (token === "*") return null;
  if (token === "?") return () => true;
  if (!token.startsWith("[")) return (letter) => letter === token.replace(/^\\/, "");
  const listed = [...token.slice(1, -1).replace(/^[!^]+/, "")];
  const spans = (letter: string) =>
    listed.some((first, at) => listed[at + 1] === "-" && first <= letter && letter <= (listed[at + 2] ?? ""));
  return (letter) => (listed.includes(letter) || spans(letter)) !== /^\[[!^]/.test(token);
}

function matches<T>(parts: Part<T>[], items: T[]): boolean {
  // For each number of leading items, whether the parts so far can match exactly those.
  let reached = [true, ...items.map(() => false)];
  for (const part of parts) {
    const [before, first] = [reached, reached.indexOf(true)];
    if (first < 0) return false;
    reached = part
      ? [false, ...items.map((item, at) => before[at] === true && part(item))]
      : before.map((_, at) => at >= first);
  }
  return reached[items.length] === true;
}

function expandBraces(pattern: string): string[] {
  const [pending, done] = [[pattern], [] as string[]];
  for (let it = pending.pop(); it !== undefined && done.length < MAX_ALTERNATIVES; it = pending.pop()) {
    const open = [...it.matchAll(/(?<!\\)\{/g)].pop()?.index ?? -1;
    const close = open < 0 ? -1 : it.indexOf("}", open);
    if (close < 0) done.push(it);
    else
      for (const choice of it.slice(open + 1, close).split(","))
        pending.push(it.slice(0, open) + choice + it.slice(close + 1));
  }
  return done;
}
