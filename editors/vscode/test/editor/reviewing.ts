// The steps of the tour that review and steer agents.

import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { addTask, lastPrompt, work } from "../backlog";
import type { Scratch } from "../scratch";
import { DIALOG, EDITOR, LINK, SIDEBAR, TOAST, type Workbench } from "./workbench";

const THREAD = ".review-widget";
const STATUS = ".statusbar";
const INPUT = ".quick-input-widget";

export const REVIEW_STEPS: Record<string, (stage: { it: Scratch; window: Workbench }) => Promise<void>> = {
  async "shows a question and work that waits, and takes an answer"({ it, window }) {
    await window.activity().click();
    await window.sees(SIDEBAR, /checkout ?working/);
    await window.command("View: Toggle Panel Visibility");
    addTask(it, "cart", `Use a tuple\n$ sed -i 's/\\[\\]/()/' src/cart.py; echo '${LINK} https://example.com'`);
    addTask(it, "currency", `$ echo 'Euros, or ${LINK}?'`);
    work(it, "--check", "test -e README.md");
    await window.sees(SIDEBAR, /cart ?needs you · review.*Waits for your review.*currency ?needs you.*Euros, or/);
    await window.page.locator(SIDEBAR).getByText("Euros, or").click();
    await window.sees(INPUT, /Answer currency.*Euros, or \[click\]/);
    assert.equal(await window.page.locator(`${INPUT} .quick-input-message a`).count(), 0);
    await window.shoot("question");
    await window.enter("Euros");
    await window.sees(TOAST, /Sent to currency, whose agent gets it in its next run/);
    await window.command("Notifications: Clear All Notifications");
  },

  async "gathers comments on both sides of a review, and keeps them through a reload"({ window }) {
    await window.row("Waits for your review").click();
    await window.sees(EDITOR, /# cart at .*Use a tuple.*closing words │ \[click\].*Check passed/);
    assert.equal(await window.page.locator(`${EDITOR} .detected-link`).count(), 0);
    await window.shoot("review");
    await window.comment("def empty", "Never mind.");
    await window.commentButton("Never mind.", "Delete Comment");
    await window.comment("return []", "Callers append to this.");
    await window.comment("return ()", "Use a set.");
    await window.commentButton("Use a set.", "Edit Comment");
    await window.page.locator(`${THREAD} .edit-textarea`).click();
    await window.page.keyboard.press("Control+A");
    await window.page.keyboard.type("Use a list.");
    await window.page.locator(THREAD).getByRole("button", { name: "Save Comment" }).click();
    await window.sees(`${THREAD} .comment-body`, /Use a list/);
    await window.command("Developer: Reload Window");
    await window.page.waitForEvent("load");
    await window.sees(STATUS, /Request Changes \(2 comments\)/);
    await window.sees(THREAD, /On removed line 2 of src\/cart.py.*Callers append/);
    await window.shoot("comments");
  },

  async "keeps comments that were not sent, and then sends them as one prompt"({ it, window }) {
    await window.page.locator(STATUS).getByText("Approve cart").click();
    await window.sees(DIALOG, /Approve cart, and discard 2 comments\?/);
    await window.press("Cancel");
    await window.page.locator(STATUS).getByText("Request Changes").click();
    await window.sees(INPUT, /This sends your 2 comments/);
    chmodSync(it.program, 0o644);
    await window.enter("$ echo '# Carts' >>src/cart.py");
    await window.sees(TOAST, /cannot run/);
    chmodSync(it.program, 0o755);
    await window.command("git-pcc: Refresh");
    await window.command("git-pcc: Request Changes…");
    await window.sees(INPUT, /This sends your 2 comments/);
    await window.page.keyboard.press("Enter");
    await window.sees(TOAST, /Sent to cart/);
    assert.equal(await window.page.locator(THREAD).count(), 0);
    await window.command("Notifications: Clear All Notifications");
    work(it);
    assert.match(lastPrompt(it, "cart"), /# Carts.*cart.py:2 of the file as it was.*Callers.*cart.py:2, .*Use a list/s);
    assert.match(lastPrompt(it, "currency"), /My answer: Euros/);
    // The script would ask its question again in every run.
    it.pcc(it.main, "task", "cancel", "currency");
  },

  async "approves only the commit that it has shown"({ it, window }) {
    await window.command("git-pcc: Approve");
    await window.sees(TOAST, /cart has changed since you looked at it/);
    await window.command("Notifications: Clear All Notifications");
    await window.command("git-pcc: Review");
    await window.sees(".quick-input-list", /cart ?1 file, \+2 -1 · Use a tuple/);
    await window.shoot("waiting");
    await window.pick("cart");
    await window.sees(EDITOR, /Changed since your last look/);
    await window.shoot("since-last-look");
    await window.page.locator(".editor-actions").getByRole("button", { name: "Approve" }).click();
    await window.sees(TOAST, /Approved cart at/);
    work(it);
    assert.match(it.git(it.main, "show", "main:src/cart.py"), /# Carts/);
    await window.command("Notifications: Clear All Notifications");
  },

  async "sends a message, or says that it was not delivered"({ it, window }) {
    await window.command("git-pcc: Send Message…");
    await window.pick("checkout");
    await window.sees(INPUT, /Message to checkout/);
    await window.enter("Coupons expire.");
    await window.sees(TOAST, /Sent to checkout/);
    assert.match(it.pcc(it.main, "inbox", "checkout"), /\(the user\).*\n +Coupons expire/);
    await it.startSandbox("job", "true");
    await window.command("git-pcc: Interrupt with Message…");
    await window.pick("job");
    await window.sees(INPUT, /Interrupt job/);
    await window.enter("Stop.");
    await window.sees(TOAST, /not delivered to job/);
    it.pcc(it.main, "stop", "job");
    await window.command("Notifications: Clear All Notifications");
  },
};
