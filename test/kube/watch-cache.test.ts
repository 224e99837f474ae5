import { expect, test } from "vitest";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeCredentials } from "../../src/kube/credentials.ts";
import { WatchCache } from "../../src/kube/watch-cache.ts";
import { createRuntime } from "../../src/runtime/runtime.ts";
import { createServiceAccount } from "../../sandbox/kube/service-account.ts";
import { eventually } from "../support/eventually.ts";
import { useSandbox } from "../support/sandbox.ts";

// Secrets are watched straight from etcd, so that a compaction expires their versions.
const sandbox = await useSandbox({ apiServerArgs: ["--watch-cache-sizes=secrets#0"] });
const { admin, controlPlane } = sandbox;

async function watched(namespace: string, { resource = "configmaps", watchSeconds = 30, names = ["first"] } = {}) {
  await admin.create("/api/v1/namespaces", { metadata: { name: namespace } });
  const path = `/api/v1/namespaces/${namespace}/${resource}`;
  const add = (name) => admin.create<any>(path, { metadata: { name, labels: { big: "unused" } } });
  await Promise.all(names.map(add));
  const proxy = await sandbox.startProxy();
  const { user, token } = await createServiceAccount(admin, namespace);
  const kubeconfig = await controlPlane.kubeconfigFor({ token }, proxy.url);
  const runtime = createRuntime();
  const client = new KubeClient(await loadKubeCredentials({ kubeconfig }), runtime);
  const project = ({ metadata: { name, uid, resourceVersion } }) => ({ name, uid, resourceVersion });
  const cache = new WatchCache<any, any>(client, { path, project, watchSeconds }, runtime);
  const changes: string[] = [];
  cache.changes.add((now, before) => void changes.push(now ? `${before ? "~" : "+"}${now.name}` : `-${before.name}`));
  void cache.run(admin.signal);
  const becomes = (state) => eventually(() => expect(cache.health.state).toBe(state));
  await becomes("current");
  changes.length = 0;
  const sent = async (verb) =>
    (await controlPlane.requests()).filter((r) => r.user === user && r.verb === verb && r.status === 200);
  const allow = (...verbs: string[]) =>
    admin.merge(`/apis/rbac.authorization.k8s.io/v1/clusterroles/${namespace}`, {
      rules: [{ apiGroups: [""], resources: [resource], verbs }],
    });
  const holds = (...expected: string[]) =>
    eventually(() => expect([...cache.values()].map(({ name }) => name).toSorted()).toEqual(expected));
  return { cache, changes, path, add, proxy, becomes, sent, allow, holds };
}

test.concurrent("a list is read page by page, and only the projection is kept", async () => {
  const names = Array.from({ length: 205 }, (_, index) => `item-${index}`);
  const { cache, sent } = await watched("paged", { names });
  expect([...cache.values()].map(({ name }) => name).toSorted()).toEqual(names.toSorted());
  expect(Object.keys(cache.get("item-7"))).toEqual(["name", "uid", "resourceVersion"]);
  expect(await sent("list")).toHaveLength(3);
});

test.concurrent("a bookmark moves the version from which the next watch starts", async () => {
  const { changes, sent } = await watched("bookmarks", { watchSeconds: 4 });
  const { metadata } = await admin.create<any>("/api/v1/namespaces/default/configmaps", {
    metadata: { name: "unrelated" },
  });
  await eventually(async () => {
    const version = /resourceVersion=(\d+)/.exec((await sent("watch")).at(-1)!.uri)![1];
    expect(Number(version)).toBeGreaterThanOrEqual(Number(metadata.resourceVersion));
  });
  expect(changes).toEqual([]);
  expect(await sent("list")).toHaveLength(1);
});

test.concurrent("a cut watch resumes without a list, and misses nothing", async () => {
  const { changes, path, add, proxy, becomes, sent } = await watched("resumed");
  proxy.cut();
  await becomes("failing");
  await add("second");
  await admin.delete(`${path}/first`);
  proxy.restore();
  await eventually(() => expect(changes).toEqual(["+second", "-first"]));
  expect(await sent("list")).toHaveLength(1);
});

test.concurrent("a dead connection is noticed and replaced", async () => {
  const { changes, add, proxy } = await watched("dead", { watchSeconds: 2 });
  proxy.abandonConnections();
  await add("second");
  expect(changes).toEqual([]);
  await eventually(() => expect(changes).toEqual(["+second"]));
});

test.concurrent("a late reply neither undoes a change nor brings a deleted object back", async () => {
  const { cache, changes, path } = await watched("late");
  const old = await admin.get<any>(`${path}/first`);
  const edited = await admin.merge<any>(`${path}/first`, { data: { a: "b" } });
  await eventually(() => expect(changes).toEqual(["~first"]));
  expect(cache.accept(old).resourceVersion).toBe(edited.metadata.resourceVersion);
  await admin.delete(`${path}/first`);
  await eventually(() => expect(changes).toEqual(["~first", "-first"]));
  cache.accept(edited);
  expect(cache.get("first")).toBeUndefined();
});

test.concurrent("without the right to watch it follows by lists, and it watches again once it may", async () => {
  const { path, add, becomes, allow, holds } = await watched("withdrawn", { watchSeconds: 2 });
  await allow("list");
  await becomes("denied");
  await add("second");
  await admin.delete(`${path}/first`);
  await holds("second");
  await allow("list", "watch");
  await becomes("current");
});

test.concurrent("a listener that throws keeps no change from the others", async () => {
  const { cache, add } = await watched("throwing");
  const seen: string[] = [];
  cache.changes.add((now) => now.missing.field);
  cache.changes.add((now) => void seen.push(now.name));
  await add("second");
  await eventually(() => expect(seen).toEqual(["second"]));
});

test("after a compaction, the new list shows what was deleted or replaced meanwhile", async () => {
  const names = ["gone", "replaced"];
  const { changes, path, add, proxy, becomes, sent } = await watched("compacted", { resource: "secrets", names });
  proxy.cut();
  await becomes("failing");
  for (const name of names) await admin.delete(`${path}/${name}`);
  await add("replaced");
  await controlPlane.compactEtcd();
  proxy.restore();
  await eventually(() => expect(changes).toEqual(["-replaced", "+replaced", "-gone"]));
  await eventually(async () => expect(await sent("list")).toHaveLength(2));
});

test("after etcd is restored, every cache shows the restored objects and what follows", async () => {
  const [behind, overtaken, uncached, untouched, empty] = await Promise.all([
    watched("behind"),
    watched("overtaken"),
    watched("uncached", { resource: "secrets" }),
    watched("untouched", { resource: "secrets" }),
    watched("empty", { names: [] }),
  ]);
  const changed = [behind, overtaken, uncached];
  const advance = async (revisions: number) => {
    const body = { metadata: { generateName: "filler-" } };
    await Promise.all(
      Array.from({ length: revisions }, () => admin.create("/api/v1/namespaces/default/configmaps", body)),
    );
  };
  const restore = await controlPlane.backUpEtcd();
  await advance(50);
  for (const { add, path, holds } of changed) {
    await add("lost");
    await admin.delete(`${path}/first`);
    await holds("lost");
  }
  overtaken.proxy.cut();
  await restore();
  for (const { add } of [...changed, untouched, empty]) await add("later");
  for (const { holds } of [behind, uncached, untouched]) await holds("first", "later");
  await empty.holds("later");

  // By the time this one is back, its version exists again and means something else.
  await advance(100);
  overtaken.proxy.restore();
  await overtaken.holds("first", "later");
  await behind.add("watched");
  await behind.holds("first", "later", "watched");
});
