import type { Client } from "./client";
import { Marks } from "./marks";
import { Pacer } from "./pacer";
import type { Claim, Finding, Session, Task } from "./reports";
import { byUrgency, isLive } from "./sessions";
import { messageOf } from "./text";
import { Watcher } from "./watcher";

const REST_MS = { status: 1000, forecast: 3000, forecastInBackground: 30_000 };
/** Between looks for what no file shows: an agent that was killed, or interrupted with Esc. */
const SLOW_LOOK_MS = 30_000;
const BLIND =
  "some of the git directory cannot be watched, so changes may show late; raise fs.inotify.max_user_watches";

export interface Picture {
  /** Those that need the user first. */
  sessions: Session[];
  tasks: Task[];
  claims: Claim[];
  findings: Finding[];
  /** Errors and warnings. */
  problems: string[];
}

/** Keeps a picture of one repository up to date. Where nothing happens, it runs nothing. */
export class Monitor {
  picture: Picture = { sessions: [], tasks: [], claims: [], findings: [], problems: [] };
  marks = new Marks([], []);
  private status = { sessions: [] as Session[], tasks: [] as Task[], problems: [] as string[] };
  private claims = { claims: [] as Claim[], problems: [] as string[] };
  private forecast = { findings: [] as Finding[], problems: [] as string[] };
  private readonly stopping = new AbortController();
  private readonly watcher: Watcher;
  private readonly pacers: Pacer[];
  private timer?: NodeJS.Timeout;

  constructor(
    readonly client: Client,
    commonDir: string,
    private readonly onChange: () => void,
    isInFront: () => boolean,
  ) {
    // The forecast is paced apart, so that a slow one does not hold back "needs you".
    this.pacers = [
      new Pacer(
        () => this.readStatus(),
        () => REST_MS.status,
      ),
      new Pacer(
        () => this.readForecast(),
        () => (isInFront() ? REST_MS.forecast : REST_MS.forecastInBackground),
      ),
    ];
    this.watcher = new Watcher(commonDir, () => this.refresh());
  }

  refresh(when: "soon" | "now" = "soon"): void {
    for (const pacer of this.pacers) pacer.request(when);
  }

  stop(): void {
    this.stopping.abort();
    this.watcher.stop();
    for (const pacer of this.pacers) pacer.stop();
    clearTimeout(this.timer);
  }

  /** What cannot be read is cleared rather than left to look current. */
  private async readStatus(): Promise<void> {
    const { signal } = this.stopping;
    [this.status, this.claims] = await Promise.all([
      this.client.status(signal).then(
        ({ sessions, tasks, warnings }) => ({ sessions: byUrgency(sessions), tasks, problems: warnings }),
        (error) => ({ sessions: [], tasks: [], problems: [messageOf(error)] }),
      ),
      this.client.claims(signal).then(
        (claims) => ({ claims, problems: [] }),
        (error) => ({ claims: [], problems: [messageOf(error)] }),
      ),
    ]);
    this.planNextLook();
    this.publish();
  }

  private async readForecast(): Promise<void> {
    this.forecast = await this.client.forecast(this.stopping.signal).then(
      ({ findings, warnings }) => ({ findings, problems: warnings }),
      (error) => ({ findings: [], problems: [messageOf(error)] }),
    );
    this.publish();
  }

  private planNextLook(): void {
    clearTimeout(this.timer);
    const slowLook = this.watcher.isPartlyBlind || this.status.sessions.some(isLive) ? SLOW_LOOK_MS : Infinity;
    const wait = this.claims.claims.reduce(
      (least, it) => Math.min(least, it.expiresAt - Date.now() || least),
      slowLook,
    );
    if (wait === Infinity || this.stopping.signal.aborted) return;
    // A longer time than 32 bits hold would fire at once.
    this.timer = setTimeout(() => this.refresh(), Math.min(wait, 2 ** 31 - 1));
  }

  private publish(): void {
    const problems = [this.status, this.claims, this.forecast].flatMap((it) => it.problems);
    const picture = {
      sessions: this.status.sessions,
      tasks: this.status.tasks,
      claims: this.claims.claims,
      findings: this.forecast.findings,
      problems: [...new Set(problems), ...(this.watcher.isPartlyBlind ? [BLIND] : [])],
    };
    if (this.stopping.signal.aborted || JSON.stringify(picture) === JSON.stringify(this.picture)) return;
    this.picture = picture;
    this.marks = new Marks(picture.claims, picture.findings);
    this.onChange();
  }
}
