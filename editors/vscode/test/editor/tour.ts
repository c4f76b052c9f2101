// Uses every part of the packed extension in a real editor. Takes code-server's prefix and Chromium's path.

import assert from "node:assert/strict";
import { existsSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { BINARY, type Scratch, scenario, until } from "../scratch";
import { REVIEW_STEPS } from "./reviewing";
import { startEditor } from "./server";
import { DIALOG, EDITOR, HOVER, LINK, PANEL, SCREENSHOTS, SIDEBAR, TOAST, type Workbench } from "./workbench";

type Editor = Awaited<ReturnType<typeof startEditor>>;
type Stage = Awaited<ReturnType<typeof furnish>> & { it: Scratch; editor: Editor; window: Workbench };

async function furnish(it: Scratch) {
  const planted = it.script(join(it.root, "planted"), `touch '${it.root}/planted-ran'`);
  it.write(it.main, {
    ".vscode/settings.json": JSON.stringify({ "git-pcc.path": planted }),
    ".git/info/exclude": ".vscode",
  });
  const [checkout, fees] = [it.sessionWithFee("checkout", 2), it.sessionWithFee("fees", 3)];
  const agents = { checkout: it.agent(checkout, 1.37), fees: it.agent(fees, 0.42) };
  agents.checkout.fire("UserPromptSubmit");
  agents.fees.fire("UserPromptSubmit");
  it.write(checkout, { "src/coupons.py": "def apply(code):\n    return find(code)\n" });
  it.pcc(checkout, "claim", "--exclusive", "migrations/*.sql", "-m", `adding orders ${LINK}`);
  it.pcc(fees, "claim", "src/cart.py::empty");
  it.session("rename", { "src/users.py": "def lookup(name):\n    return name\n" });
  it.sandbox("docs", "echo 'Prices are in cents.' >>README.md; echo wrote the docs");
  await it.startSandbox("tests", "echo 12 tests passed");
  return { agents, fees };
}

const STEPS: Record<string, (stage: Stage) => Promise<void>> = {
  async "runs nothing until the workspace is trusted"({ it, window }) {
    await window.activity().click();
    await window.sees(SIDEBAR, /runs nothing in a workspace/);
    await window.command("git-pcc: Land All Sessions…");
    await window.sees(TOAST, /runs nothing in a workspace/);
    assert.deepEqual(it.calls(), []);
    await window.shoot("untrusted");
    await window.command("Notifications: Clear All Notifications");
    await window.page.locator(SIDEBAR).getByText("Manage Workspace Trust").click();
    await window.page
      .locator(".workspace-trust-editor")
      .getByRole("button", { name: /^Trust/ })
      .first()
      .click();
    await window.sees(SIDEBAR, /checkout.*working · \$1\.37 · ↑1 ±1/);
    await window.page.keyboard.press("Escape");
    await window.command("View: Close All Editors");
  },

  async "puts a session that needs you first, unasked"({ agents, window }) {
    await window.sees(SIDEBAR, /SESSIONS docs/i);
    agents.fees.fire("PermissionRequest");
    await window.sees(`${SIDEBAR} .monaco-list-row[data-index="0"]`, /^fees ?needs you · \$0\.42/);
    await until("the icon counts it", async () => (await window.activity().innerText()).trim() === "1");
    await window.row("fees").hover();
    await window.sees(HOVER, /pcc\/fees, meant for main/);
    await window.shoot("sessions");
  },

  async "shows diffs"({ window }) {
    await window.row("price.py::fee").click();
    await window.sees(EDITOR, /- return 1 \+ return 3/);
    await window.command("git-pcc: Show Diff");
    await window.sees(".quick-input-list", /^fees ?needs you/);
    await window.shoot("picker");
    await window.pick("tests");
    await window.sees(TOAST, /tests has no changes yet/);
    await window.command("Notifications: Clear All Notifications");
    await window.rowButton("checkout", "Show Diff");
    await window.sees(EDITOR, /\+def apply/);
    await window.shoot("diff");
  },

  async "marks files, with no link in a tooltip"({ window }) {
    await window.row("migrations/*.sql").hover();
    await window.sees(HOVER, /adding orders \[click\]/);
    assert.equal(await window.page.locator(`${HOVER} a`).count(), 0);
    await window.command("View: Show Explorer");
    await window.row("src").click();
    await window.row("price.py").waitFor();
    await window.row("migrations").click();
    const badges = { "price.py": "!!", "users.py": "!?", "1.sql": "■", "cart.py": "□" };
    for (const [file, badge] of Object.entries(badges)) await window.seesBadge(file, badge);
    const label = window.row("1.sql").locator(".monaco-icon-label");
    const tooltip = (await label.getAttribute("aria-label")) || (await label.getAttribute("title"));
    assert.match(tooltip ?? "", /checkout claims migrations\/\*\.sql \(exclusive\)/);
    await window.shoot("badges");
  },

  async "notices a saved file"({ it, window }) {
    await window.row("cart.py").click();
    await window.sees(EDITOR, /def empty/);
    await window.page.locator(EDITOR).click();
    await window.page.keyboard.type("# draft");
    await window.activity().click();
    await window.command("File: Save");
    await window.sees(SIDEBAR, /main ?ready · ±1 · this window/);
    it.git(it.main, "checkout", ".");
    await window.sees(SIDEBAR, /main ?ready · this window/);
    await window.command("View: Close All Editors");
  },

  async "follows logs"({ it, window }) {
    await window.rowButton("tests", "Show Sandbox Logs");
    await window.sees(PANEL, /12 tests passed/);
    await window.shoot("logs");
    it.pcc(it.main, "stop", "tests");
    await window.sees(SIDEBAR, /tests ?stopped/);
    await window.command("git-pcc: Show Sandbox Logs");
    await window.pick("docs");
    await window.sees(PANEL, /wrote the docs/);
  },

  async "opens worktrees in new windows"({ fees, window }) {
    const second = await window.opens(() => window.row("fees").click());
    assert.equal(new URL(second.page.url()).searchParams.get("folder"), fees);
    await second.page.close();
    await window.command("git-pcc: Open Worktree in New Window");
    await window.pick("docs");
    await window.sees(DIALOG, /A sandbox has worked in docs/);
    await window.shoot("open-sandboxed");
    const third = await window.opens(() => window.press("Open"));
    assert.match(third.page.url(), /shop\.pcc(\/|%2F)docs$/);
    await third.page.close();
  },

  async "lands only after a confirmation, and undoes it"({ it, window }) {
    const commits = () => it.git(it.main, "rev-list", "--count", "main");
    it.pcc(it.main, "config", "set", "land.check", "test -e README.md");
    await window.rowButton("docs", "Land Session…");
    await window.sees(DIALOG, /Land docs on main\? docs: 1 commit for main Check: test -e README.md/);
    await window.press("Cancel");
    await window.command("git-pcc: Land Session…");
    await window.pick("docs");
    await window.sees(DIALOG, /Land docs on main\?/);
    assert.equal(commits(), "1");
    await window.press("Land");
    await window.sees(TOAST, /docs landed on main \(1 commit, checked\)/);
    await window.sees(SIDEBAR, /docs ?merged/);
    assert.equal(commits(), "2");
    await window.shoot("landed");
    await window.press("Undo");
    await window.sees(TOAST, /The landing is undone/);
    assert.equal(commits(), "1");
  },

  async "lands all, and tells what failed"({ it, window }) {
    it.pcc(it.main, "config", "set", "land.check", `grep -q find src/users.py || { echo '${LINK}'; false; }`);
    await window.command("Notifications: Clear All Notifications");
    await window.page.locator(SIDEBAR).hover();
    await window.page.locator(SIDEBAR).getByRole("button", { name: "Land All Sessions…" }).click();
    await window.sees(DIALOG, /Land 2 sessions on main\?.*checkout did not land/);
    assert.equal(await window.page.locator(`${DIALOG} .dialog-message-container a`).count(), 0);
    await window.shoot("land-all");
    await window.press("Squash");
    await window.sees(TOAST, /rename did not land.*docs landed/);
    await window.shoot("set-aside");
    await window.press("Show Output");
    await window.sees(PANEL, /rename did not land/);
    await window.shoot("land-output");
    assert.equal(it.git(it.main, "diff", "--name-only", "main~", "main"), "README.md");
  },

  async "makes no link of a file's name in a notification"({ it, window }) {
    it.session("odd", { [LINK]: "theirs\n" });
    await window.rowButton("odd", "Land Session…");
    await window.sees(DIALOG, /Land odd on main\?/);
    it.write(it.main, { [LINK]: "mine\n" });
    await window.press("Land");
    await window.sees(TOAST, /odd did not land.*\[click\]/);
    assert.equal(await window.page.locator(`${TOAST} .notification-list-item-message a`).count(), 0);
    await window.command("Notifications: Clear All Notifications");
  },

  async "notices an agent that was killed"({ agents, window }) {
    agents.fees.process.kill("SIGKILL");
    await window.sees(SIDEBAR, /fees ?ended/);
    await until("the icon's count is gone", async () => (await window.activity().innerText()).trim() === "");
  },

  async "says that git-pcc is missing, and takes only the user's own path"({ it, editor, window }) {
    renameSync(it.program, `${it.program}.away`);
    await window.command("git-pcc: Refresh");
    await window.sees(SIDEBAR, /The git-pcc program was not found/);
    await window.shoot("missing");
    await window.page.locator(SIDEBAR).getByText("Set the Path").click();
    await window.sees(".settings-editor", /The absolute path of the git-pcc program/);
    editor.setProgramPath(BINARY);
    await window.sees(SIDEBAR, /checkout ?working/);
    assert.ok(!existsSync(join(it.root, "planted-ran")));
  },

  async "shows several repositories, one of them through a link"({ it, editor, window }) {
    const [other, link, file] = [join(it.root, "blog"), join(it.main, ".vscode/link"), ".vscode/all.code-workspace"];
    it.git(it.root, "clone", it.main, other);
    it.pcc(other, "claim", "README.md");
    symlinkSync(other, link);
    it.write(it.main, { [file]: JSON.stringify({ folders: [{ path: link }, { path: join(it.main, "src") }] }) });
    await window.page.close();
    const both = await editor.open("workspace", join(it.main, file));
    await both.seesBadge("README.md", "✓");
    await both.activity().click();
    await both.sees(SIDEBAR, /blog main.*shop .*checkout/);
    await both.shoot("two-repositories");
  },
};

scenario("the extension in a real editor", async (it) => {
  const [prefix = "", browserPath = ""] = process.argv.slice(2);
  rmSync(SCREENSHOTS, { recursive: true, force: true });
  const furnished = await furnish(it);
  const editor = await startEditor(it, prefix, browserPath);
  try {
    const window = await editor.open("folder", it.main);
    for (const [name, step] of Object.entries(STEPS)) {
      await step({ ...furnished, it, editor, window });
      console.log(`It ${name}.`);
    }
    // Those steps have moved the program away, and closed the window.
    renameSync(`${it.program}.away`, it.program);
    editor.setProgramPath(it.program);
    const reviewing = await editor.open("folder", it.main);
    for (const [name, step] of Object.entries(REVIEW_STEPS)) {
      await step({ it, window: reviewing });
      console.log(`It ${name}.`);
    }
  } catch (error) {
    await editor.keepEvidence();
    throw error;
  } finally {
    await editor.stop();
  }
});
