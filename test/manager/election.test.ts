import { get } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { TaintKey } from "../../src/kube/well-known.ts";
import { Child } from "../../sandbox/child.ts";
import { freePort } from "../../sandbox/free-port.ts";
import { NODES } from "../../sandbox/kube/admin.ts";
import { eventually } from "../support/eventually.ts";
import { useSandbox } from "../support/sandbox.ts";

const sandbox = await useSandbox();
const { admin, controlPlane, gce } = sandbox;
const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const MICRO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$/;
/** It has nothing to do with healthy Nodes, so these replicas stay out of the bursts. */
const IDLE = "--controllers=cloud-node-lifecycle-controller";
const leaseRules = (verbs: string[]) => [
  { apiGroups: [""], resources: ["nodes", "nodes/status", "events"], verbs: ["*"] },
  { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs },
];
const WATCHING = leaseRules(["create", "get", "update", "list", "watch"]);

const electionFlags = (name: string, seconds = 4) => [
  "--leader-elect=true",
  `--leader-elect-resource-name=${name}`,
  `--leader-elect-lease-duration=${seconds}s`,
  `--leader-elect-renew-deadline=${seconds - 0.5}s`,
  // With a long Lease, the retry period alone would outlast a test's patience too.
  `--leader-elect-retry-period=${seconds > 60 ? "60s" : "500ms"}`,
];
const leaseOf = async (name: string) => (await admin.get<any>(`${LEASES}/${name}`))?.spec;
const logged = (manager, msg: string) => manager.logs.find((line) => line.msg === msg);
const identityOf = (manager) => logged(manager, "Became the leader")?.identity;
const standingBy = (manager) =>
  eventually(() => expect(manager.logs.some(({ state }) => state?.startsWith("standing by"))).toBe(true));
const replica = (args: string[], options = {}) =>
  sandbox.startManager(["--use-service-account-credentials=false", ...args], {
    wait: false,
    rules: WATCHING,
    ...options,
  });
const waiting = async () =>
  (await admin.list<any>(NODES)).filter(({ spec }) => spec.taints?.some(({ key }) => key === TaintKey.uninitialized));

describe.concurrent("three replicas", () => {
  const replicas: any[] = [];
  const leader = () => replicas.find((one) => one.running() && identityOf(one));

  test.sequential.for(["killed", "frozen", "cut off", "terminated"])(
    "with the leader %s in mid-burst, every Node is initialised and no two act together",
    async (fate) => {
      while (replicas.filter((one) => one.running()).length < 3) {
        const proxy = await sandbox.startProxy();
        // The Lease is long enough that a busy machine deposes no leader whose fate has not struck.
        replicas.push({ ...(await replica(electionFlags("burst", 10), { server: proxy.url })), proxy });
      }
      await Promise.all(
        replicas.map((one) => eventually(() => expect(logged(one, "Not the leader") ?? identityOf(one)).toBeDefined())),
      );
      const old = leader();
      await old.started();
      const wave = (part: string) =>
        Promise.all(
          Array.from({ length: 15 }, (_, index) => sandbox.join(`${fate.replace(" ", "-")}-${part}-${index}`)),
        );
      await wave("early");
      await eventually(async () => expect((await waiting()).length).toBeLessThan(15));
      // The leader gets these replies after its fate has struck, and would write them out if it could.
      const replies = gce.hold({ at: "reply" });
      await Promise.all([wave("late"), replies.reached]);
      if (fate === "cut off") old.proxy.cut();
      else old.signal({ killed: "SIGKILL", frozen: "SIGSTOP", terminated: "SIGTERM" }[fate]);
      replies.release();

      const next = await eventually(() => {
        const found = replicas.find((one) => one !== old && one.running() && identityOf(one));
        expect(found).toBeDefined();
        return found;
      });
      old.proxy.restore();
      old.signal("SIGCONT");
      expect((await old.exited).code).toBe({ killed: null, frozen: 1, "cut off": 1, terminated: 0 }[fate]);
      expect(old.lines.join("\n").includes("leaderelection lost")).toBe(["frozen", "cut off"].includes(fate));
      await eventually(async () => expect(await waiting()).toEqual([]));

      // Each change must come from whoever last wrote the Lease, and a replica leads only once.
      const writes = (await controlPlane.requests())
        .filter(({ user, write, status }) => write && status < 300 && replicas.some((one) => one.user === user))
        .toSorted((a, b) => a.receivedAt.localeCompare(b.receivedAt));
      const terms = writes.filter(({ user }, index) => user !== writes[index - 1]?.user);
      expect(terms.map(({ resource }) => resource)).toEqual(terms.map(() => "leases"));
      expect(new Set(terms.map(({ user }) => user)).size).toBe(terms.length);
      expect(terms.slice(-2).map(({ user }) => user)).toEqual([old.user, next.user]);
      for (const { user } of [old, next]) {
        expect(writes).toContainEqual(expect.objectContaining({ user, resource: "nodes" }));
      }
    },
  );
});

