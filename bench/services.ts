import type { V1Service } from "@kubernetes/client-node";
import { loadBalancerName } from "../src/controllers/load-balancers/names.ts";
import { ServiceAnnotation } from "../src/controllers/load-balancers/annotations.ts";
import { createServiceCache } from "../src/controllers/load-balancers/services.ts";
import { createRuntime } from "../src/runtime/runtime.ts";
import type { Resource } from "../sandbox/gce/state/resource.ts";
import type { Sandbox, SandboxOptions } from "../sandbox/sandbox.ts";
import type { Vm } from "./fleet.ts";

type MemberList = Resource & { instances?: readonly string[] };

/** Firewall rules need a target, and the benchmark's VMs have no tags to derive one from. */
export const WITH_NODE_TAGS: SandboxOptions = { cloudConfig: { "node-tags": "node" } };
const SERVICES = "/api/v1/namespaces/default/services";

/** Gives the name of its load balancer. */
export async function createService({ admin }: Sandbox, name: string, internal = false): Promise<string> {
  const { metadata } = await admin.create<V1Service>(SERVICES, {
    metadata: { name, annotations: internal ? { [ServiceAnnotation.type]: "Internal" } : {} },
    spec: { type: "LoadBalancer", ports: [{ port: 80 }] },
  });
  return loadBalancerName(metadata?.uid ?? "");
}

/** When this many Services have an IP, on the clock of `performance.now()`. */
export function whenServed({ admin }: Sandbox, count: number): Promise<number> {
  const served = new Set<string>();
  const cache = createServiceCache(admin.client, createRuntime());
  return new Promise((resolve) => {
    cache.changes.add((service) => {
      if (service?.statusIps.length && served.add(service.uid).size === count) resolve(performance.now());
    });
    cache.run(admin.signal).catch(() => {}); // It retries until the sandbox closes.
  });
}

/** Whether the target pool of each of these external load balancers has every one of the VMs. */
export function poolsHold({ gce }: Sandbox, names: readonly string[], vms: readonly Vm[]): boolean {
  const pools = gce.project.collection<MemberList>(`regions/${gce.region}/targetPools`);
  return names.every((name) => includesAll(pools.get(name)?.instances, vms));
}

/** Whether the instance groups, which all internal load balancers share, have every one of the VMs. */
export function groupsHold({ gce }: Sandbox, vms: readonly Vm[]): boolean {
  const groups = gce.zones.flatMap((zone) => gce.project.collection<MemberList>(`zones/${zone}/instanceGroups`).items);
  const members = groups.flatMap(({ instances = [] }) => instances);
  return includesAll(members, vms);
}

function includesAll(links: readonly string[] | undefined, vms: readonly Vm[]): boolean {
  const members = new Set(links);
  return vms.every(({ instance }) => members.has(instance.selfLink));
}
