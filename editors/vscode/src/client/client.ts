import type { Program, RunOptions } from "./program";
import * as reports from "./reports";
import { block } from "./text";

export type Method = "rebase" | "squash" | "merge";

/** git-pcc's commands, in one folder. Names go after `--`, so that none is taken for a flag. */
export class Client {
  constructor(
    private readonly program: Program,
    readonly folder: string,
  ) {}

  async status(signal?: AbortSignal): Promise<reports.Status> {
    return reports.readStatus(await this.ask(["status"], { signal }));
  }

  async claims(signal?: AbortSignal): Promise<reports.Claim[]> {
    return reports.readClaims(await this.ask(["claims"], { signal }));
  }

  async forecast(signal?: AbortSignal): Promise<reports.Forecast> {
    return reports.readForecast(await this.ask(["forecast"], { signal }));
  }

  /** Here `--` begins the paths, so a name that looks like a flag gives way to its folder. */
  async diff(session: reports.Session, paths: string[] = []): Promise<string> {
    const name = session.name.startsWith("-") ? session.worktree : session.name;
    return block((await this.ask(["diff", name, "--", ...paths])).text("patch"));
  }

  /** Of the session's last run, until that ends. */
  followLogs(name: string, write: (text: string) => void, signal: AbortSignal): Promise<void> {
    const args = ["sandbox", "logs", "--follow", "--", name];
    return this.program.stream(this.folder, args, (event) => write(block(reports.readEvent(event))), signal);
  }

  /** Without a name, of all sessions. */
  async previewLanding(name?: string): Promise<reports.Landing> {
    return reports.readLanding(
      await this.ask(["land", "--dry-run", ...(name === undefined ? ["--all"] : ["--", name])]),
    );
  }

  async land(names: [string, ...string[]], method: Method, options?: RunOptions): Promise<reports.Landing> {
    const flags = method === "rebase" ? [] : [`--${method}`];
    return reports.readLanding(await this.ask(["land", ...flags, "--", ...names], options));
  }

  /** Returns its warnings. */
  async undo(operation: number): Promise<string[]> {
    return (await this.ask(["undo", String(operation)])).texts("warnings");
  }

  private ask(args: string[], options?: RunOptions) {
    return this.program.ask(this.folder, args, options);
  }
}
