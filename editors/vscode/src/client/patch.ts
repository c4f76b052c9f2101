// Reads a patch line by line, and says to which file and line each one belongs.

/** One line of a file that a patch shows. */
export interface Place {
  /** The file's path after the change, or before it if the file is deleted. */
  path: string;
  number: number;
  /** Whether the change removes the line, so that its number is that of the earlier file. */
  isRemoved: boolean;
  code: string;
}

export type PatchLine =
  | { kind: "file" | "remark" | "hunk"; text: string }
  | { kind: "code"; sign: string; place: Place };

const HUNK = /^@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)$/s;
const ONLY_FOR_PROGRAMS = /^(index |--- |\+\+\+ |similarity |rename to )/;
const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

export function readPatch(patch: string): PatchLine[] {
  const files = patch.split(/(?<=^|\n)diff --git /).slice(1);
  return files.flatMap((file) => readFile(file.replace(/\n$/, "").split("\n")));
}

function readFile([names = "", ...rest]: string[]): PatchLine[] {
  const path = pathOf(names, rest);
  const lines: PatchLine[] = [{ kind: "file", text: path }];
  let next: { before: number; after: number } | undefined;
  for (const text of rest) {
    const hunk = HUNK.exec(text);
    const sign = text.charAt(0);
    if (hunk) {
      next = { before: Number(hunk[1]), after: Number(hunk[2]) };
      lines.push({ kind: "hunk", text: hunk[3] ?? "" });
    } else if (next && sign !== "\\") {
      const isRemoved = sign === "-";
      const place = { path, number: isRemoved ? next.before : next.after, isRemoved, code: text.slice(1) };
      lines.push({ kind: "code", sign, place });
      if (sign !== "+") next.before += 1;
      if (sign !== "-") next.after += 1;
    } else if (!ONLY_FOR_PROGRAMS.test(text)) {
      lines.push({ kind: "remark", text });
    }
  }
  return lines;
}

function pathOf(names: string, rest: string[]): string {
  const renamed = rest.find((text) => text.startsWith("rename to "));
  if (renamed) return unquote(renamed.slice("rename to ".length));
  // Without a rename, the header has the same path twice, with prefixes of one length.
  return unquote(names.slice((names.length + 1) / 2)).slice("b/".length);
}

/** Git writes an unusual path as a string of C, with an octal escape for each byte that is not ASCII. */
function unquote(path: string): string {
  if (!path.startsWith('"')) return path;
  const bytes = Buffer.from(path.slice(1, -1))
    .toString("latin1")
    .replace(/\\(?:([0-7]{3})|(.))/g, (_, octal: string | undefined, letter: string) =>
      octal ? String.fromCharCode(Number.parseInt(octal, 8)) : (ESCAPES[letter] ?? letter),
    );
  return Buffer.from(bytes, "latin1").toString();
}
