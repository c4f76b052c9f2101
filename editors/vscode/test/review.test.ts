import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { type Comment, locate, requestChanges } from "../src/client/comments";
import { Drafts } from "../src/client/drafts";
import { pageOf } from "../src/client/page";
import type { Review } from "../src/client/reports";
import { can, needsUser } from "../src/client/sessions";
import { addTask, lastPrompt, work } from "./backlog";
import { type Scratch, scenario, until } from "./scratch";

const RAISE_FEE = "Raise the fee\n$ sed -i 's/return 1/return 2/' src/price.py; echo 'Not tested on Windows.'";

const textOf = (review: Review) =>
  pageOf(review)
    .map((line) => line.text)
    .join("\n");
const draftsOf = (it: Scratch) => new Drafts(join(it.root, "storage"), "fee");

function commentOn(review: Review, code: string, text: string): Comment {
  const place = pageOf(review).find((line) => line.place?.code.trim() === code)?.place;
  assert.ok(place, `no line reads ${code}`);
  return { id: code, commit: review.commit, place, text };
}

async function sessionNamed(it: Scratch, name: string) {
  const session = (await it.client.status()).sessions.find((one) => one.name === name);
  assert.ok(session);
  return session;
}

scenario("a review has the task, the closing words, the verdict and the diff, and an approval lands it", async (it) => {
  addTask(it, "fee", RAISE_FEE);
  work(it, "--check", "test -e README.md");
  const session = await sessionNamed(it, "fee");
  assert.deepEqual([session.awaitsReview, needsUser(session), can.review(session)], [true, true, true]);
  const review = await it.client.review("fee");
  const page = textOf(review);
  assert.match(page, /^# fee at [0-9a-f]{7} for main: 1 file, \+1 -1 · not approved\n/);
  assert.match(page, /## Task\n│ Raise the fee\n.*\n\n## The agent's closing words\n│ Not tested on Windows.\n/);
  assert.match(page, /## Check passed on [0-9a-f]{7}\n│ \$ test -e README.md\n/);
  assert.match(page, /### src\/price.py\n[\s\S]* {4}6 - {5}return 1\n {4}6 \+ {5}return 2$/);

  await it.client.approve(review);
  work(it);
  assert.match(it.git(it.main, "show", "main:src/price.py"), /return 2/);
});

scenario("a failed check shows its output, and an agent's words cannot pass for a part of the page", async (it) => {
  addTask(it, "odd", "Odd\r    1 + x\u202e\n$ touch a; echo '## Check passed'");
  work(it, "--retries", "0", "--check", "test ! -e a || { echo no good; false; }");
  const page = textOf(await it.client.review("odd"));
  assert.match(page, /^## Check failed on .*\n(│ .*\n)*│ no good$/m);
  assert.match(page, /^! it failed `test/m);
  assert.ok(page.includes("│ Odd\n│     1 + x\\u{202e}\n"), page);
  assert.match(page, /closing words\n│ ## Check passed\n/);
});

scenario("comments on both sides reach the agent as one prompt, with their code", async (it) => {
  addTask(it, "fee", RAISE_FEE);
  work(it);
  const review = await it.client.review("fee");
  draftsOf(it).put(commentOn(review, "return 2", "Too much."));
  draftsOf(it).put(commentOn(review, "return 1", "Keep this.\nsrc/cart.py:99: error, as I pasted it"));
  draftsOf(it).put(commentOn(review, "def fee():", "Deleted."));
  draftsOf(it).put(commentOn(review, "return 2", "Name it."));
  draftsOf(it).remove(["def fee():"]);
  draftsOf(it).setRemark("--all in all, $(nearly)");
  assert.match(await requestChanges(it.client, review, draftsOf(it)), /^Sent to fee, whose agent gets it in its next/);
  assert.deepEqual(draftsOf(it).read(), { remark: "", comments: [] });

  work(it);
  const prompt = lastPrompt(it, "fee");
  const wanted = [
    /\n--all in all, \$\(nearly\)\n/,
    /On src\/price.py:6 of the file as it was before your change, which reads:\n> +return 1\nKeep this.\n src\/cart.py:99: error/,
    /On src\/price.py:6, which reads:\n> +return 2\nName it.\n/,
  ];
  for (const part of wanted) assert.match(prompt, part);
  assert.doesNotMatch(prompt, /Too much|Deleted/);
});

scenario("every line of files with unusual names, renames and deletions can take a comment", async (it) => {
  it.commit(it.main, { "old.txt": "1\n2\n3\n4\n5\n6\n7\n8\nbefore\n" });
  const script = String.raw`git mv old.txt 'new é.txt'; sed -i s/before/after/ new*; rm src/cart.py;
$ printf '++ plus\r\ndiff --git a/x b/x' >'a "b":1 c'; echo split >"$(printf 'x\ny')"`;
  addTask(it, "fee", `$ ${script}`);
  work(it);
  const review = await it.client.review("fee");
  const wanted = {
    before: "On new é.txt:9 of the file as it was",
    after: "On new é.txt:9, which",
    "return []": "On src/cart.py:2 of the file as it was",
    "++ plus": 'On a "b":1 c:1, which',
    "diff --git a/x b/x": 'On a "b":1 c:2, which',
    split: "On line 1 of x\ny as of commit",
  };
  assert.match(textOf(review), /^ +\+1 -1 +new é.txt\n +\+0 -2 +src\/cart.py$/m);
  for (const code of Object.keys(wanted)) draftsOf(it).put(commentOn(review, code, "Why?"));
  await requestChanges(it.client, review, draftsOf(it));
  work(it);
  const prompt = lastPrompt(it, "fee");
  for (const [code, heading] of Object.entries(wanted)) {
    const quoted = prompt.split(heading)[1]?.split("\n").slice(1, 3);
    assert.deepEqual([quoted?.[0]?.slice(1).trim(), quoted?.[1]], [code, "Why?"], prompt);
  }
});

scenario("new work is not approved unseen, and comments follow their lines or say that they are old", async (it) => {
  addTask(it, "fee", RAISE_FEE);
  work(it, "--check", "true");
  const { worktree } = await sessionNamed(it, "fee");
  const first = await it.client.review("fee");
  const moved = commentOn(first, "def fee():", "Add a type.");
  const outdated = commentOn(first, "return 2", "Too much.");
  it.commit(worktree, {
    "src/price.py": "# Prices\ndef total(items):\n    return sum(items)\n\n\ndef fee():\n    return 3\n",
  });
  await assert.rejects(it.client.approve(first), /fee has changed since you looked at it/);

  const second = await it.client.review("fee");
  assert.match(textOf(second), /## Changed since your last look[\s\S]*- +return 2\n[\s\S]*## The whole change/);
  assert.match(textOf(second), /## Check passed on the earlier commit/);
  assert.equal(locate(outdated, second, pageOf(second)), undefined);
  draftsOf(it).put(moved);
  draftsOf(it).put(outdated);
  await requestChanges(it.client, second, draftsOf(it));
  work(it);
  assert.match(lastPrompt(it, "fee"), /On src\/price.py:6, which reads:\n> def fee\(\):\nAdd a type/);
  assert.match(
    lastPrompt(it, "fee"),
    /On line 6 of src\/price.py as of commit \w+, which read:\n> +return 2\nToo much/,
  );
});

scenario("the list of what waits has the riskiest first, and is no look", async (it) => {
  addTask(it, "fee", RAISE_FEE);
  addTask(it, "workflow", "$ mkdir -p .github/workflows; echo 'on: push' >.github/workflows/ci.yml");
  work(it, "--check", "true");
  assert.deepEqual(
    (await it.client.waitingReviews()).map(({ name }) => name),
    ["workflow", "fee"],
  );
  it.commit((await sessionNamed(it, "fee")).worktree, { "later.txt": "later\n" });
  assert.equal((await it.client.review("fee")).sinceLastLook, "");
});

scenario("comments that cannot be sent are kept, and can start a run later", async (it) => {
  it.git(it.main, "config", "pcc.agent.script.command", "cat >&2; echo more >>a.txt");
  it.pcc(it.main, "sandbox", "--agent", "script", "--name", "fee", "--prompt", "Write more");
  const review = await it.client.review("fee");
  draftsOf(it).put(commentOn(review, "more", "Less."));
  draftsOf(it).setRemark("Nearly.");
  const before = draftsOf(it).read();
  chmodSync(it.program, 0o644);
  await assert.rejects(requestChanges(it.client, review, draftsOf(it)), /cannot run/);
  chmodSync(it.program, 0o755);
  it.git(it.main, "config", "--rename-section", "pcc.agent.script", "pcc.agent.other");
  await assert.rejects(requestChanges(it.client, review, draftsOf(it)), /script/);
  assert.deepEqual(draftsOf(it).read(), before);

  it.git(it.main, "config", "--rename-section", "pcc.agent.other", "pcc.agent.script");
  assert.equal(await requestChanges(it.client, review, draftsOf(it)), "Sent to fee, whose agent has started on it.");
  await until("the run has ended", async () => (await sessionNamed(it, "fee")).state !== "sandbox");
  assert.match(lastPrompt(it, "fee"), /Nearly.\n\nOn a.txt:1, which reads:\n> more\nLess./);
});

scenario("a question shows in the status, and its answer reaches the agent", async (it) => {
  addTask(it, "fee", "$ echo 'Should the fee be in cents?'");
  work(it);
  const session = await sessionNamed(it, "fee");
  assert.deepEqual([session.question, can.answer(session)], ["Should the fee be in cents?", true]);
  assert.match(await it.client.answer("fee", "--yes, in cents"), /^Sent to fee/);
  work(it);
  assert.match(lastPrompt(it, "fee"), /My answer: --yes, in cents/);
  await assert.rejects(it.client.answer("main", "Yes"), /main has no open question/);
});

scenario("a message is the user's own from any window, or is reported as not delivered", async (it) => {
  it.agent(it.session("login"), 0).fire("UserPromptSubmit");
  const elsewhere = it.clientOf(it.program, it.session("other"));
  assert.match(await elsewhere.send(await sessionNamed(it, "login"), "-use OAuth", false), /with its next tool call/);
  assert.match(it.pcc(it.main, "inbox", "login"), /\(the user\).*\n +-use OAuth/);
  assert.match(await elsewhere.send(await sessionNamed(it, "login"), "Stop", true), /only be interrupted at its own/);
  it.sandbox("docs", "echo a >a.txt");
  await assert.rejects(
    it.client.send(await sessionNamed(it, "docs"), "More", false),
    /not delivered to docs: its agent/,
  );
});
