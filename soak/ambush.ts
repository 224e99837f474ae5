import { setTimeout as sleep } from "node:timers/promises";
import type { ComputeCall } from "../sandbox/gce/simulator.ts";
import type { Dice } from "./dice.ts";
import { balancerIn, type Subject } from "./services.ts";
import type { TrialParts } from "./trial.ts";
import { plainWish, randomWish, withPort, type Wish } from "./wishes.ts";

/** Each write, with the change that a leader who knew nothing of that write would get wrong. */
const PLOTS = [
  { method: "addresses.delete", next: "edit" },
  { method: "forwardingRules.delete", next: "revert" },
  { method: "firewalls.insert", next: "delete" },
  { method: "firewalls.patch", next: "revert" },
  { method: "addresses.insert", next: "delete" },
  { method: "forwardingRules.delete", next: "revert" },
  { method: "forwardingRules.insert", next: "delete" },
  { method: "forwardingRules.insert", next: "edit" },
] as const;
/** Longer than a killed leader's Lease lasts, so that the next one starts work in the middle of it. */
const OPERATION_MS = 8000;
const WAIT_MS = 2500;

interface Trap {
  readonly subject: Subject;
  readonly plot: (typeof PLOTS)[number];
  readonly effectAt: "start" | "end";
  /** The version that causes the write, and the one that follows if the plot edits it again. */
  readonly edits: readonly [first: Wish, second: Wish];
}

/** An ambush on random edits. */
export function ambush(parts: TrialParts, dice: Dice): Promise<void> {
  const traps = roaming(parts).map((subject): Trap => {
    // Nearly every edit of a classic load balancer makes all of those writes.
    const role = dice.chance(75) ? ({ ...subject.role, design: "classic" } as const) : subject.role;
    const edits = [randomWish(role, dice), randomWish(role, dice)] as const;
    return { subject, plot: dice.pick(PLOTS), effectAt: dice.chance(85) ? "end" : "start", edits };
  });
  return spring(parts, traps, dice.pick(["SIGTERM", "SIGTERM", "SIGKILL"] as const));
}

/**
 * In the storm, some other edit or fault usually spares a careless successor. So one ambush is staged while all is calm,
 * on classic load balancers and with the first plots. `untilServing` waits for the Services to be as they ask.
 */
export async function stagedAmbush(parts: TrialParts, dice: Dice, untilServing: () => Promise<void>): Promise<void> {
  const subjects = roaming(parts);
  await Promise.all(subjects.map((subject) => subject.ask(plainWish(subject.role))));
  await untilServing();
  const shift = dice.between(0, subjects.length - 1);
  const traps = PLOTS.slice(0, subjects.length).map((plot, index): Trap => {
    const subject = subjects[(index + shift) % subjects.length] as Subject;
    // A port needs another forwarding rule, and the Local policy needs another firewall rule.
    const local = { ...subject.wish, local: true };
    return { subject, plot, effectAt: "end", edits: [withPort(local, 81), withPort(local, 82)] };
  });
  await spring(parts, traps, "SIGTERM");
}

function roaming({ services }: TrialParts): Subject[] {
  return services.all.filter(({ role }) => role.kind === "roaming");
}

/** Edits Services, makes one write of each slow, ends the leader that sent them, and changes the Services again. */
async function spring(parts: TrialParts, traps: readonly Trap[], how: "SIGTERM" | "SIGKILL"): Promise<void> {
  const sequels = (await Promise.all(traps.map((trap) => lay(parts, trap)))).flat();
  if (sequels.length === 0) return;
  await parts.replicas.upsetLeader(how);
  await Promise.all([sleep(OPERATION_MS), ...sequels.map((sequel) => sequel())]);
}

/** Returns the change that is to follow, or none if the awaited write did not come. */
async function lay(parts: TrialParts, { subject, plot, effectAt, edits }: Trap): Promise<(() => Promise<void>)[]> {
  const { method, next } = plot;
  const before = subject.wish;
  const hasSprung = slowDown(parts, subject, method, effectAt);
  await subject.ask(edits[0]);
  if (!(await hasSprung)) return [];
  parts.note(`ambush: ${method} of ${subject.role.name}, with its effect at the ${effectAt}`);
  const sequel = async (): Promise<void> => {
    // The release of an address loses the IP only if it ends while the Service is between two rules.
    const isBetweenRules = method === "addresses.delete" && slowDown(parts, subject, "forwardingRules.insert", "end");
    await (next === "delete" ? subject.remove() : subject.ask(next === "revert" ? before : edits[1]));
    await isBetweenRules;
  };
  return [sequel];
}

/** Makes the Service's next write of this kind slow, and says whether one came in time. */
async function slowDown(
  { sandbox, checker }: TrialParts,
  { role }: Subject,
  method: string,
  effectAt: Trap["effectAt"],
): Promise<boolean> {
  let hasCome = false;
  const match = (call: ComputeCall): boolean => {
    const isAwaited = call.method === method && checker.ownerOf(balancerIn(call.name ?? call.body)) === role.name;
    hasCome ||= isAwaited;
    return isAwaited;
  };
  const remove = sandbox.gce.inject({ match, times: 1, fault: { kind: "slowOperation", ms: OPERATION_MS, effectAt } });
  await sleep(WAIT_MS);
  remove();
  return hasCome;
}
