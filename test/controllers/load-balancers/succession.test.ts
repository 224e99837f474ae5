import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { BRANCH, concerns, from, guardedScenes, OFFICE, STRANGER } from "./guards.ts";
import { BALANCING, INTERNAL, ports } from "./scenes.ts";

const sandbox = await useSandbox();
const { gce, admin } = sandbox;
const { always, build, create, edit, holds, reaches, rule, service, ...scene } = guardedScenes(sandbox);
await Promise.all([scene.setClusterId(), scene.joinNodes(1)]);

const OPERATION_MS = 10_000;
const CONVERGENCE_MS = 60_000;
const FLAGS = [...BALANCING, "--leader-elect=true", "--gce-api-timeout=60s"];
const USUAL = { type: "LoadBalancer", ...from(OFFICE), ...ports([80]) };
const NO_BALANCER = { type: "ClusterIP", loadBalancerSourceRanges: null };
const [TWO_PORTS, THREE_PORTS] = [ports([80, 81]), ports([80, 81, 82])];

interface Story {
  /** The write whose operation outlives the leader. */
  readonly under: RegExp;
  /** The edit that causes it. Without one, the Service's creation does. */
  readonly first?: object;
  /** What happens to the Service meanwhile. */
  readonly next: object | "deletion";
  /** The successor's rule is created only after the operation's end. */
  readonly lateRule?: true;
  /** No rule with port 81 can be made. */
  readonly doomed?: true;
}

const STORIES: Record<string, Story> = {
  "a port edit under the release of the address": {
    under: /addresses.delete/,
    first: TWO_PORTS,
    next: THREE_PORTS,
    lateRule: true,
  },
  "a reverted edit under the holding of the IP": { under: /addresses.insert/, first: TWO_PORTS, next: USUAL },
  "a reverted edit under the deletion of the rule": { under: /forwardingRules.delete/, first: TWO_PORTS, next: USUAL },
  "a reverted edit under the creation of the rule": { under: /forwardingRules.insert/, first: TWO_PORTS, next: USUAL },
  "a doomed edit under the deletion of the rule": {
    under: /forwardingRules.delete/,
    first: TWO_PORTS,
    next: {},
    doomed: true,
  },
  "a narrowing under a widening": { under: /firewalls.patch/, first: from(OFFICE, BRANCH), next: USUAL },
  "a reverted change of source under its patch": { under: /firewalls.patch/, first: from(BRANCH), next: USUAL },
  "a change of source under the creation of the firewall rule": { under: /firewalls.insert/, next: from(BRANCH) },
  "a return to LoadBalancer under the teardown": { under: /firewalls.delete/, first: NO_BALANCER, next: USUAL },
  "a deletion under the reserving of the address": { under: /addresses.insert/, next: "deletion" },
  "a deletion under the creation of the firewall rule": { under: /firewalls.insert/, next: "deletion" },
  "a deletion under the creation of the backend": { under: /(Pools|Services).insert/, next: "deletion" },
  "a deletion under the creation of the rule": { under: /forwardingRules.insert/, next: "deletion" },
};

/** `early` is whether the Service changes before the successor takes over, or after. */
const SETTINGS = [
  { kind: "external", effectAt: "end", early: true },
  { kind: "internal", effectAt: "end", early: false },
  { kind: "external", effectAt: "start", early: false },
] as const;

const subjects = Object.entries(STORIES)
  .flatMap(([title, story]) => SETTINGS.map((setting) => ({ title, ...story, ...setting })))
  .map((subject, index) => ({
    ...subject,
    name: `web-${index}`,
    marks: subject.kind === "internal" ? INTERNAL : {},
    lb: "",
    /** Set if it has to keep that IP. */
    ip: "",
    verify: () => {},
  }));
type Subject = (typeof subjects)[number];

const isSlow = (call, { lb, under }: Subject) => lb !== "" && under.test(call.method) && concerns(call, lb);
const change = ({ name, next }: Subject) =>
  next === "deletion" ? admin.delete(`/api/v1/namespaces/default/services/${name}`) : edit(name, { spec: next });

let deadline = 0;

