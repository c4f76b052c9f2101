import { realpathSync } from "node:fs";
import { join, relative } from "node:path";
import * as vscode from "vscode";
import { Client } from "../client/client";
import { commonDirOf } from "../client/gitdir";
import { Monitor } from "../client/monitor";
import { Program } from "../client/program";

const REMEDIES = {
  trust: "git-pcc runs nothing in a workspace that you have not trusted",
  program: "git-pcc was not found; install it, or give its absolute path in the setting git-pcc.path",
  repository: "no folder of a git repository is open",
};

/** A monitor for each repository that this window has open. Every use of git-pcc begins here, behind the trust check. */
export class Repositories {
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChange = this.changed.event;
  private readonly byKey = new Map<string, Monitor>();
  private folders: { shown: string; real: string; key: string }[] = [];
  private lacks?: keyof typeof REMEDIES;

  get monitors(): Monitor[] {
    return [...this.byKey.values()];
  }

  /** For a command, which must say why it can do nothing. */
  require(): Monitor[] {
    if (this.lacks) throw new Error(REMEDIES[this.lacks]);
    return this.monitors;
  }

  /** Looks again for the program and the repositories, and then at each of them. */
  refresh(when: "soon" | "now" = "soon"): void {
    const program = vscode.workspace.isTrusted ? Program.find(programSetting(), process.env) : undefined;
    for (const monitor of this.byKey.values()) if (program) monitor.refresh(when);
    this.folders = program ? this.monitorFolders(program) : [];
    for (const [key, monitor] of this.byKey) {
      if (this.folders.some((it) => it.key === key)) continue;
      monitor.stop();
      this.byKey.delete(key);
      this.changed.fire(undefined);
    }
    if (!vscode.workspace.isTrusted) this.lacks = "trust";
    else if (!program) this.lacks = "program";
    else this.lacks = this.byKey.size ? undefined : "repository";
    void vscode.commands.executeCommand("setContext", "git-pcc.lacks", this.lacks);
  }

  /** A path as git-pcc spells it, where a folder was opened through a link. */
  realPath(path: string): string {
    const folder = this.folders.find((it) => path === it.shown || path.startsWith(`${it.shown}/`));
    return folder ? join(folder.real, relative(folder.shown, path)) : path;
  }

  dispose(): void {
    for (const monitor of this.byKey.values()) monitor.stop();
  }

  /** Folders of one repository share the monitor of the first. */
  private monitorFolders(program: Program) {
    const keys = new Map<string, string>();
    return (vscode.workspace.workspaceFolders ?? []).flatMap(({ uri }) => {
      const commonDir = uri.scheme === "file" && commonDirOf(uri.fsPath);
      if (!commonDir) return [];
      const real = realpathSync(uri.fsPath);
      const key = keys.get(commonDir) ?? [program.path, commonDir, real].join("\0");
      keys.set(commonDir, key);
      if (!this.byKey.has(key)) {
        const onChange = () => this.changed.fire(undefined);
        this.byKey.set(
          key,
          new Monitor(new Client(program, real), commonDir, onChange, () => vscode.window.state.focused),
        );
      }
      return [{ shown: uri.fsPath, real, key }];
    });
  }
}

/** The user's own value: no workspace chooses what is run. */
function programSetting(): string {
  const value = vscode.workspace.getConfiguration("git-pcc").inspect<unknown>("path")?.globalValue;
  return typeof value === "string" ? value.trim() : "";
}
