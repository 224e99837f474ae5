import { isIPv6 } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, onTestFailed, onTestFinished, test, vi } from "vitest";
import { frontendIp } from "../../../sandbox/gce/state/ip.ts";
import { Dice } from "../../../soak/dice.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { DESIGN, endpointScenes, listed, OFFICE6 } from "./endpoint-scenes.ts";
import { ADDRESS, BRANCH, from, OFFICE, STRANGER, TIER, TYPE } from "./guards.ts";
import { hasGlobalAccess, hasIpv6, isPublic, namesAServedFamily, Referee, type Wish } from "./referee.ts";
import { BALANCING, rigNodes } from "./scenes.ts";

/** `LB_ROUNDS=20 SEED=7 npx vitest run random-edits` runs for longer, on other choices. */
const ROUNDS = Number(process.env.LB_ROUNDS ?? 1);
const STEPS = 90;
const LONGEST_OPERATION_MS = 3000;
const PATIENCE_MS = 90_000;
const SERVICES = "/api/v1/namespaces/default/services";
const QUIET_MS = 60;
const NODES = rigNodes(2);
const SUBNET = "networking.gke.io/load-balancer-subnet";
const GLOBAL_ACCESS = "networking.gke.io/internal-load-balancer-allow-global-access";
const MISSPELT_RANGES = "cloud.google.com/load-balancer-source-ranges";

const sandbox = await useSandbox({ apiServerArgs: ["--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112"] });
const { gce, admin } = sandbox;
const scene = endpointScenes(sandbox);
// Internal IPs come from the Nodes' subnetwork, and external IPv6 ranges from the other.
const [inner, outer] = (["INTERNAL", "EXTERNAL"] as const).map((ipv6AccessType, index) =>
  gce.project.addSubnetwork({
    name: ipv6AccessType.toLowerCase(),
    region: gce.region,
    ipCidrRange: `10.${20 + index}.0.0/20`,
    ipv6AccessType,
  }),
);
const networkInterfaces = [{ subnetwork: inner!.selfLink, stackType: "IPV4_IPV6" as const }];
await Promise.all([
  scene.setClusterId(),
  ...NODES.map((name, index) => sandbox.join({ name, zone: gce.zones[index], tags: ["rig-node"], networkInterfaces })),
]);

const { seed } = fc.readConfigureGlobal();
// Apart, so that the order in which calls arrive does not change the edits.
const [dice, faultDice] = [new Dice(`${seed} edits`), new Dice(`${seed} faults`)];

/** What a Service can be given. The first ports are never in another Service's way. */
interface Role {
  readonly portLists: readonly (readonly number[])[];
  /** A reserved IP that it has in common with another Service. */
  readonly sharedIp?: string;
  /** The design of that other Service, if the IP is external. A move away from it is refused. */
  readonly boundTo?: Wish["design"];
}
const ALONE: Role = { portLists: [[80], [80, 443], [443], [80, 81, 82, 83, 84, 443]] };
const WEB_PORTS = [[80, 443], [80], [80, 443, 8443]];
const BROKER_PORTS = [[5671], [5671, 5672]];
const SHARED_IPS = [
  { sharedIp: "203.0.113.1", boundTo: "classic" },
  { sharedIp: "203.0.113.3", boundTo: "endpoints" },
  { sharedIp: "10.128.0.250" },
] as const;
const SOURCE_LISTS = [[], [OFFICE], [BRANCH], [OFFICE, BRANCH], [OFFICE, STRANGER], [OFFICE, OFFICE6], [OFFICE6]];
const PROTOCOL_LISTS = [["TCP"], ["UDP"], ["TCP", "UDP"]] as const;
const PLAIN: Omit<Wish, "ports"> = {
  design: "classic",
  type: undefined,
  tier: "Premium",
  protocols: ["TCP"],
  sources: [OFFICE, BRANCH, OFFICE6],
  dualStack: false,
  globalAccess: false,
  local: false,
  sticky: false,
  flaw: undefined,
};
const otherDesign = ({ design }: Wish) => (design === "classic" ? "endpoints" : "classic");

interface Subject {
  readonly referee: Referee;
  readonly role: Role;
  /** The Nodes that have its Pods. */
  pods: readonly string[];
}