/** Brings every Service to its slow write, and lets all of those start at the same moment. */
async function startOperations() {
  // Until its name is known, a new Service's writes could pass unnoticed.
  const unknown = gce.hold({ match: { write: true } });
  const gate = gce.hold({ match: (call) => subjects.some((subject) => isSlow(call, subject)) });
  for (const subject of subjects) {
    gce.inject({
      match: (call) => isSlow(call, subject),
      fault: { kind: "slowOperation", ms: OPERATION_MS, effectAt: subject.effectAt },
      times: 1,
    });
  }
  gce.clearCalls();
  await Promise.all(
    subjects.map(async (subject) => {
      if (subject.first) await edit(subject.name, { spec: subject.first });
      else subject.lb = await create(subject.name, USUAL, subject.marks);
    }),
  );
  unknown.release();
  const lacking = (match) => subjects.filter((subject) => !gce.calls.some((call) => match(call, subject)));
  await eventually(() => expect(lacking(isSlow)).toEqual([]));
  gate.release();
  await eventually(() => expect(lacking((call, subject) => isSlow(call, subject) && call.status === 200)).toEqual([]));
}

beforeAll(async () => {
  const leader = await sandbox.startManager(FLAGS);
  const successor = await sandbox.startManager(FLAGS, { wait: false });
  await scene.warmUp();
  // With these, the shared resources play no part.
  await Promise.all([build("external"), build("internal", {}, INTERNAL)]);
  await Promise.all(
    subjects.map(async (subject) => {
      if (!subject.first) return;
      const { lb, ip } = await build(subject.name, USUAL, subject.marks);
      Object.assign(subject, { lb, ip: subject.first === NO_BALANCER ? "" : ip });
    }),
  );
  for (const subject of subjects) {
    subject.verify = always({
      "the IP is held": () => subject.ip === "" || holds(subject.lb, subject.ip),
      "no stranger gets in": () => !reaches(STRANGER, rule(subject.lb)?.IPAddress),
    });
  }
  await eventually(() => expect(successor.logs.map(({ msg }) => msg)).toContain("Not the leader"));

  await startOperations();
  // Frozen rather than started late, so that it is at work well before the operations end.
  successor.signal("SIGSTOP");
  const ended = sleep(OPERATION_MS);
  deadline = Date.now() + OPERATION_MS + CONVERGENCE_MS;
  await leader.stop("SIGTERM");

  for (const { lb, lateRule, doomed } of subjects) {
    const match = (call) => call.method === "forwardingRules.insert" && concerns(call, lb);
    if (lateRule) gce.before({ match, run: () => ended });
    if (doomed) {
      gce.inject({ match: (call) => match(call) && /["-]81"/.test(call.body), fault: { kind: "operationFails" } });
    }
  }
  await Promise.all(subjects.filter(({ early }) => early).map(change));
  successor.signal("SIGCONT");
  await successor.started();
  await sleep(1000);
  await Promise.all(subjects.filter(({ early }) => !early).map(change));
  await ended;
});

async function expectConverged({ name, lb, ip, next, doomed }: Subject) {
  const now = await service(name);
  if (next === "deletion") {
    expect(now?.metadata.finalizers).toBeUndefined();
    return expect(scene.ownedBy(lb).map(({ kind }) => kind)).toEqual([]);
  }
  const statusIp = now.status.loadBalancer.ingress?.[0].ip;
  if (ip) expect(statusIp).toBe(ip);
  const wanted = doomed ? [80] : now.spec.ports.map(({ port }) => port);
  for (const source of [OFFICE, BRANCH]) {
    const admitted = now.spec.loadBalancerSourceRanges.includes(from(source).loadBalancerSourceRanges[0]);
    const open = [80, 81, 82].filter((port) => reaches(source, statusIp, port));
    expect(open, `the ports open to ${source}`).toEqual(admitted ? wanted : []);
  }
  expect(scene.addressesOf(lb).map(({ kind }) => kind)).toEqual([]);
}

test.concurrent.for(subjects.map((subject) => [subject.title, subject.kind, subject.effectAt, subject] as const))(
  "a new leader completes %s, for an %s Service and with the effect at the operation's %s",
  async ([, , , subject]) => {
    await eventually(() => expectConverged(subject), Math.max(1000, deadline - Date.now()));
    subject.verify();
  },
);

afterAll(() => expect(gce.rejected).toEqual([]));
