import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import test from "node:test";
import { eventually, withBox } from "./client.mjs";

const SECRET = "a-made-up-model-key";
const egress = { hosts: ["Model.test", "*.model.test"], inject: { host: "model.test", headers: { "X-Key": SECRET } } };
const NAMES = ["model.test", "sub.model.test", "notmodel.test"];

/** A sandbox, and one server that answers for all of NAMES. */
async function setUp(t, order, { plain = false, respond = (response) => response.end("hello") } = {}) {
  const seen = [];
  const server = createServer(async (request, response) => {
    const { host, "x-key": key, "x-forwarded-proto": scheme } = request.headers;
    seen.push({ url: `${scheme}://${host}${request.url}`, key, body: await text(request) });
    respond(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const client = await withBox(t, order);
  const { port } = server.address();
  for (const host of NAMES) await client.control("route", { host, port, plain });
  const argv = (host, ...options) => ["curl", "-sSN", ...options, `http://${host}:${port}/v1?q=1`];
  const curl = async (...words) => (await client.run("box", argv(...words))).stdout.toString();
  return { client, seen, argv, curl };
}

test("headers go to their one host, and only listed hosts are reached", async (t) => {
  const { seen, curl } = await setUp(t, { egress });
  assert.equal(await curl("model.test", "-H", "x-key: placeholder", "-d", "question"), "hello");
  assert.equal(await curl("sub.model.test"), "hello");
  assert.equal(JSON.parse(await curl("notmodel.test")).code, "egress_denied");
  assert.equal(JSON.parse(await curl("model.test", "-H", "Host: model.test:8443")).code, "egress_denied");
  assert.deepEqual(seen, [
    { url: "https://model.test/v1?q=1", key: SECRET, body: "question" },
    { url: "https://sub.model.test/v1?q=1", key: undefined, body: "" },
  ]);
});

test("headers are never sent without TLS", async (t) => {
  const { seen, curl } = await setUp(t, { egress }, { plain: true });
  await curl("model.test");
  await curl("sub.model.test");
  assert.deepEqual(seen.map(({ url }) => url), ["https://model.test/v1?q=1", "http://sub.model.test/v1?q=1"]);
});

test("a redirect goes back to the container unfollowed", async (t) => {
  const respond = (response) => response.writeHead(307, { Location: "https://sub.model.test/" }).end();
  const { seen, curl } = await setUp(t, { egress }, { respond });
  assert.match(await curl("model.test", "-i"), /^HTTP\/1.1 307.*location: https:\/\/sub.model.test/is);
  assert.equal(seen.length, 1);
});

test("a reply streams", async (t) => {
  let reply;
  const { client, argv } = await setUp(t, { egress }, { respond: (response) => (reply = response).write("first") });
  const { output, outcome } = await client.open("box", [{ argv: argv("model.test") }]);
  await eventually(() => output().stdout.toString() === "first");
  reply.end(" last");
  assert.equal((await outcome).stdout.toString(), "first last");
});

test("the container learns of the CA, and the secret is in neither it, a reply nor storage", async (t) => {
  const client = await withBox(t, { egress });
  const environment = await client.sh("box", "env");
  assert.match(environment, /^NODE_EXTRA_CA_CERTS=\/etc\/cloudflare\/certs\/cloudflare-containers-ca.crt$/m);
  const replies = [client.create("box", { egress }), client.inspect("box"), client.call("GET", "/_test/storage")];
  for (const shown of [environment, ...(await Promise.all(replies)).map(({ body }) => JSON.stringify(body))]) {
    assert.ok(!shown.includes(SECRET), shown);
  }
});

test("without egress nothing is reached", async (t) => {
  const { client, seen, argv } = await setUp(t, {});
  assert.match((await client.run("box", argv("model.test"))).stderr.toString(), /^curl: \((52|56)\)/);
  assert.deepEqual(seen, []);
});
