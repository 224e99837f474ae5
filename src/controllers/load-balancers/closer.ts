import { logChange } from "../../runtime/changes.ts";
import type { Outcome } from "../../runtime/work-queue.ts";
import type { Cloud } from "../../gce/cloud.ts";
import { trafficFirewallPath } from "./names.ts";
import { closingSteps } from "./plan/closing.ts";
import type { Firewall } from "./resources.ts";
import { stepChange } from "./service-updates.ts";
import { isBegun, isPaused, wantsLoadBalancer } from "./services.ts";
import { isHandedOff } from "./spec.ts";
import { hasSameSettings, type ServiceState } from "./state.ts";
import { Superseded, type SyncParts } from "./sync.ts";

/**
 * Narrows a Service's firewall rule as soon as the Service changes. The Service's own pass would do so too, but
 * that may be in the middle of a slow operation, or need reads that fail. This needs only the firewall rule.
 */
export async function closeFirewall(
  state: ServiceState | undefined,
  cloud: Cloud,
  parts: SyncParts,
  queuePass: () => void,
  signal: AbortSignal,
): Promise<Outcome> {
  const { services, observer, computeWriter, runtime } = parts;
  const service = state && services.get(state.latest.uid);
  if (state === undefined || service === undefined) return "done";
  const { uid } = service;
  if (!wantsLoadBalancer(service) || !isBegun(service) || isPaused(service)) return "done";
  const { scheme, sources } = observer.specOf(service);
  if (!observer.managesFirewalls || observer.wrongProject || isHandedOff(service, scheme)) return "done";

  const path = trafficFirewallPath(await cloud.network.get(signal), uid);
  // A write that is under way may be opening the rule.
  await computeWriter.idle(path, signal);
  if (!observer.store.knows(path)) await observer.store.read([path], "closing", signal);
  const [step] = closingSteps(path, observer.store.peek<Firewall>(path), service.settings.ports, sources);
  if (step === undefined) return "done";

  const beforeSending = (): void => {
    const latest = services.get(uid);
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
  } finally {
    // The edit may have been undone meanwhile, by a pass that saw the rule still open.
    queuePass();
  }
}
