import type { Compute } from "../../gce/compute.ts";
import { lastSegment, parseResourcePath } from "../../gce/names.ts";
import type { Lane } from "../../runtime/rate-limiter.ts";
import { isEndpointGroup } from "./endpoints/names.ts";
import { memberKey } from "./resources.ts";

interface Listed {
  readonly instance?: string;
  readonly networkEndpoint?: { readonly instance?: string };
}

/** The VMs of an instance group or an endpoint group, in any state, as `ZONE/NAME`. */
export async function listGroupMembers(
  compute: Compute,
  group: string,
  priority: Lane,
  signal: AbortSignal,
): Promise<string[]> {
  const { method, fields, body } = isEndpointGroup(group)
    ? { method: "listNetworkEndpoints", fields: "networkEndpoint/instance", body: {} }
    : { method: "listInstances", fields: "instance", body: { instanceState: "ALL" } };
  const items = await compute.list<Listed>(`${group}/${method}`, { fields, priority, post: { body } }, signal);
  const { zone = "" } = parseResourcePath(group);
  return items.map((item) => memberKey({ zone, name: lastSegment((item.networkEndpoint ?? item).instance ?? "") }));
}
