// Makes what agents and branches say safe to show.

/** Controls, and characters that reorder the text around them. */
const HIDDEN = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;
const MAX_LINE = 500;

function spelledOut(letter: string): string {
  return `\\u{${letter.charCodeAt(0).toString(16)}}`;
}

/** For a document, in which a reviewer must see all that is there. */
export function block(text: string): string {
  return text.replace(HIDDEN, (letter, at: number) =>
    letter === "\n" || letter === "\t" || text.startsWith("\r\n", at) ? letter : spelledOut(letter),
  );
}

/** For a label, a tooltip or a message, where the editor makes a link of `[…](command:…)` and an icon of `$(…)`. */
export function line(text: string): string {
  return paragraph(text.length > MAX_LINE ? `${text.slice(0, MAX_LINE)}…` : text);
}

/** Like `line`, for a text that must be read to its end. */
export function paragraph(text: string): string {
  return text.replace(HIDDEN, spelledOut).replace(/([\]$])\(/g, "$1\u200b(");
}

/** A list with one item a line, so that no item can pose as two. */
export function lines(items: string[], most = 12): string {
  const rest = items.length > most ? [`and ${items.length - most} more`] : [];
  return [...items.slice(0, most), ...rest].map(line).join("\n");
}

/** An identifier from JSON as prose, which also serves for those of a newer git-pcc. */
export function words(identifier: string): string {
  return identifier.replaceAll("_", " ");
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

export function dollars(amount: number): string {
  return `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