describe.concurrent("the Lease", () => {
  test.sequential.for([
    ["with", WATCHING],
    ["without", leaseRules(["create", "get", "update"])],
  ] as const)("is released on SIGTERM, and a standby %s the right to watch takes it at once", async ([kind, rules]) => {
    const name = `release-${kind}`;
    const start = () => replica([...electionFlags(name, 600), IDLE], { rules });
    const first = await start();
    await first.started();
    expect(await leaseOf(name)).toEqual({
      holderIdentity: expect.stringMatching(/^.+_[-0-9a-f]{36}$/),
      leaseDurationSeconds: 600,
      acquireTime: expect.stringMatching(MICRO_TIME),
      renewTime: expect.stringMatching(MICRO_TIME),
      leaseTransitions: 0,
    });
    await eventually(async () =>
      expect(await sandbox.events(name, "Lease")).toMatchObject([
        { reason: "LeaderElection", message: `${identityOf(first)} became leader` },
      ]),
    );
    const second = await start();
    await standingBy(second);
    expect(await second.writes()).toEqual([]);

    expect(await first.stop()).toEqual({ code: 0, signal: null });
    await eventually(() => expect(identityOf(second)).toBeDefined());
    expect(await leaseOf(name)).toMatchObject({ holderIdentity: identityOf(second), leaseTransitions: 1 });
    await second.stop();
    expect(await leaseOf(name)).toMatchObject({ holderIdentity: "", leaseDurationSeconds: 1, leaseTransitions: 1 });
  });

  test.sequential("keeps others' labels, and its holder exits 1 when another name appears in it", async () => {
    const manager = await replica([...electionFlags("taken"), IDLE]);
    await manager.started();
    const { spec } = await admin.merge<any>(`${LEASES}/taken`, { metadata: { labels: { mine: "yes" } } });
    await eventually(async () => expect((await leaseOf("taken")).renewTime).not.toBe(spec.renewTime));
    expect(await admin.get(`${LEASES}/taken`)).toMatchObject({
      metadata: { labels: { mine: "yes" } },
      spec: { acquireTime: spec.acquireTime, leaseTransitions: 0 },
    });
    await admin.merge(`${LEASES}/taken`, { spec: { holderIdentity: "another" } });
    expect((await manager.exited).code).toBe(1);
    expect(manager.lines.at(-1)).toContain("leaderelection lost: another holds the Lease");
    expect((await leaseOf("taken")).holderIdentity).toBe("another");
  });
});

