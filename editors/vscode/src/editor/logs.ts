import * as vscode from "vscode";
import { line } from "../client/text";
import type { Subject } from "./subject";

/** An output channel for each session whose run has been asked for. */
export class Logs {
  private readonly open = new Map<string, { channel: vscode.OutputChannel; following: AbortController }>();

  async show({ client, session }: Subject): Promise<void> {
    const earlier = this.open.get(session.worktree);
    earlier?.following.abort();
    const channel = earlier?.channel ?? vscode.window.createOutputChannel(line(`git-pcc run: ${session.name}`));
    const following = new AbortController();
    this.open.set(session.worktree, { channel, following });
    channel.clear();
    channel.show(true);
    const write = (text: string) => following.signal.aborted || channel.append(text);
    await client.followLogs(session.name, write, following.signal);
  }

  dispose(): void {
    for (const { channel, following } of this.open.values()) {
      following.abort();
      channel.dispose();
    }
  }
}