const subjects: Subject[] = [];
const live = () => subjects.filter(({ referee }) => referee.state === "live");
const history: string[] = [];
const note = (text: string) => history.push(`${Date.now()} ${text}`);

// These must come through untouched. The last three are named like ours, but are of no Service in this cluster.
const FOREIGN = `a${"0".repeat(31)}`;
for (const [index, { sharedIp }] of SHARED_IPS.entries()) scene.reserve(`shared-${index}`, sharedIp);
for (const [name, range] of Object.entries({ "default-allow-ssh": "0.0.0.0/0", "allow-ssh-ipv6": "::/0" })) {
  const allowed = [{ IPProtocol: "tcp", ports: ["22"] }];
  scene.put("firewalls", name, { sourceRanges: [range], priority: 65_534, allowed });
}
scene.reserve(FOREIGN, "203.0.113.2");
scene.put("targetPools", FOREIGN, {});
scene.put("httpHealthChecks", "k8s-fedcba9876543210-node", {});
const bystanders = scene.resources();
gce.afterWrite((write) => subjects.forEach(({ referee }) => referee.judge(write)));

/** As a merge patch. */
function manifest(wish: Wish, role: Role) {
  const ranges = wish.sources.flatMap((source) =>
    isIPv6(source) ? source.replace(/::.*/, "::/32") : from(source).loadBalancerSourceRanges,
  );
  const annotations = {
    [DESIGN]: wish.design,
    [TYPE]: wish.type ?? null,
    [TIER]: wish.tier,
    [SUBNET]: (wish.type ?? "External") === "External" ? outer!.name : null,
    [GLOBAL_ACCESS]: hasGlobalAccess(wish) ? "true" : null,
    [ADDRESS]: wish.flaw === "address" ? "absent" : null,
    [MISSPELT_RANGES]: wish.flaw === "key" ? ranges.join() || "10.0.0.0/8" : null,
  };
  const spec = {
    ...listed(...wish.protocols.flatMap((protocol) => wish.ports.map((port) => `${protocol}/${port}`))),
    loadBalancerSourceRanges: wish.flaw === "key" ? [] : ranges,
    loadBalancerIP: role.sharedIp,
    ipFamilyPolicy: wish.dualStack ? "RequireDualStack" : "SingleStack",
    externalTrafficPolicy: wish.local ? "Local" : "Cluster",
    sessionAffinity: wish.sticky ? "ClientIP" : "None",
  };
  return { metadata: { annotations }, spec };
}

async function add(role: Role, fields: Partial<Wish>) {
  const wish = { ...PLAIN, ports: role.portLists[0]!, ...fields };
  const name = `web-${subjects.length}`;
  const { metadata, spec } = manifest(wish, role);
  const annotations = Object.fromEntries(Object.entries(metadata.annotations).filter(([, value]) => value !== null));
  const pods = NODES.slice(0, 1);
  await scene.placePods(name, ...pods);
  const lb = await scene.create(name, spec, annotations);
  note(`${name} is created as ${lb} with ${JSON.stringify(wish)}`);
  const referee = new Referee(name, lb, [...new Set(role.portLists.flat())], gce, scene);
  subjects.push({ referee, role, pods });
  await referee.record(wish, async () => {});
}

function change({ referee, role }: Subject, fields: Partial<Wish>) {
  const wish = { ...referee.wish, ...fields };
  note(`${referee.name} becomes ${JSON.stringify(wish)}`);
  return referee.record(wish, () => scene.edit(referee.name, manifest(wish, role)));
}

function remove({ referee }: Subject) {
  note(`${referee.name} is deleted`);
  referee.state = "deleted";
  return admin.delete(`${SERVICES}/${referee.name}`);
}

function movePods(subject: Subject) {
  subject.pods = dice.pick([NODES.slice(0, 1), NODES.slice(1), NODES]);
  note(`${subject.referee.name} has its Pods on ${subject.pods}`);
  return scene.placePods(subject.referee.name, ...subject.pods);
}

