import { setTimeout as sleep } from "node:timers/promises";
import type { ComputeFault } from "../sandbox/gce/simulator.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Dice } from "./dice.ts";

/** Has some of the cloud's calls meet one fault for a while. */
export async function cloudFault({ gce }: Sandbox, dice: Dice, note: (text: string) => void): Promise<void> {
  const fault = dice.pick<ComputeFault>([
    { kind: "error", status: 403, reason: "rateLimitExceeded" },
    { kind: "error", status: 429 },
    { kind: "error", status: 500 },
    { kind: "error", status: 503 },
    { kind: "error", status: 401 },
    { kind: "projectNotFound" },
    { kind: "projectNotFound" },
    { kind: "htmlNotFound" },
    { kind: "hang" },
    { kind: "reset" },
    { kind: "cutOff" },
    { kind: "malformedJson" },
    { kind: "staleList" },
    { kind: "shortPages", size: 2 },
    { kind: "emptyPages" },
    { kind: "omit", names: everyName(gce).filter(() => dice.chance(50)) },
    { kind: "lostWrite" },
    { kind: "lostWrite" },
    { kind: "operationFails" },
  ]);
  const [everyNth, durationMs] = [dice.pick([1, 1, 2, 4]), dice.between(500, 3000)];
  note(`cloud: ${JSON.stringify(fault).slice(0, 80)} on 1 call in ${everyNth} for ${durationMs} ms`);
  let count = 0;
  const remove = gce.inject({ match: () => count++ % everyNth === 0, fault });
  await sleep(durationMs);
  remove();
}

function everyName(gce: Sandbox["gce"]): string[] {
  const lists = [...gce.project.collections].filter(([path]) =>
    /\/(instances|routes|firewalls|addresses|forwardingRules|targetPools|backendServices|networkEndpointGroups)$/.test(
      path,
    ),
  );
  return lists.flatMap(([, { items }]) => items.map(({ name }) => name));
}
