import * as vscode from "vscode";
import { Drafts, digest, type Shown } from "../client/drafts";
import { type PageLine, pageOf } from "../client/page";
import { line } from "../client/text";

const SCHEME = "git-pcc-review";
const GONE = "This review is no longer open. Run “git-pcc: Review” again.\n";

export interface Page extends Shown {
  uri: vscode.Uri;
  lines: PageLine[];
  drafts: Drafts;
}

/**
 * Shows reviews as read-only documents. A page never changes, so what is approved is what was read. A URI only names
 * a page that a command has made, and never runs anything.
 */
export class Pages {
  private readonly byQuery = new Map<string, Page>();
  private readonly provider = vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
    provideTextDocumentContent: (uri) => {
      const page = this.find(uri);
      return page ? page.lines.map((it) => `${it.text}\n`).join("") : GONE;
    },
  });

  constructor(private readonly storage: string) {}

  /** Shows a review in place of any earlier page of its session. */
  async show(shown: Shown): Promise<void> {
    const drafts = new Drafts(this.storage, digest([shown.folder, shown.review.name]));
    drafts.setShown(shown);
    const page = this.remember(shown, drafts);
    await vscode.window.showTextDocument(page.uri, { preview: false });
    await this.closeWhere((query) => query.startsWith(drafts.key) && query !== page.uri.query);
  }

  /** The editor does not bring such pages back after a reload, so this opens those that have unsent comments. */
  async restore(folders: string[]): Promise<void> {
    for (const drafts of Drafts.all(this.storage)) {
      const { comments, shown } = drafts.read();
      if (comments.length && shown && folders.includes(shown.folder)) await this.show(shown);
    }
  }

  close(page: Page): Promise<void> {
    return this.closeWhere((query) => query === page.uri.query);
  }

  find(uri: vscode.Uri | undefined): Page | undefined {
    return uri?.scheme === SCHEME ? this.byQuery.get(uri.query) : undefined;
  }

  active(): Page | undefined {
    return this.find(uriOf(vscode.window.tabGroups.activeTabGroup.activeTab));
  }

  /** The pages that have a tab. */
  open(): Page[] {
    return [...new Set(tabs().flatMap((tab) => this.find(uriOf(tab)) ?? []))];
  }

  dispose(): void {
    this.provider.dispose();
  }

  private remember(shown: Shown, drafts: Drafts): Page {
    const query = `${drafts.key}-${digest(shown)}`;
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${line(shown.review.name)}.pcc-review`, query });
    const page = this.byQuery.get(query) ?? { ...shown, uri, lines: pageOf(shown.review), drafts };
    this.byQuery.set(query, page);
    return page;
  }

  private async closeWhere(isToClose: (query: string) => boolean): Promise<void> {
    const closing = tabs().filter((tab) => {
      const uri = uriOf(tab);
      return uri?.scheme === SCHEME && isToClose(uri.query);
    });
    await vscode.window.tabGroups.close(closing);
    for (const query of this.byQuery.keys()) if (isToClose(query)) this.byQuery.delete(query);
  }
}

function tabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap((group) => group.tabs);
}

function uriOf(tab: vscode.Tab | undefined): vscode.Uri | undefined {
  return tab?.input instanceof vscode.TabInputText ? tab.input.uri : undefined;
}
