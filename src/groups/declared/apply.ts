import { isDeepStrictEqual } from "node:util";
import { isComputeError } from "../../gce/errors.ts";
import { linkOf, projectPath } from "../../gce/names.ts";
import { backoffMs, type Clock } from "../../runtime/clock.ts";
import type { Manager } from "../gce/managers.ts";
import type { GceGroups } from "../gce/provider.ts";
import { baseNameOf, DEFAULTS, initialPolicyOf, type WantedGroup, zoneCountOf } from "./declaration.ts";
import { type PlannedGroup, readManager } from "./observe.ts";
import { type FieldChange, planGroup } from "./plan.ts";

const NOT_READY_MS = 2 * 60_000;

export interface ApplyContext {
  readonly gce: GceGroups;
  readonly clock: Clock;
  /** Shortens the time for which a write that is not ready is repeated. */
  readonly timeoutMs: number | undefined;
  readonly signal: AbortSignal;
}

type Write = () => Promise<void>;

/** Carries out a `create` or an `update`, and waits for each operation. */
export async function applyPlan(
  context: ApplyContext,
  { wanted, action, changes, dangers }: PlannedGroup,
): Promise<void> {
  const { gce, signal } = context;
  if (action === "create") return whenReady(context, () => gce.managers.insert(wanted, newManager(wanted), signal));
  // Earlier groups may have taken minutes, in which a harmless change can become a destructive one.
  const resize = changes.some(({ field }) => field === "size");
  const fresh = planGroup(wanted, { kind: "present", manager: await readManager(gce, wanted, signal) }, resize);
  if (!isDeepStrictEqual(fresh.changes, changes) || fresh.dangers.some((danger) => !dangers.includes(danger))) {
    throw new Error("it changed after the plan was made, and was left alone. Run apply again");
  }
  for (const write of updateWrites(context, wanted, changes)) await whenReady(context, write);
}

function newManager(wanted: WantedGroup): Manager {
  const { project, zones, description, targetPools } = wanted;
  // The least `maxUnavailable` that Compute accepts is one VM for each zone. If Compute chooses the zones, its default
  // has that value.
  const fixed = zoneCountOf(wanted);
  return {
    baseInstanceName: baseNameOf(wanted),
    instanceTemplate: linkOf(wanted.template),
    targetSize: wanted.size,
    listManagedInstancesResults: wanted.paging ?? DEFAULTS.paging,
    updatePolicy: { ...initialPolicyOf(wanted), ...(fixed && { maxUnavailable: { fixed } }) },
    ...(description && { description }),
    ...(targetPools && { targetPools: targetPools.map(linkOf) }),
    ...(zones && {
      distributionPolicy: { zones: zones.map((zone) => ({ zone: linkOf(projectPath(project, "zones", zone)) })) },
    }),
  };
}

function updateWrites(
  { gce: { managers }, signal }: ApplyContext,
  wanted: WantedGroup,
  changes: readonly FieldChange[],
): Write[] {
  const changed = new Set(changes.map(({ field }) => field));
  const policy = changes.flatMap(({ field, to }) =>
    field.startsWith("updatePolicy.") ? [[field.split(".")[1], to]] : [],
  );
  const body: Manager = {
    ...(changed.has("description") && { description: wanted.description ?? "" }),
    ...(changed.has("paging") && { listManagedInstancesResults: wanted.paging ?? DEFAULTS.paging }),
    ...(policy.length > 0 && { updatePolicy: Object.fromEntries(policy) }),
  };
  const patch =
    Object.keys(body).length > 0 &&
    (async (): Promise<void> => {
      const { fingerprint } = await managers.get(wanted, signal);
      await managers.patch(wanted, { ...body, ...(fingerprint && { fingerprint }) }, signal);
    });
  const pools =
    changed.has("targetPools") &&
    (() => managers.post(wanted, "setTargetPools", { targetPools: wanted.targetPools?.map(linkOf) }, signal));
  const template =
    changed.has("template") &&
    (() => managers.post(wanted, "setInstanceTemplate", { instanceTemplate: linkOf(wanted.template) }, signal));
  const size = changed.has("size") && (() => managers.resize(wanted, wanted.size, signal));
  // A PROACTIVE policy is turned off before the template changes, and turned on only after it has changed, so that GCE
  // never rolls out the wrong template.
  const ordered = body.updatePolicy?.type === "PROACTIVE" ? [pools, template, patch] : [patch, pools, template];
  return [...ordered, size].filter((write) => write !== false);
}

async function whenReady({ clock, timeoutMs, signal }: ApplyContext, write: Write): Promise<void> {
  const deadline = clock.now() + Math.min(NOT_READY_MS, timeoutMs ?? Infinity);
  for (let attempt = 1; ; attempt++) {
    try {
      return await write();
    } catch (error) {
      if (!isComputeError(error, "notReady")) throw error;
      const leftMs = deadline - clock.now();
      if (leftMs <= 0) throw new Error(`still not ready after ${attempt} attempts: ${error.message}`, { cause: error });
      await clock.sleep(Math.min(leftMs, backoffMs(attempt, 500, 10_000)), signal);
    }
  }
}
