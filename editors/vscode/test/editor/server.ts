// code-server with the packed extension, on loopback in a scratch home, and a browser that can reach nothing else.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright";
import { type Scratch, TARGET, until } from "../scratch";
import { SCREENSHOTS, Workbench } from "./workbench";

const SETTINGS = {
  "telemetry.telemetryLevel": "off",
  "workbench.startupEditor": "none",
  "workbench.colorTheme": "Default Dark Modern",
  "workbench.tips.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "security.workspace.trust.startupPrompt": "never",
  "security.workspace.trust.banner": "never",
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.autoCheckUpdates": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.openRepositoryInParentFolders": "never",
};

export async function startEditor(it: Scratch, prefix: string, browserPath: string) {
  const [data, password, log] = [
    join(it.env.HOME, ".local/share/code-server"),
    randomUUID(),
    join(it.root, "editor.log"),
  ];
  it.write(data, { "User/settings.json": JSON.stringify(SETTINGS), "Machine/settings.json": "{}" });
  it.write(it.env.HOME, {
    // Extensions get the PATH of a login shell.
    ".profile": `export PATH='${it.env.PATH}'\n`,
    ".config/code-server/config.yaml": `bind-addr: 127.0.0.1:0\nauth: password\npassword: ${password}\n`,
  });
  // Not through conda's wrapper, which would stay between us and the process to end.
  const server = `'${prefix}/bin/node' '${prefix}/share/code-server/out/node/entry.js'`;
  const launcher = it.script(
    join(it.root, "editor"),
    `EXTENSIONS_GALLERY={} exec ${server} --disable-telemetry --disable-update-check "$@" >>'${log}' 2>&1`,
  );
  execFileSync(launcher, ["--install-extension", join(TARGET, "vscode/git-pcc.vsix")], { env: it.env });
  // In a group of its own, since the host of a closed window's extensions outlives the server.
  const child = spawn(launcher, { env: it.env, stdio: "ignore", detached: true });
  const { pid } = child;
  assert.ok(pid);
  child.unref();
  const killGroup = () => process.kill(-pid, "SIGKILL");
  process.on("exit", killGroup);
  const address = () =>
    existsSync(log) && readFileSync(log, "utf8").match(/listening on (http:\/\/127\.0\.0\.1:\d+)/)?.[1];
  await until("the editor listens", address);

  const browser = await chromium.launch({
    executablePath: browserPath,
    env: it.env,
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const context = await browser.newContext({ viewport: { width: 1100, height: 620 }, colorScheme: "dark" });
  context.setDefaultTimeout(60_000);
  return {
    async stop(): Promise<void> {
      await browser.close();
      process.off("exit", killGroup);
      killGroup();
    },
    async open(kind: "folder" | "workspace", path: string): Promise<Workbench> {
      await context.request.post(`${address()}/login`, { form: { password }, maxRedirects: 0 });
      const page = await context.newPage();
      await page.goto(`${address()}/?${kind}=${path}`);
      return new Workbench(page).ready();
    },
    async keepEvidence(): Promise<void> {
      cpSync(log, join(SCREENSHOTS, "editor.log"));
      cpSync(join(data, "logs"), join(SCREENSHOTS, "logs"), { recursive: true });
      await context
        .pages()
        .at(-1)
        ?.screenshot({ path: join(SCREENSHOTS, "failure.png") });
    },
    setProgramPath(path: string): void {
      it.write(data, { "Machine/settings.json": JSON.stringify({ "git-pcc.path": path }) });
    },
  };
}
