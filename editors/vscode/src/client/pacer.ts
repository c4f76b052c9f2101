/** A job rests for this many times as long as it ran, so that a large repository gets about a fifth of the time. */
const REST_FACTOR = 4;
/** One that was held up, as by a sleeping machine, must not stop the next for hours. */
const MAX_REST_MS = 120_000;
/** One change makes a burst of events. */
const SETTLE_MS = 100;

/** Runs a job on request: never twice at once, with rests between, and once for any number of waiting requests. */
export class Pacer {
  private timer?: NodeJS.Timeout;
  private isRunning = false;
  private isStopped = false;
  private wanted?: "soon" | "now";
  private last = { end: -Infinity, duration: 0 };

  /** The job must not throw. */
  constructor(
    private readonly job: () => Promise<void>,
    private readonly leastRestMs: () => number,
  ) {}

  /** `now` skips the rest, for what the user asked for. */
  request(when: "soon" | "now" = "soon"): void {
    if (this.wanted === "now" || this.wanted === when) return;
    this.wanted = when;
    this.schedule();
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private schedule(): void {
    if (this.isRunning || this.isStopped || !this.wanted) return;
    const rested =
      this.last.end + Math.max(this.leastRestMs(), Math.min(this.last.duration * REST_FACTOR, MAX_REST_MS));
    clearTimeout(this.timer);
    this.timer = setTimeout(
      () => this.run(),
      this.wanted === "now" ? 0 : Math.max(SETTLE_MS, rested - performance.now()),
    );
  }

  private async run(): Promise<void> {
    const start = performance.now();
    [this.wanted, this.isRunning] = [undefined, true];
    await this.job();
    this.last = { end: performance.now(), duration: performance.now() - start };
    this.isRunning = false;
    this.schedule();
  }
}
