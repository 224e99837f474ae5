import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, onTestFailed, test } from "vitest";
import { Dice } from "../../../soak/dice.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { ADDRESS, BRANCH, from, guardedScenes, isPublic, OFFICE, STRANGER, TIER, TYPE } from "./guards.ts";
import { Referee, type Wish } from "./referee.ts";
import { BALANCING, ports } from "./scenes.ts";

/** `LB_ROUNDS=20 SEED=7 npx vitest run random-edits` runs for longer, on other choices. */
const ROUNDS = Number(process.env.LB_ROUNDS ?? 1);
const STEPS = 60;
const LONGEST_OPERATION_MS = 3000;
const PATIENCE_MS = 90_000;
const SERVICES = "/api/v1/namespaces/default/services";
const SHARED_IP = "203.0.113.1";
const MISSPELT_RANGES = "cloud.google.com/load-balancer-source-ranges";

const sandbox = await useSandbox();
const { gce, admin } = sandbox;
const scene = guardedScenes(sandbox);
await Promise.all([scene.setClusterId(), scene.joinNodes(2)]);

const { seed } = fc.readConfigureGlobal();
// Apart, so that the order in which calls arrive does not change the edits.
const [dice, faultDice] = [new Dice(`${seed} edits`), new Dice(`${seed} faults`)];

/** What a Service can be given. The first ports are never in another Service's way. */
interface Role {
  readonly portLists: readonly (readonly number[])[];
  readonly sharesIp?: true;
}
const ALONE: Role = { portLists: [[80], [80, 443], [443], [80, 81, 82, 83, 84, 443]] };
const WEB: Role = { portLists: [[80, 443], [80], [80, 443, 8443]], sharesIp: true };
const BROKER: Role = { portLists: [[5671], [5671, 5672]], sharesIp: true };
const SOURCE_LISTS = [[], [OFFICE], [BRANCH], [OFFICE, BRANCH], [OFFICE, STRANGER]];
const PLAIN: Omit<Wish, "ports"> = {
  type: undefined,
  tier: "Premium",
  protocol: "TCP",
  sources: [OFFICE, BRANCH],
  local: false,
  sticky: false,
  flaw: undefined,
};

interface Subject {
  readonly referee: Referee;
  readonly role: Role;
}

const subjects: Subject[] = [];
const live = () => subjects.filter(({ referee }) => referee.state === "live");
const history: string[] = [];
const note = (text: string) => history.push(`${Date.now()} ${text}`);

