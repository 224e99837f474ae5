import { logChange } from "../../runtime/changes.ts";
import type { Outcome } from "../../runtime/work-queue.ts";
import type { Cloud } from "../../gce/cloud.ts";
import { FAMILIES, firewallPairsOf } from "./endpoints/names.ts";
import { Superseded } from "./failure.ts";
import { trafficFirewallPath } from "./names.ts";
import { closingSteps } from "./plan/closing.ts";
import type { Step } from "./plan/steps.ts";
import type { Firewall } from "./resources.ts";
import { stepChange } from "./service-updates.ts";
import { Finalizer, isBegun, isPaused, type ServiceView, wantsLoadBalancer } from "./services.ts";
import { sourcesOf } from "./spec.ts";
import { hasSameSettings, type ServiceState } from "./state.ts";
import type { SyncParts } from "./sync.ts";

/**
 * Narrows a Service's firewall rules as soon as the Service changes. The Service's own pass would do so too, but
 * that may be in the middle of a slow operation, or need reads that fail. This needs only the firewall rules.
 */
export async function closeFirewall(
  state: ServiceState | undefined,
  cloud: Cloud,
  parts: SyncParts,
  queuePass: () => void,
  signal: AbortSignal,
): Promise<Outcome> {
  const { services, observer, computeWriter } = parts;
  const service = state && services.get(state.latest.uid);
  if (state === undefined || service === undefined) return "done";
  const { uid } = service;
  if (!wantsLoadBalancer(service) || !isBegun(service) || isPaused(service)) return "done";
  const spec = observer.specOf(service);
  if (!observer.managesFirewalls || observer.wrongProject || observer.isHandedOff(service)) return "done";

  const network = await cloud.network.get(signal);
  const pairs = service.finalizers.includes(Finalizer.endpoints) ? firewallPairsOf(network, uid) : undefined;
  const rules = [
    { path: trafficFirewallPath(network, uid), sources: spec.sources },
    ...FAMILIES.flatMap((family) =>
      (pairs?.[family] ?? []).map(({ allow }) => ({ path: allow, sources: sourcesOf(spec, family) })),
    ),
  ];
  const outcomes = rules.map(async ({ path, sources }) => {
    // A write that is under way may be opening the rule.
    await computeWriter.idle(path, signal);
    if (!observer.store.knows(path)) await observer.store.read([path], "closing", signal);
    const [step] = closingSteps(path, observer.store.peek<Firewall>(path), service.settings.ports, sources);
    return step ? narrow(step, state, service, parts, signal).finally(queuePass) : "done";
  });
  return (await Promise.all(outcomes)).find((outcome) => outcome !== "done") ?? "done";
}

/** A pass must follow, as the edit may have been undone meanwhile by one that saw the rule still open. */
async function narrow(
  step: Step,
  state: ServiceState,
  service: ServiceView,
  { services, computeWriter, runtime }: SyncParts,
  signal: AbortSignal,
): Promise<Outcome> {
  const beforeSending = (): void => {
    const latest = services.get(service.uid);
    if (latest === undefined || !hasSameSettings(latest, service)) throw new Superseded();
    state.wasClosed = true;
    logChange(runtime.log, stepChange(service, step));
  };
  try {
    const result = await computeWriter.run(step, { lane: "closing", beforeSending }, signal);
    return result === "planAgain" ? { againInMs: 0 } : "done";
  } catch (error) {
    if (error instanceof Superseded) return "done";
    throw error;
  }
}
