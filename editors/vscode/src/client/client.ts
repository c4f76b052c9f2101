import { requireDelivered } from "./delivery";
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

  /** The worktree of a task has no files during its first run, until someone asks for its path. */
  async checkOutFiles(name: string): Promise<void> {
    await this.ask(["path", "--", name]);
  }

  /** git-pcc records this as the user's look, so it is only for a review that is then shown. */
  async review(name: string): Promise<reports.Review> {
    return reports.readReview(await this.ask(["review", "--", name]));
  }

  /** Returns all work that waits, the riskiest first. This is no look. */
  async waitingReviews(): Promise<reports.Review[]> {
    return (await this.ask(["review"])).objects("reviews").map(reports.readReview);
  }

  /** Fails if the work is no longer the change that this review shows. */
  async approve({ name, commit }: reports.Review): Promise<void> {
    await this.ask(["review", "--approve", "--commit", commit, "--", name]);
  }

  /** This and the next two return a sentence on when the agent gets the words, and fail if it does not. */
  async requestChanges({ name, commit }: reports.Review, text: string): Promise<string> {
    const args = ["review", `--request-changes=${text}`, "--commit", commit, "--detach", "--", name];
    return requireDelivered(name, await this.ask(args));
  }

  async answer(name: string, text: string): Promise<string> {
    return requireDelivered(name, await this.ask(["answer", "--detach", "--", name, text]));
  }

  /** It runs in the recipient's folder, since in another session's the words would count as that session's. */
  async send({ name, worktree }: reports.Session, text: string, interrupts: boolean): Promise<string> {
    const report = await this.program.ask(worktree, ["send", ...(interrupts ? ["--now"] : []), "--", name, text]);
    const outcome = requireDelivered(name, report);
    if (report.flag("as_user")) return outcome;
    return `Sent to ${name}, but not as your own words, since an agent seems to have started this editor.`;
  }

  private ask(args: string[], options?: RunOptions) {
    return this.program.ask(this.folder, args, options);
  }
}
