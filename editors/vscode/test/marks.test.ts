import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { compileGlob } from "../src/client/glob";
import { Marks } from "../src/client/marks";
import { scenario } from "./scratch";

scenario("files are marked with the gravest that is known of them", async (it) => {
  const [one, two] = [it.sessionWithFee("one", 2), it.sessionWithFee("two", 3)];
  it.commit(one, { "src/users.py": "def lookup(name):\n    return name\n" });
  it.commit(two, { "src/login.py": "def login(name):\n    return find(name)\n" });
  it.pcc(one, "claim", "--exclusive", "migrations/", "src/price.py::fee", "-m", "a [pool](command:quit)");
  it.pcc(two, "claim", "README.md");
  const agent = it.agent(two, 0);
  agent.fire("UserPromptSubmit");
  it.pcc(two, "claim", "--exclusive", "src/cart.py");
  agent.process.kill();
  await once(agent.process, "exit");

  const marks = new Marks(await it.client.claims(), (await it.client.forecast()).findings);
  const kinds = {
    "src/price.py": "conflict",
    src: "inside",
    "src/users.py": "break",
    "src/login.py": "break",
    migrations: "exclusive",
    "migrations/new/2.sql": "exclusive",
    "README.md": "advisory",
    "src/cart.py": undefined,
    "migrations.txt": undefined,
  };
  for (const [path, kind] of Object.entries(kinds)) assert.equal(marks.of(path, "main")?.kind, kind, path);
  assert.equal(marks.of("migrations/1.sql", "one")?.kind, "own");
  assert.match(
    marks.of("src/price.py", "main")?.tooltip ?? "",
    /^one and two will conflict in src\/price.py::fee \(.*\)\none claims src\/price.py::fee \(exclusive\): “a \[pool\]\u200b\(command:quit\)”$/,
  );
});

scenario("a pattern covers the files that git-pcc says it does", async (it) => {
  it.commit(it.main, { "app/[id]/page.ts": "" });
  const patterns = [
    "*.sql",
    "src/*",
    "src/**/*.py",
    "*.{yml,y{a,b}ml}",
    "app/[id]/*.ts",
    "lib/?[a-c].*",
    "lib/[!a]*",
    "*/",
    "**/d*/**",
    ".",
  ];
  const paths = [
    "1.sql",
    "migrations/1.sql",
    "src/cart.py",
    "src/deep/er/a.py",
    "src/a.pyc",
    "a.yml",
    "x/a.yaml",
    "a.yl",
    "app/[id]/page.ts",
    "app/i/page.ts",
    "lib/ab.c",
    "lib/ad.c",
    "lib/éc.c",
    "lib/.b",
  ];
  it.pcc(it.session("holder"), "claim", ...patterns);
  const claims = await it.client.claims();
  assert.ok(claims.filter((claim) => claim.form === "glob").length >= 8);
  for (const path of paths) {
    const theirs: { path: string }[] = JSON.parse(it.pcc(it.main, "claims", "--json", path)).claims;
    const ours = claims.filter((claim) => new Marks([claim], []).of(path, "main"));
    assert.deepEqual(
      ours.map((claim) => claim.path),
      theirs.map((claim) => claim.path),
      path,
    );
  }
});

void test("a pattern that would stall a regular expression gets an answer", () => {
  const matches = compileGlob(`${"*a".repeat(200)}b`);
  assert.deepEqual([matches("a".repeat(250)), matches(`${"a".repeat(250)}b`)], [false, true]);
});
