import type { CommandLine } from "./command-line.ts";
import { nearestName, quoted, type Findings } from "./messages.ts";

/** Each controller's canonical name, with its alias. */
export const CONTROLLER_ALIASES = {
  "cloud-node-controller": "cloud-node",
  "cloud-node-lifecycle-controller": "cloud-node-lifecycle",
  "node-ipam-controller": "nodeipam",
  "node-route-controller": "route",
  "service-lb-controller": "service",
} as const;

export type ControllerName = keyof typeof CONTROLLER_ALIASES;

export const GKE_CONTROLLER_ALIASES = {
  gkenetworkparamset: "gkenetworkparamset",
  "gke-service-lb-controller": "gke-service",
  "gke-tenant-controller-manager": "gke-tenant",
} as const;

const CONTROLLERS = Object.keys(CONTROLLER_ALIASES) as ControllerName[];
const CANONICAL = new Map<string, string>(
  Object.entries({ ...CONTROLLER_ALIASES, ...GKE_CONTROLLER_ALIASES }).flatMap(([name, alias]) => [
    [name, name],
    [alias, name],
  ]),
);

/** The controllers that `--controllers` selects and the other flags leave something to do. */
export function resolveControllers({ flags, given }: CommandLine, findings: Findings): ReadonlySet<ControllerName> {
  const named = namedControllers(flags.controllers, findings);
  const all = flags.controllers.includes("*");
  const running = new Set(CONTROLLERS.filter((name) => named.get(name) ?? all));

  const skip = (name: ControllerName, reason: string): void => {
    if (running.delete(name) && named.has(name)) {
      findings.warnings.push(`${name} is named in --controllers but does not run: ${reason}.`);
    }
  };
  if (!flags.allocateNodeCidrs) skip("node-ipam-controller", "it needs --allocate-node-cidrs");
  if (!flags.configureCloudRoutes) {
    skip("node-route-controller", "--configure-cloud-routes is false");
  }

  const routesAskedFor = named.has("node-route-controller") || given.has("configure-cloud-routes");
  if (!routesAskedFor && flags.clusterCidr === undefined) {
    // Without --cloud-provider this is a subcommand, run with no thought of controllers.
    if (running.delete("node-route-controller") && given.has("cloud-provider")) {
      findings.warnings.push(
        "node-route-controller does not run, as there is no --cluster-cidr. Give it to get VPC routes, or pass --configure-cloud-routes=false.",
      );
    }
  }
  if (running.size === 0) {
    findings.warnings.push("--controllers leaves nothing to run. To run all but one, write --controllers=*,-NAME.");
  }
  return running;
}

/** Whether each controller that is named is on. Its first mention decides. */
function namedControllers(entries: readonly string[], { faults }: Findings): Map<string, boolean> {
  const named = new Map<string, boolean>();
  for (const entry of entries) {
    if (entry === "*") continue;
    const typed = entry.replace(/^-/, "");
    const name = CANONICAL.get(typed);
    if (name === undefined) {
      const nearest = nearestName(typed, [...CANONICAL.keys()]);
      const fix = nearest ? `Did you mean ${nearest}?` : `Choose from ${CONTROLLERS.join(", ")}.`;
      faults.push(`--controllers: ${quoted(typed)} is not in the list of known controllers. ${fix}`);
    } else if (!named.has(name)) {
      named.set(name, typed === entry);
      if (typed === entry && name in GKE_CONTROLLER_ALIASES) {
        faults.push(`--controllers: ${name} works only on GKE. Remove it from the list.`);
      }
    }
  }
  return named;
}
