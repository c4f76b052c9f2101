// Finds git-pcc and runs it: the only place that starts a process, and never through a shell.

import { spawn } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { Fields } from "./json";

/** Of one answer, so that a huge diff cannot exhaust the memory that all extensions share. */
const MAX_ANSWER = 64 << 20;
const MAX_COMPLAINT = 2000;

export interface RunOptions {
  /** Interrupts it as Ctrl-C does, after which it still reports. */
  signal?: AbortSignal;
  /** Gets each line of progress. */
  onProgress?: (text: string) => void;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export class Program {
  private constructor(
    readonly path: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  /**
   * Only absolute paths count, since a relative one could name a file of the workspace. Nor is it run as `git pcc`,
   * which an alias in the repository's config would answer if the program were missing.
   */
  static find(setting: string, env: NodeJS.ProcessEnv): Program | undefined {
    const cargo = join(env.CARGO_HOME ?? join(env.HOME ?? "", ".cargo"), "bin");
    const folders = [...(env.PATH ?? "").split(delimiter), cargo];
    const candidates = setting ? [setting] : folders.map((folder) => join(folder, "git-pcc"));
    const path = candidates.find((it) => isAbsolute(it) && isProgram(it));
    return path ? new Program(path, env) : undefined;
  }

  /** Its report, whatever its exit status: a conflict is an answer too. */
  async ask(folder: string, args: string[], options: RunOptions = {}): Promise<Fields> {
    let answer = "";
    const ending = await this.run(folder, args, options, (text) => {
      answer += text;
      if (answer.length > MAX_ANSWER) {
        throw new Error(`the answer is larger than 64 MiB; run \`git pcc ${args[0]}\` in a terminal`);
      }
    });
    const report = Fields.parse(answer);
    if (!report || report.object("error").text("message")) throw this.failure(report, ending);
    return report;
  }

  /** For a command that prints one event a line. */
  async stream(folder: string, args: string[], onEvent: (event: Fields) => void, signal: AbortSignal): Promise<void> {
    let [unfinished, other] = ["", ""];
    const ending = await this.run(folder, args, { signal }, (text) => {
      const lines = (unfinished + text).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) {
        const event = Fields.parse(line);
        if (event?.text("event")) onEvent(event);
        else other = (other + line).slice(-MAX_COMPLAINT);
      }
    });
    if (!ending.succeeded && !signal.aborted) throw this.failure(Fields.parse(other), ending);
  }

  private failure(report: Fields | undefined, { how, complaint }: Ending): Error {
    const error = report?.object("error");
    if (error?.text("message"))
      return new Error([error.text("message"), error.text("hint")].filter(Boolean).join("; "));
    const said = complaint.trim() ? `: ${complaint.trim()}` : "";
    return new Error(`${this.path} gave no report (${how})${said}; check that it is git-pcc, and up to date`);
  }

  private run(folder: string, args: string[], options: RunOptions, onOutput: (text: string) => void): Promise<Ending> {
    return new Promise((resolve, reject) => {
      // Not in the worktree, which `cleanup` would then take to be in use.
      const child = spawn(this.path, ["--json", "--repo", folder, ...args], {
        cwd: "/",
        env: this.env,
        stdio: ["ignore", "pipe", "pipe"],
      });
      const interrupt = () => child.kill("SIGINT");
      options.signal?.addEventListener("abort", interrupt);
      let complaint = "";
      child.stdout.setEncoding("utf8").on("data", (text: string) => {
        try {
          onOutput(text);
        } catch (error) {
          child.stdout.destroy();
          interrupt();
          reject(error);
        }
      });
      child.stderr.setEncoding("utf8").on("data", (text: string) => {
        complaint = (complaint + text).slice(-MAX_COMPLAINT);
        options.onProgress?.(text);
      });
      child.on("error", (error) => reject(new Error(`cannot run ${this.path}: ${error.message}; check git-pcc.path`)));
      child.on("close", (status, signal) => {
        options.signal?.removeEventListener("abort", interrupt);
        resolve({ succeeded: status === 0, how: signal ?? `exit status ${status}`, complaint });
      });
    });
  }
}

interface Ending {
  succeeded: boolean;
  how: string;
  /** The end of its stderr. */
  complaint: string;
}
