// The user's comments on a review: where each belongs on a page, and the one text in which git-pcc takes them.

import type { Client } from "./client";
import type { Drafts } from "./drafts";
import { type PageLine, pageOf, short } from "./page";
import type { Place } from "./patch";
import type { Review } from "./reports";

export interface Comment {
  id: string;
  /** The commit that was shown when the comment was written. */
  commit: string;
  place: Place;
  text: string;
}

/**
 * Returns the index of the line that a comment is about. After the work has changed, that is the only line of the file
 * with the same code, on the same side. If there is no such line, the comment is outdated and has no index.
 */
export function locate({ commit, place }: Comment, review: Review, page: PageLine[]): number | undefined {
  const isAlike = (other?: Place) =>
    other?.path === place.path &&
    other.isRemoved === place.isRemoved &&
    other.code === place.code &&
    (commit !== review.commit || other.number === place.number);
  const found = page.flatMap((line, index) => (isAlike(line.place) ? [index] : []));
  return found.length === 1 ? found[0] : undefined;
}

export function describePlace({ path, number, isRemoved }: Place): string {
  return `${isRemoved ? "removed line" : "line"} ${number} of ${path}`;
}

/** Sends the stored comments and the remark as one prompt. They stay stored unless they are delivered. */
export async function requestChanges(client: Client, review: Review, drafts: Drafts): Promise<string> {
  const { remark, comments } = drafts.read();
  const outcome = await client.requestChanges(review, textOf(review, remark, comments));
  drafts.remove(comments.map((it) => it.id));
  drafts.setRemark("");
  return outcome;
}

function textOf(review: Review, remark: string, comments: Comment[]): string {
  const page = pageOf(review);
  const general = remark.trim() ? [asPlainText(remark)] : [];
  const placed: { index: number; text: string }[] = [];
  for (const comment of comments) {
    const index = locate(comment, review, page) ?? -1;
    const place = page[index]?.place;
    if (place && !place.path.includes("\n")) {
      const start = `${place.path}:${place.isRemoved ? "-" : ""}${place.number}:`;
      placed.push({ index, text: `${start} ${asPlainText(comment.text)}` });
    } else {
      const where = `On ${describePlace(comment.place)} as of commit ${short(comment.commit)}, which read:`;
      general.push(asPlainText(`${where}\n> ${comment.place.code}\n${comment.text}`));
    }
  }
  placed.sort((one, other) => one.index - other.index);
  return [...general, ...placed.map((it) => it.text)].join("\n\n");
}

/** Indents each line that git-pcc could take for the start of another comment, such as a pasted compiler error. */
function asPlainText(text: string): string {
  return text.replace(/^(?=.*:-*\+?\d+([: ]|$))/gm, " ");
}
