import assert from "node:assert/strict";
import { join } from "node:path";
import type { Locator, Page } from "playwright";
import { TARGET, until } from "../scratch";

export const SCREENSHOTS = join(TARGET, "vscode/screenshots");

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
