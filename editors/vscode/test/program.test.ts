import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join, relative } from "node:path";
import { commonDirOf } from "../src/client/gitdir";
import { Program } from "../src/client/program";
import { summaryOf } from "../src/client/wording";
import { BINARY, scenario } from "./scratch";

scenario("the program is found only by an absolute path", async (it) => {
  const [folder, nearby] = [join(it.root, "bin"), relative(".", join(it.root, "bin"))];
  const find = (setting: string, PATH: string) => Program.find(setting, { HOME: it.env.HOME, PATH })?.path;
  assert.equal(find("", `/nowhere:${folder}`), it.program);
  assert.equal(find(BINARY, folder), BINARY);
  assert.equal(find("", nearby), undefined);
  assert.equal(find(join(nearby, "git-pcc"), folder), undefined);
  assert.equal(find(folder, folder), undefined);
  assert.equal(find(join(it.main, "README.md"), folder), undefined);
  const installed = it.script(join(it.env.HOME, ".cargo/bin/git-pcc"), "");
  assert.equal(find("", ""), installed);
});

scenario("each failure names its cause and the next step", async (it) => {
  await assert.rejects(it.client.previewLanding("absent"), /absent.*; .*git pcc/);
  await assert.rejects(it.clientOf(BINARY, it.env.HOME).status(), /repository/);
  const follow = it.client.followLogs("main", assert.fail, new AbortController().signal);
  await assert.rejects(follow, /no run is named "main"; see `git pcc sandbox list`/);
  const other = it.clientOf(it.script(join(it.root, "other"), "echo hello; echo broken >&2; exit 3"));
  await assert.rejects(other.status(), /gave no report \(exit status 3\): broken; check that it is git-pcc/);
  const endless = it.clientOf(it.script(join(it.root, "endless"), "exec yes"));
  await assert.rejects(endless.status(), /larger than 64 MiB; run `git pcc status` in a terminal/);
  rmSync(it.program);
  await assert.rejects(it.client.status(), /cannot run .*ENOENT; check git-pcc.path/);
});

scenario("the JSON of a newer git-pcc is understood", async (it) => {
  it.session("login", { "a.txt": "a\n" });
  const edits = `s/"ready"/"deep_thought"/; s/"behind": 0/"behind": [], "mood": {}/; s/"sessions": \\[/&null, 7,/`;
  const { sessions } = await it
    .clientOf(it.script(join(it.root, "newer"), `'${BINARY}' "$@" | sed '${edits}'`))
    .status();
  assert.deepEqual(sessions.map(summaryOf), ["deep thought · this window", "deep thought · ↑1"]);
});

scenario("a repository is found from any of its folders", async (it) => {
  const worktree = it.session("login");
  for (const folder of [it.main, join(it.main, "src"), worktree, join(worktree, "src")]) {
    assert.equal(commonDirOf(folder), join(it.main, ".git"));
  }
  it.git(it.root, "clone", "--bare", it.main, "bare.git");
  assert.equal(commonDirOf(join(it.root, "bare.git")), join(it.root, "bare.git"));
  assert.equal(commonDirOf(it.env.HOME), undefined);
  assert.equal(commonDirOf(join(it.root, "gone")), undefined);
});
