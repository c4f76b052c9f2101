import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { type Comment, describePlace, locate } from "../client/comments";
import { short } from "../client/page";
import { line } from "../client/text";
import type { Page, Pages } from "./pages";

/** A stored comment in the editor. Its body is a plain string, which the editor does not read as Markdown. */
class Note implements vscode.Comment {
  readonly author = { name: "You" };
  readonly label = "not sent yet";
  mode = vscode.CommentMode.Preview;
  contextValue = "saved";
  body: string;

  constructor(
    readonly page: Page,
    readonly thread: vscode.CommentThread,
    readonly comment: Comment,
  ) {
    this.body = comment.text;
  }
}

/** Shows each stored comment of the open reviews as a thread of its own, and stores what the user writes. */
export class Threads {
  private readonly controller = vscode.comments.createCommentController("git-pcc", "git-pcc review");
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChange = this.changed.event;
  private notes: Note[] = [];

  constructor(private readonly pages: Pages) {
    this.controller.options = { prompt: "Comment on this line", placeHolder: "What should the agent change here?" };
    this.controller.commentingRangeProvider = {
      provideCommentingRanges: ({ uri }) => commentableRanges(pages.find(uri)),
    };
  }

  /** Makes the threads agree with the open pages and their stored comments. */
  update(): void {
    const stale = new Set(this.notes);
    const current: Note[] = [];
    for (const page of this.pages.open()) {
      for (const comment of page.drafts.read().comments) {
        const isSame = (it: Note) => it.page === page && it.comment.id === comment.id;
        const note = this.notes.find(isSame) ?? this.createNote(page, comment);
        stale.delete(note);
        current.push(note.comment.text === comment.text ? note : display(new Note(page, note.thread, comment)));
      }
    }
    for (const note of stale) note.thread.dispose();
    this.notes = current;
    this.changed.fire(undefined);
  }

  /** A comment on several lines belongs to the last, below which the editor shows it. */
  add({ thread, text }: vscode.CommentReply): void {
    const page = this.pages.find(thread.uri);
    const place = page?.lines[thread.range?.end.line ?? -1]?.place;
    if (!page || !place) throw new Error("this is no line of an open review; comment on a numbered line of the change");
    page.drafts.put({ id: randomUUID(), commit: page.review.commit, place, text });
    page.drafts.setShown({ folder: page.folder, review: page.review });
    thread.dispose();
    this.update();
  }

  edit(note: unknown): void {
    if (note instanceof Note) display(note, vscode.CommentMode.Editing);
  }

  save(note: unknown): void {
    if (!(note instanceof Note)) return;
    note.page.drafts.put({ ...note.comment, text: note.body });
    this.stopEditing(note);
    this.update();
  }

  stopEditing(note: unknown): void {
    if (!(note instanceof Note)) return;
    note.body = note.comment.text;
    display(note);
  }

  delete(note: unknown): void {
    if (!(note instanceof Note)) return;
    note.page.drafts.remove([note.comment.id]);
    this.update();
  }

  isEditing(page: Page): boolean {
    return this.notes.some((it) => it.page === page && it.mode === vscode.CommentMode.Editing);
  }

  dispose(): void {
    this.controller.dispose();
  }

  /** An outdated comment goes below the page's first line. */
  private createNote(page: Page, comment: Comment): Note {
    const index = locate(comment, page.review, page.lines);
    const place = page.lines[index ?? 0]?.place;
    const thread = this.controller.createCommentThread(page.uri, new vscode.Range(index ?? 0, 0, index ?? 0, 0), []);
    thread.label = line(
      place
        ? `On ${describePlace(place)}`
        : `Outdated: on ${describePlace(comment.place)} in ${short(comment.commit)}: ${comment.place.code.trim()}`,
    );
    thread.canReply = false;
    thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    return display(new Note(page, thread, comment));
  }
}

function display(note: Note, mode = vscode.CommentMode.Preview): Note {
  note.mode = mode;
  note.contextValue = mode === vscode.CommentMode.Editing ? "editing" : "saved";
  note.thread.comments = [note];
  return note;
}

/** Returns a range for each hunk. */
function commentableRanges(page: Page | undefined): vscode.Range[] {
  const lines = page?.lines ?? [];
  const ranges: vscode.Range[] = [];
  let start = 0;
  for (const [index, { place }] of lines.entries()) {
    if (!place) start = index + 1;
    else if (!lines[index + 1]?.place) ranges.push(new vscode.Range(start, 0, index, 0));
  }
  return ranges;
}
