import assert from "node:assert/strict";
import { carryOut, outcomeOf, planLanding } from "../src/client/landing";
import { scenario } from "./scratch";

scenario("only what was confirmed lands, and it can be undone", async (it) => {
  it.write(it.sessionWithFee("one", 2), { "draft.txt": "later\n" });
  it.sessionWithFee("two", 3);
  const before = it.git(it.main, "rev-parse", "main");
  const plan = await planLanding(it.client);
  assert.equal(plan.question, "Land one on main?");
  assert.match(
    plan.detail,
    /^one: 1 commit for main\n\ntwo did not land: .*src\/price.py.*\n\nThe uncommitted files of one do not/,
  );
  assert.equal(it.git(it.main, "rev-parse", "main"), before);

  it.session("late", { "late.txt": "unseen\n" });
  const { sessions, operation } = await carryOut(it.client, plan, "merge");
  assert.deepEqual(sessions.map(outcomeOf), ["one landed on main (2 commits, no check)"]);
  assert.equal(it.git(it.main, "diff", "--name-only", before, "main"), "src/price.py");
  assert.equal(it.git(it.main, "rev-list", "--merges", "--count", "main"), "1");
  assert.ok(operation !== undefined);
  await it.client.undo(operation);
  assert.equal(it.git(it.main, "rev-parse", "main"), before);
});

scenario("a commit made while the question is open stops the landing", async (it) => {
  assert.equal((await planLanding(it.client)).question, "Nothing can land.");
  const worktree = it.session("login", { "a.txt": "a\n" });
  it.agent(worktree, 0).fire("UserPromptSubmit");
  const plan = await planLanding(it.client, "login");
  assert.match(plan.detail, /The agent of login has not finished/);
  it.commit(worktree, { "b.txt": "b\n" });
  await assert.rejects(carryOut(it.client, plan, "rebase"), /login has changed since you were asked/);
  assert.equal(it.git(it.main, "rev-list", "--count", "main"), "1");
});

scenario("a check that fails or is cancelled lands nothing", async (it) => {
  it.session("login", { "a.txt": "a\n" });
  it.pcc(it.main, "config", "set", "land.check", "true", "echo no good; test ! -e a.txt");
  const plan = await planLanding(it.client, "login");
  assert.match(plan.detail, /\nCheck: true\nCheck: echo no good/);
  const [failed] = (await carryOut(it.client, plan, "rebase")).sessions;
  assert.deepEqual([failed?.outcome, failed?.checkOutput.trim()], ["check_failed", "no good"]);

  it.pcc(it.main, "config", "set", "land.check", "sleep 600");
  const cancelling = new AbortController();
  const options = { signal: cancelling.signal, onProgress: (text: string) => /check/.test(text) && cancelling.abort() };
  const [cancelled] = (await carryOut(it.client, plan, "rebase", options)).sessions;
  assert.match(cancelled?.reason ?? "", /interrupted/);
  assert.equal(it.git(it.main, "rev-list", "--count", "main"), "1");
});
