import { parseLink } from "./links.ts";
import type { Project } from "./project.ts";
import type { Resource } from "./resource.ts";

/** Every field is optional, because a test may store a service that has only the fields it cares about. */
export interface BackendService extends Resource {
  readonly loadBalancingScheme?: string;
  readonly protocol?: string;
  readonly healthChecks?: readonly string[];
  readonly backends?: readonly { readonly group: string }[];
  readonly localityLbPolicy?: string;
  readonly connectionDraining?: { readonly drainingTimeoutSec?: number };
  readonly subsetting?: { readonly policy?: string };
  readonly logConfig?: object;
  readonly fingerprint?: string;
  /** The network that an internal service's first endpoint group or rule bound it to. Replies leave it out. */
  readonly fixedNetwork?: string | undefined;
}

/** A zonal network endpoint group of type `GCE_VM_IP`. Replies leave out `instances` and `draining`. */
export interface EndpointGroup extends Resource {
  readonly network?: string;
  readonly subnetwork?: string;
  /** The links of the VMs that get new packets. */
  readonly instances?: readonly string[] | undefined;
  /** Detached VMs that are still listed. `detachId` tells one drain of a VM from a later one. */
  readonly draining?: readonly { readonly instance: string; readonly detachId: string }[] | undefined;
}

export function isEndpointGroup(link: string): boolean {
  return parseLink(link)?.collection === "networkEndpointGroups";
}

export function servicesUsing(project: Project, { selfLink }: Resource): BackendService[] {
  return project
    .everywhere<BackendService>("backendServices")
    .filter(({ backends }) => backends?.some(({ group }) => group === selfLink));
}