function randomFields({ portLists, sharedIp }: Role): Partial<Wish> {
  const anyService: (() => Partial<Wish>)[] = [
    () => ({ sources: dice.pick(SOURCE_LISTS) }),
    () => ({ ports: dice.pick(portLists) }),
    () => ({ protocols: dice.pick(PROTOCOL_LISTS) }),
    () => ({ sources: dice.pick(SOURCE_LISTS), ports: dice.pick(portLists) }),
    () => ({ sources: dice.pick(SOURCE_LISTS), flaw: dice.pick(["address", "key", undefined]) }),
    () => ({ flaw: undefined }),
    () => ({ local: dice.chance(50), sticky: dice.chance(50) }),
    () => ({ dualStack: dice.chance(60), globalAccess: dice.chance(50) }),
    () => ({ design: "classic", protocols: dice.pick(PROTOCOL_LISTS.slice(0, 2)) }),
    () => ({ design: "endpoints" }),
  ];
  const ownIp: typeof anyService = [
    () => ({ type: dice.pick(["Internal", "External", undefined]), sources: dice.pick(SOURCE_LISTS) }),
    () => ({ type: dice.pick(["INTERNAL", "EXTERNAL", "Interal", "Internal"]) }),
    () => ({ tier: dice.pick(["Premium", "Standard"]) }),
  ];
  return dice.pick(sharedIp ? anyService : [...anyService, ...ownIp])();
}

function changeAtRandom(subject: Subject) {
  const { wish } = subject.referee;
  const fields = randomFields(subject.role);
  return isDeepStrictEqual({ ...wish, ...fields }, wish) ? changeAtRandom(subject) : change(subject, fields);
}

const start = () => sandbox.startManager([...BALANCING, "--leader-elect=false"], { wait: false });
let manager: Awaited<ReturnType<typeof start>>;

async function takeStep(step: number) {
  const subject = dice.pick(live());
  const previous = subject.referee.versions.at(-2);
  const roll = dice.between(1, 100);
  if (step % 30 === 18) {
    const signal = dice.pick(["SIGTERM", "SIGKILL"] as const);
    await change(subject, { design: otherDesign(subject.referee.wish) });
    await sleep(dice.between(0, 1500));
    note(`the manager gets ${signal}`);
    await manager.stop(signal);
    await changeAtRandom(dice.pick(live()));
    manager = await start();
  } else if (roll <= 10) {
    const spare = dice.pick([-1, 0, 1, Infinity]);
    note(`the quota has room for ${spare} more rules`);
    if (spare === Infinity) gce.project.resourceQuotas.clear();
    else gce.project.resourceQuotas.set("FORWARDING_RULES", Math.max(0, scene.ruleCount() + spare));
  } else if (roll <= 14 && !subject.role.sharedIp) {
    await remove(subject);
    const design = dice.pick(["classic", "endpoints"] as const);
    await add(ALONE, { design, type: dice.pick(["Internal", undefined]), ...randomFields(ALONE) });
  } else if (roll <= 30 && subject.referee.wish.local) {
    await movePods(subject);
  } else if (roll <= 36 && previous) {
    await change(subject, previous.wish);
  } else if (roll <= 55 && subject.referee.wish.design === "endpoints") {
    // Only an edit that keeps a port can interrupt one, and few of the others do.
    const protocols = subject.referee.wish.protocols.length > 1 ? PLAIN.protocols : PROTOCOL_LISTS[2];
    await change(subject, { protocols, ports: dice.pick(subject.role.portLists), local: dice.chance(50) });
  } else {
    await changeAtRandom(subject);
  }
}

/** Makes operations slow, and some fail. The function returned ends that. */
function disturb() {
  gce.setLatency({ operationMs: 200 });
  const faults = [
    [8, { kind: "operationFails" }],
    [3, { kind: "lostWrite" }],
    [6, { kind: "slowOperation", ms: LONGEST_OPERATION_MS, effectAt: "start" }],
    [6, { kind: "slowOperation", ms: LONGEST_OPERATION_MS, effectAt: "end" }],
    [20, { kind: "slowOperation", ms: 700, effectAt: "start" }],
    [20, { kind: "slowOperation", ms: 700, effectAt: "end" }],
  ] as const;
  const removers = faults.map(([percent, fault]) =>
    gce.inject({ match: ({ write }) => write && faultDice.chance(percent), fault }),
  );
  return () => {
    gce.setLatency({ operationMs: 0 });
    for (const each of removers) each();
  };
}

