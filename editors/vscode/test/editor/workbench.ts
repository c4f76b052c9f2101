import assert from "node:assert/strict";
import { join } from "node:path";
import type { Locator, Page } from "playwright";
import { TARGET, until } from "../scratch";

export const SCREENSHOTS = join(TARGET, "vscode/screenshots");
export const SIDEBAR = ".sidebar";
export const DIALOG = ".monaco-dialog-box";
export const TOAST = ".notifications-toasts";
export const EDITOR = ".part.editor .view-lines";
export const PANEL = ".part.panel .view-lines";
export const HOVER = ".monaco-hover";
/** What an agent might write, and what must never become a link. */
export const LINK = "[click](command:workbench.action.closeWindow)";

/** One window of the editor, used as a person would. */
export class Workbench {
  constructor(readonly page: Page) {}

  async ready(): Promise<this> {
    await this.activity().waitFor();
    return this;
  }

  activity(): Locator {
    return this.page.locator(".activitybar .action-item", { has: this.page.locator('[aria-label^="git-pcc"]') });
  }

  async command(title: string): Promise<void> {
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-box input").fill(`>${title}`);
    await this.pick(title);
  }

  async pick(text: string): Promise<void> {
    const label = this.page.getByText(text, { exact: true });
    await this.page.locator(".quick-input-list .monaco-list-row", { has: label }).first().click();
  }

  /** Fills the open input box, and confirms it. */
  async enter(text: string): Promise<void> {
    await this.page.locator(".quick-input-box input").fill(text);
    await this.page.keyboard.press("Enter");
  }

  /** Scrolls down to the line of a review that has this code, and comments on it with the + in the margin. */
  async comment(code: string, text: string): Promise<void> {
    const line = this.page
      .locator(`${EDITOR} .view-line`)
      .filter({ hasText: /^\s*\d+\s/ })
      .filter({ hasText: code })
      .first();
    const editor = await this.page.locator(".part.editor").boundingBox();
    assert.ok(editor);
    await until(`${code} is in view`, async () => {
      const box = (await line.count()) ? await line.boundingBox() : null;
      if (box && box.y < editor.y + editor.height * 0.6) return true;
      await this.page.mouse.move(editor.x + editor.width - 5, editor.y + 100);
      await this.page.mouse.wheel(0, 100);
      return false;
    });
    await this.page.waitForTimeout(500);
    await line.hover();
    await this.page.locator(".comment-range-glyph.line-hover").first().click();
    await this.page.locator(".review-widget .comment-form .monaco-editor:visible").click();
    await this.page.keyboard.type(text);
    await this.page.locator(".review-widget").getByRole("button", { name: "Add Comment" }).click();
    await this.page.locator(".review-widget .comment-body", { hasText: text }).waitFor();
  }

  async commentButton(text: string, button: string): Promise<void> {
    const comment = this.page.locator(".review-widget .review-comment", { hasText: text });
    await comment.hover();
    await comment.getByRole("button", { name: button }).click();
  }

  row(label: string): Locator {
    return this.page.locator(".sidebar .monaco-list-row", { has: this.page.getByText(label, { exact: true }) }).first();
  }

  async rowButton(label: string, button: string): Promise<void> {
    await this.row(label).hover();
    await this.row(label).getByRole("button", { name: button }).click();
  }

  async sees(selector: string, text: RegExp): Promise<void> {
    const read = async () => (await this.page.locator(selector).allInnerTexts()).join("\n").replace(/\s+/g, " ");
    await until(`${selector} has ${text}`, async () => text.test(await read())).catch(async (error) =>
      assert.fail(`${error.message}; it has: ${await read()}`),
    );
  }

  /** A file's badge in the explorer, which is drawn by a style. */
  async seesBadge(label: string, badge: string): Promise<void> {
    const read = () =>
      this.row(label)
        .locator(".monaco-icon-label")
        .evaluate((it) => getComputedStyle(it, "::after").content);
    await until(`${label} has the badge ${badge}`, async () => (await read()).includes(badge));
  }

  /** In a dialog or a notification. */
  async press(button: string): Promise<void> {
    const buttons = this.page.locator(".monaco-dialog-box .monaco-button, .notifications-toasts .monaco-button");
    await buttons
      .filter({ hasText: new RegExp(`^${button}$`) })
      .first()
      .click();
  }

  /** Returns the window that the action opens. */
  async opens(action: () => Promise<unknown>): Promise<Workbench> {
    const [page] = await Promise.all([this.page.context().waitForEvent("page"), action()]);
    return new Workbench(page).ready();
  }

  async shoot(name: string): Promise<void> {
    await this.page.screenshot({ path: join(SCREENSHOTS, `${name}.png`), animations: "disabled" });
  }
}