/** As a merge patch. */
function manifest(wish: Wish, role: Role) {
  const ranges = from(...wish.sources).loadBalancerSourceRanges;
  const other = wish.flaw === "protocols" ? ports([53], wish.protocol === "TCP" ? "UDP" : "TCP").ports : [];
  const annotations = {
    [TYPE]: wish.type ?? null,
    [TIER]: wish.tier,
    [ADDRESS]: wish.flaw === "address" ? "absent" : null,
    [MISSPELT_RANGES]: wish.flaw === "key" ? ranges.join() || "10.0.0.0/8" : null,
  };
  const spec = {
    ports: [...ports([...wish.ports], wish.protocol).ports, ...other],
    loadBalancerSourceRanges: wish.flaw === "key" ? [] : ranges,
    loadBalancerIP: role.sharesIp && SHARED_IP,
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
  note(`${name} is created as ${JSON.stringify(wish)}`);
  const lb = await scene.create(name, spec, annotations);
  const referee = new Referee(name, lb, [...new Set(role.portLists.flat())], gce, scene);
  subjects.push({ referee, role });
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

function randomFields({ portLists, sharesIp }: Role): Partial<Wish> {
  const anyService: (() => Partial<Wish>)[] = [
    () => ({ sources: dice.pick(SOURCE_LISTS) }),
    () => ({ ports: dice.pick(portLists) }),
    () => ({ sources: dice.pick(SOURCE_LISTS), ports: dice.pick(portLists) }),
    () => ({ sources: dice.pick(SOURCE_LISTS), flaw: dice.pick(["address", "protocols", "key", undefined]) }),
    () => ({ flaw: undefined }),
    () => ({ local: dice.chance(50), sticky: dice.chance(50) }),
  ];
  const ownIp: typeof anyService = [
    () => ({ type: dice.pick(["Internal", "External", undefined]), sources: dice.pick(SOURCE_LISTS) }),
    () => ({ type: dice.pick(["INTERNAL", "EXTERNAL", "Interal", "Internal"]) }),
    () => ({ tier: dice.pick(["Premium", "Standard"]) }),
    () => ({ protocol: dice.pick(["TCP", "UDP"]) }),
  ];
  return dice.pick(sharesIp ? anyService : [...anyService, ...ownIp])();
}

function changeAtRandom(subject: Subject) {
  const { wish } = subject.referee;
  const fields = randomFields(subject.role);
  return isDeepStrictEqual({ ...wish, ...fields }, wish) ? changeAtRandom(subject) : change(subject, fields);
}

const start = () => sandbox.startManager([...BALANCING, "--leader-elect=false"], { wait: false });
let manager = await start();

async function takeStep(step: number) {
  const subject = dice.pick(live());
  const previous = subject.referee.versions.at(-2);
  const roll = dice.between(1, 100);
  if (step % 20 === 12) {
    const signal = dice.pick(["SIGTERM", "SIGKILL"] as const);
    note(`the manager gets ${signal}`);
    await manager.stop(signal);
    await changeAtRandom(subject);
    manager = await start();
  } else if (roll <= 10) {
    const spare = dice.pick([-1, 0, 1, Infinity]);
    note(`the quota has room for ${spare} more rules`);
    if (spare === Infinity) gce.project.resourceQuotas.clear();
    else gce.project.resourceQuotas.set("FORWARDING_RULES", Math.max(0, scene.ruleCount() + spare));
  } else if (roll <= 14 && !subject.role.sharesIp) {
    await remove(subject);
    await add(ALONE, { type: dice.pick(["Internal", undefined]), ...randomFields(ALONE) });
  } else if (roll <= 30 && previous) {
    await change(subject, previous.wish);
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

/** Waits until no living Service has anything to complain of. */
async function settle(goal: string, complaints: (referee: Referee) => string[] | Promise<string[]>) {
  note(`waiting until ${goal}`);
  await eventually(async () => {
    const lists = live().map(async ({ referee }) =>
      (await complaints(referee)).map((text) => `${referee.name}: ${text}`),
    );
    expect((await Promise.all(lists)).flat(), goal).toEqual([]);
  }, PATIENCE_MS);
  await review();
}

const converge = () =>
  settle("each Service has what it asks for", async (referee) => {
    const { name, lb, wish } = referee;
    const rule = scene.rule(lb);
    if (!rule) return ["no rule"];
    const external = wish.type !== "Internal";
    const statusIp = (await scene.service(name)).status.loadBalancer.ingress?.[0].ip;
    return [
      ...referee.excess().map((packet) => `${packet} is open`),
      ...referee.shortfall().map((packet) => `${packet} is closed`),
      ...scene.addressesOf(lb).map(({ address }) => `${address} is still reserved`),
      ...(statusIp === rule.IPAddress ? [] : [`its status has ${statusIp}`]),
      ...(isPublic(rule.IPAddress) === external ? [] : ["the wrong kind"]),
      ...(!external || rule.networkTier === wish.tier.toUpperCase() ? [] : ["the wrong tier"]),
    ];
  });

async function playRound() {
  const calm = disturb();
  for (let step = 0; step < STEPS; step++) {
    await takeStep(step);
    await sleep(dice.between(50, 500));
    await review();
  }
  calm();
  await sleep(LONGEST_OPERATION_MS);

  await settle("all that is not admitted is closed, whatever else is wrong", (referee) => referee.excess());
  gce.project.resourceQuotas.clear();
  await settle("each Service that had a rule has one, valid or not", ({ home, lb }) =>
    home && !scene.rule(lb) ? ["no rule"] : [],
  );
  for (const subject of live()) {
    const { referee, role } = subject;
    const type = referee.wish.type?.toLowerCase().startsWith("inter") ? "Internal" : undefined;
    await change(subject, { type, flaw: undefined, ...(role.sharesIp && { ports: role.portLists[0]! }) });
  }
  await converge();
}

test(
  "random edits, failures and restarts open nothing unasked, lose no IP and leak nothing",
  { timeout: (ROUNDS + 1) * 3 * PATIENCE_MS },
  async () => {
    onTestFailed(() => console.error(`With SEED=${seed}:\n${history.join("\n")}`));
    // Named like ours, but of no Service in this cluster.
    const foreign = `a${"0".repeat(31)}`;
    scene.reserve("shared", SHARED_IP);
    scene.reserve(foreign, "203.0.113.2");
    scene.put("targetPools", foreign, {});
    scene.put("httpHealthChecks", "k8s-fedcba9876543210-node", {});
    const bystanders = scene.resources();
    gce.afterWrite((write) => subjects.forEach(({ referee }) => referee.judge(write)));

    await add(WEB, {});
    await add(BROKER, { sources: [] });
    for (const type of [undefined, "External", "Internal", "Internal", undefined] as const) await add(ALONE, { type });
    await converge();
    for (let round = 0; round < ROUNDS; round++) await playRound();

    for (const subject of live()) await remove(subject);
    await eventually(async () => expect(await admin.list(SERVICES)).toHaveLength(1), PATIENCE_MS);
    await review();
    expect(scene.resources()).toEqual(bystanders);
    expect(gce.rejected).toEqual([]);
  },
);