/** Notes the Services that have gone, and fails if any rule has been broken so far. */
async function review() {
  const names = new Set((await admin.list<any>(SERVICES)).map(({ metadata }) => metadata.name));
  for (const { referee } of subjects) {
    if (referee.state === "gone" || names.has(referee.name)) continue;
    referee.state = "gone";
    for (const { kind } of scene.ownedBy(referee.lb)) referee.violations.push(`${referee.name} left a ${kind}`);
  }
  expect(subjects.flatMap(({ referee }) => referee.violations)).toEqual([]);
}

type Complaints = (subject: Subject) => string[] | Promise<string[]>;

async function expectNo(complaints: Complaints, goal: string) {
  const lists = live().map(async (subject) =>
    (await complaints(subject)).map((text) => `${subject.referee.name}: ${text}`),
  );
  expect((await Promise.all(lists)).flat(), goal).toEqual([]);
}

/** Waits until no living Service has anything to complain of. */
async function settle(goal: string, complaints: Complaints) {
  note(`waiting until ${goal}`);
  await eventually(() => expectNo(complaints, goal), PATIENCE_MS).finally(review);
}

/** How a load balancer differs from what its Service asks for. */
async function differences({ referee, pods }: Subject) {
  const { name, lb, wish, ips } = referee;
  if (ips.length !== (hasIpv6(wish) ? 2 : 1)) return [`its rules have the IPs [${ips}]`];
  const external = wish.type !== "Internal";
  const endpoints = wish.design === "endpoints";
  const { metadata, status } = await scene.service(name);
  const statusIps = (status.loadBalancer.ingress ?? []).map(({ ip }) => frontendIp(ip));
  const tiers = scene.rulesOf(lb).flatMap(({ IPAddress, networkTier }) => (IPAddress === ips[0] ? networkTier : []));
  // An internal endpoints load balancer keeps its addresses, since their purpose could not be set again.
  const reserved = scene.addressesOf(lb).map(({ address }) => frontendIp(address));
  const spare = reserved.filter((ip) => external || !endpoints || !ips.includes(ip));
  // An address passes from one design to the other under its name.
  const leftovers = scene
    .ownedBy(lb)
    .filter((each) => each.name.includes("-ep") !== endpoints && each.address === undefined);
  return [
    ...spare.map((ip) => `${ip} is still reserved`),
    ...leftovers.map((each) => `${each.kind} ${each.name} is of the other design`),
    ...(metadata.finalizers.length === 2 ? [] : [`it has the finalizers ${metadata.finalizers}`]),
    ...(isDeepStrictEqual(statusIps, ips) ? [] : [`its status has [${statusIps}]`]),
    ...(ips.every((ip) => isPublic(ip) === external) ? [] : ["the wrong kind"]),
    ...(!external || tiers.every((tier) => tier === wish.tier.toUpperCase()) ? [] : ["the wrong tier"]),
    ...referee.excess().map((packet) => `${packet} is open`),
    ...referee.shortfall(endpoints && wish.local ? pods : NODES),
  ];
}

const answeredPutBacks = new Set<object>();

/** After a rule was put back, the next attempt waits for minutes unless the Service is edited. */
async function editIfPutBack(subject: Subject) {
  const { name, wish } = subject.referee;
  const putBack = manager.logs.findLast(({ service, msg }) => service === name && msg.includes("was put back"));
  if (putBack === undefined || answeredPutBacks.has(putBack)) return;
  answeredPutBacks.add(putBack);
  await change(subject, { sticky: !wish.sticky });
}

async function converge() {
  await settle("each Service has what it asks for", (subject) =>
    editIfPutBack(subject).then(() => differences(subject)),
  );
  for (const { referee } of live()) referee.noteConvergence();
}

/** The changes that make a Service's present version one that can be built. */
function corrections({ referee: { wish }, role }: Subject): Partial<Wish> {
  const design = role.boundTo ?? wish.design;
  return {
    design,
    type: wish.type?.toLowerCase().startsWith("inter") ? "Internal" : undefined,
    flaw: undefined,
    ...(design === "classic" && { protocols: wish.protocols.slice(0, 1) }),
    ...(!namesAServedFamily({ ...wish, design }) && { sources: PLAIN.sources }),
    ...(role.sharedIp && { ports: role.portLists[0]! }),
  };
}