test.concurrent("client-go's election and ours each wait for the other, and take over from it", async () => {
  const flags = electionFlags("mixed");
  async function startClientGo() {
    const lines: string[] = [];
    const args = [
      `--kubeconfig=${controlPlane.kubeconfig}`,
      "--controllers=ttl-controller",
      "--secure-port=0",
      ...flags,
    ];
    const child = new Child(join(controlPlane.bin, "kube-controller-manager"), args, {
      onLine: (line) => lines.push(line),
    });
    sandbox.onClose(() => child.stop());
    await child.ready(() => lines.some((line) => /attempting to acquire leader lease/i.test(line)));
    return child;
  }
  async function outlastsItsDuration(expected: object) {
    const until = Date.now() + 5000;
    await eventually(async () => expect(Date.parse((await leaseOf("mixed")).renewTime)).toBeGreaterThan(until));
    expect(await leaseOf("mixed")).toMatchObject(expected);
  }

  const theirs = await startClientGo();
  await eventually(async () => expect(await leaseOf("mixed")).toBeDefined());
  const ours = await replica([...flags, IDLE]);
  await standingBy(ours);
  await outlastsItsDuration({ leaseTransitions: 0 });
  expect(await ours.writes()).toEqual([]);
  await theirs.stop();
  await ours.started();

  await startClientGo();
  await outlastsItsDuration({ holderIdentity: identityOf(ours), leaseTransitions: 1 });
  expect((await ours.stop()).code).toBe(0);
  await eventually(async () => expect((await leaseOf("mixed")).leaseTransitions).toBe(2));
});

describe.concurrent("a leader that cannot list", () => {
  const GAVE_UP = "Giving the Lease up, so that another replica can try";
  const LEASE_RULE = WATCHING[1]!;
  async function handicapped(args: string[], rules: object[]) {
    const port = await freePort();
    const manager = await replica([...args, `--secure-port=${port}`, "--bind-address=127.0.0.1"], { rules });
    const readyz = () =>
      new Promise<string>((resolve, reject) => {
        const target = { host: "127.0.0.1", port, path: "/readyz", rejectUnauthorized: false };
        get(target, async (reply) => resolve(`${reply.statusCode} ${await text(reply)}`)).on("error", reject);
      });
    return { ...manager, answers: (reply: RegExp) => eventually(async () => expect(await readyz()).toMatch(reply)) };
  }

  test("Nodes says so, and leaves the Lease to a replica that can", async () => {
    const flags = [...electionFlags("blind", 3), IDLE];
    const blind = await handicapped(flags, [LEASE_RULE]);
    await blind.answers(/^500 .*Nodes cannot be listed: access is denied/s);
    const sighted = await replica(flags);
    await eventually(() => expect(identityOf(sighted)).toBeDefined());
    expect(logged(blind, GAVE_UP).error).toContain("nodes is forbidden");
    await standingBy(blind);
    expect(await blind.stop()).toEqual({ code: 0, signal: null });
  });

  test("Services, and is alone, goes on initialising Nodes, and is ready once it may", async () => {
    gce.addProject({ id: "alone" });
    const config = await sandbox.writeCloudConfig({ "project-id": "alone" });
    const flags = [...electionFlags("alone", 3), `--cloud-config=${config}`, "--controllers=cloud-node,service"];
    const alone = await handicapped(flags, WATCHING);
    await alone.answers(/^500 .*Services cannot be listed: access is denied/s);
    await eventually(() => expect(logged(alone, GAVE_UP)).toBeDefined());
    const vm = gce.addVm({ name: "served", project: "alone" });
    await sandbox.startKubelet({ name: vm.name, providerID: vm.providerId }, vm);
    await admin.merge(`/apis/rbac.authorization.k8s.io/v1/clusterroles/${alone.user.split(":").at(-1)}`, {
      rules: [...WATCHING, { apiGroups: [""], resources: ["services"], verbs: ["list"] }],
    });
    await eventually(async () => expect(await sandbox.taints(vm.name)).not.toContain(TaintKey.uninitialized));
    await alone.answers(/^500 .*Services cannot be watched: access is denied/s);
    await admin.merge(`/apis/rbac.authorization.k8s.io/v1/clusterroles/${alone.user.split(":").at(-1)}`, {
      rules: [...WATCHING, { apiGroups: [""], resources: ["services"], verbs: ["list", "watch"] }],
    });
    await alone.answers(/^200 /);
  });
});
