import * as vscode from "vscode";
import type { Client } from "../client/client";
import { requestChanges } from "../client/comments";
import { short, sizeOf } from "../client/page";
import type { Review } from "../client/reports";
import { count, line } from "../client/text";
import { type Page, Pages } from "./pages";
import type { Repositories } from "./repositories";
import { Threads } from "./threads";

/** Opens reviews, and carries out the user's decision on the one that is in front. */
export class Reviews {
  private readonly pages: Pages;
  readonly threads: Threads;
  private readonly approveButton = statusButton("git-pcc.approve", 2);
  private readonly requestButton = statusButton("git-pcc.requestChanges", 1);
  private readonly subscriptions: vscode.Disposable[];
  /** The pages whose comments are on their way, so that a second click does not send them twice. */
  private readonly sending = new Set<Page>();

  constructor(
    private readonly repositories: Repositories,
    storage: string,
  ) {
    this.pages = new Pages(storage);
    this.threads = new Threads(this.pages);
    this.subscriptions = [
      this.pages,
      this.threads,
      this.approveButton,
      this.requestButton,
      this.threads.onDidChange(() => this.showButtons()),
      vscode.window.tabGroups.onDidChangeTabs(() => this.threads.update()),
      vscode.window.tabGroups.onDidChangeTabGroups(() => this.threads.update()),
    ];
  }

  async restore(): Promise<void> {
    await this.pages.restore(this.repositories.monitors.map((it) => it.client.folder));
    this.threads.update();
  }

  async open(client: Client, name: string): Promise<void> {
    const review = await withProgress(`Reading the work of ${name}`, () => client.review(name));
    if (!review.commit) throw new Error(`${name} has landed already; see \`git pcc review ${name}\``);
    await this.pages.show({ folder: client.folder, review });
    this.threads.update();
  }

  /** Offers all work that waits, the riskiest of each repository first. */
  async pick(): Promise<void> {
    const clients = this.repositories.require().map((it) => it.client);
    const itemsOf = async (client: Client) =>
      (await client.waitingReviews()).map((review) => ({
        label: line(review.name),
        description: line(
          [sizeOf(review), titleOf(review), ...(clients.length > 1 ? [client.folder] : [])].join(" · "),
        ),
        detail: line(review.flags.join("; ") || closingWordsOf(review)),
        open: () => this.open(client, review.name),
      }));
    const items = (await withProgress("Finding work to review", () => Promise.all(clients.map(itemsOf)))).flat();
    if (!items.length) {
      void vscode.window.showInformationMessage("Nothing waits for a review.");
      return;
    }
    const item = await vscode.window.showQuickPick(items, { placeHolder: "Review which work? The riskiest is first." });
    await item?.open();
  }

  async approve(uri: unknown): Promise<void> {
    const page = this.pageOf(uri);
    const { review, drafts } = page;
    const client = this.clientOf(page);
    const { comments, remark } = drafts.read();
    if (comments.length || remark) {
      const unsent = comments.length ? count(comments.length, "comment") : "your unsent remark";
      const answer = await vscode.window.showWarningMessage(
        line(`Approve ${review.name}, and discard ${unsent}?`),
        { modal: true, detail: "The agent gets comments only when you choose Request Changes." },
        "Approve and Discard",
      );
      if (!answer) return;
    }
    await withProgress(`Approving ${review.name}`, () => client.approve(review));
    drafts.remove(comments.map((it) => it.id));
    drafts.setRemark("");
    await this.pages.close(page);
    const task = (await client.status()).tasks.find((it) => it.session === review.name);
    const next = task?.nextCommand ? ` Next: ${task.nextCommand}` : "";
    await this.report(`Approved ${review.name} at ${short(review.commit)}.${next}`);
  }

  async requestChanges(uri: unknown): Promise<void> {
    const page = this.pageOf(uri);
    const { review, drafts } = page;
    const client = this.clientOf(page);
    if (this.sending.has(page)) throw new Error("your comments are being sent already; wait for that to end");
    if (this.threads.isEditing(page)) throw new Error("a comment is being edited; save it or cancel that first");
    const draft = drafts.read();
    const amount = count(draft.comments.length, "comment");
    const remark = await vscode.window.showInputBox({
      title: line(`Request changes from ${review.name}`),
      prompt: draft.comments.length
        ? `This sends your ${amount}, with any remark that you add.`
        : "No line has a comment, so say here what should change.",
      placeHolder: "A remark on the work as a whole",
      value: draft.remark,
      ignoreFocusOut: true,
    });
    if (remark === undefined) return;
    drafts.setRemark(remark);
    this.sending.add(page);
    const sending = () => requestChanges(client, review, drafts).finally(() => this.sending.delete(page));
    // The page stays open, since it may have a comment that the user has typed and not yet added.
    await this.report(await withProgress(`Sending your comments to ${review.name}`, sending));
  }

  dispose(): void {
    for (const it of this.subscriptions) it.dispose();
  }

  private async report(outcome: string): Promise<void> {
    this.threads.update();
    this.repositories.refresh("now");
    if (await vscode.window.showInformationMessage(line(outcome), "Review Next")) await this.pick();
  }

  /** A button above a page gives its URI. */
  private pageOf(uri: unknown): Page {
    const page = uri instanceof vscode.Uri ? this.pages.find(uri) : this.pages.active();
    if (!page) throw new Error("no review is in front; open one with “git-pcc: Review”");
    return page;
  }

  private clientOf({ folder }: Page): Client {
    const monitor = this.repositories.require().find((it) => it.client.folder === folder);
    if (!monitor) throw new Error(`${folder} is not open in this window; open it, and review the work there`);
    return monitor.client;
  }

  private showButtons(): void {
    const page = this.pages.active();
    if (!page) {
      this.approveButton.hide();
      this.requestButton.hide();
      return;
    }
    const { length } = page.drafts.read().comments;
    this.approveButton.text = `$(check) Approve ${line(page.review.name)}`;
    this.requestButton.text = `$(request-changes) Request Changes${length ? ` (${count(length, "comment")})` : ""}`;
    this.approveButton.show();
    this.requestButton.show();
  }
}

function titleOf(review: Review): string {
  return review.task.split("\n")[0] || "Its task is not known";
}

function closingWordsOf(review: Review): string {
  const words = review.closingWords.join(" ").replace(/\s+/g, " ");
  return words && `The agent says: ${words}`;
}

function statusButton(command: string, priority: number): vscode.StatusBarItem {
  const item = vscode.window.createStatusBarItem(command, vscode.StatusBarAlignment.Left, priority);
  item.command = command;
  return item;
}

function withProgress<T>(title: string, task: () => Promise<T>): PromiseLike<T> {
  return vscode.window.withProgress({ location: vscode.ProgressLocation.Window, title: line(title) }, task);
}