async function playRound() {
  const calm = disturb();
  for (let step = 0; step < STEPS; step++) {
    await takeStep(step);
    await sleep(dice.between(30, 330));
    await review();
  }
  calm();
  await sleep(LONGEST_OPERATION_MS);

  // A classic rule loses its global access only by being replaced, which an invalid Service's is not.
  await settle("all that is not admitted is closed, whatever else is wrong", ({ referee }) =>
    referee.excess({ fromOtherRegions: false }),
  );
  gce.project.resourceQuotas.clear();
  await settle("each Service that had a rule has one, valid or not", ({ referee: { homes, ips } }) =>
    homes.size > 0 && ips.length === 0 ? ["no rule"] : [],
  );
  for (const subject of live()) await change(subject, corrections(subject));
  await converge();
}

async function removeAll() {
  for (const subject of live()) await remove(subject);
  await eventually(async () => expect(await admin.list(SERVICES)).toHaveLength(1), PATIENCE_MS);
  await review();
  expect(scene.resources()).toEqual(bystanders);
  expect(gce.rejected).toEqual([]);
}

/**
 * Runs a manager in which each Service, and each shared resource, gets one write. That is carried out but never
 * answered, and the manager is killed. Returns false when it has nothing left to write.
 */
async function crashAfterOneWrite() {
  const owners = new Set<string>();
  const forEver = new Promise(() => {});
  const removers = [
    gce.before({
      match: { write: true },
      run({ name, body }) {
        const target: string = name ?? JSON.parse(body).name;
        const owner = /a[0-9a-f]{31}/.exec(target)?.[0] ?? target;
        return owners.has(owner) ? forEver : void owners.add(owner);
      },
    }),
    gce.before({ match: { write: true }, at: "reply", run: () => forEver }),
  ];
  manager = await start();
  try {
    await vi.waitFor(
      () =>
        owners.size > 0
          ? expect(Date.now() - gce.calls.at(-1)!.time).toBeGreaterThan(QUIET_MS)
          : expectNo(differences, "each Service has moved"),
      { timeout: PATIENCE_MS, interval: 50 },
    );
  } finally {
    await manager.stop("SIGKILL");
    for (const each of removers) each();
  }
  await review();
  return owners.size > 0;
}

function begin() {
  onTestFailed(() => console.error(`With SEED=${seed}:\n${history.join("\n")}`));
  onTestFinished(async () => void (await manager.stop()));
  return start();
}

test("killed after each write of a move in either direction, it keeps the IP and leaks nothing", async () => {
  manager = await begin();
  for (const design of ["classic", "endpoints"] as const) {
    for (const type of [undefined, "Internal"] as const) await add(ALONE, { design, type });
  }
  await converge();
  await manager.stop();

  for (const subject of live()) await change(subject, { design: otherDesign(subject.referee.wish) });
  for (let life = 0; await crashAfterOneWrite(); life++) expect(life, "restarts").toBeLessThan(40);
  manager = await start();
  await removeAll();
});

test(
  "random edits, moves, failures and restarts open nothing unasked, interrupt no kept port, lose no IP and leak nothing",
  { timeout: (ROUNDS + 1) * 3 * PATIENCE_MS },
  async () => {
    manager = await begin();
    for (const shared of SHARED_IPS) {
      const role: Omit<Role, "portLists"> = shared;
      const type = role.boundTo ? undefined : "Internal";
      await add({ ...role, portLists: WEB_PORTS }, { type, design: role.boundTo ?? "endpoints" });
      await add({ ...role, portLists: BROKER_PORTS }, { type, design: role.boundTo ?? "classic", sources: [] });
    }
    for (const type of [undefined, "External", "Internal"] as const) await add(ALONE, { type });
    for (const type of [undefined, "Internal"] as const) {
      await add(ALONE, { type, design: "endpoints", dualStack: true, protocols: ["TCP", "UDP"] });
    }
    await converge();
    for (let round = 0; round < ROUNDS; round++) await playRound();
    await removeAll();
  },
);
