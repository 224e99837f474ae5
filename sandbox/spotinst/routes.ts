import { NotImplemented } from "../gce/http/errors.ts";
import { nodeItem, statusItem } from "./members.ts";
import { count, only, refusal, type SpotinstCall } from "./request.ts";
import type { Account, Flavour, Kind, Resource } from "./state.ts";
import { create, detach, launchNodes, setCapacity, update } from "./writes.ts";

const COLLECTIONS: Record<Flavour, Record<Kind, string>> = {
  aws: { elastigroup: "/aws/ec2/group", ocean: "/ocean/aws/k8s/cluster", launchSpec: "/ocean/aws/k8s/launchSpec" },
  gcp: { elastigroup: "/gcp/gce/group", ocean: "/ocean/gcp/k8s/cluster", launchSpec: "/ocean/gcp/k8s/launchSpec" },
};

interface Route {
  /** The method, and the path below the collection. */
  call: string;
  /** Every kind and both flavours, by default. */
  kinds?: Kind[];
  flavour?: Flavour;
  /** Beside `accountId`. */
  query?: string[];
  /** `resource` gives the one in the path. */
  run(context: SpotinstCall & { account: Account; kind: Kind; resource(): Resource }): object[] | void;
}

const deleteLaunchSpec: Route["run"] = ({ account, resource, query }) =>
  account.delete(resource().id, query.deleteNodes !== "true");

const scale = (direction: string, sign: number): Route => ({
  call: `PUT /{id}/scale/${direction}`,
  kinds: ["elastigroup"],
  query: ["adjustment"],
  run: ({ account, resource, query }) => {
    const change = sign * count(Number(query.adjustment), "adjustment", 1);
    setCapacity(account, resource(), { target: (resource().capacity?.target ?? 0) + change });
  },
});

const ROUTES: Route[] = [
  { call: "GET ", kinds: ["elastigroup", "ocean"], run: ({ account, kind }) => account.list(kind) },
  {
    call: "GET ",
    kinds: ["launchSpec"],
    query: ["oceanId"],
    run: ({ account, query }) => {
      const ocean = find(account, "ocean", query.oceanId);
      return account.list("launchSpec").filter(({ oceanId }) => oceanId === ocean.id);
    },
  },
  { call: "POST ", run: ({ account, kind, body }) => [create(account, kind, body)] },
  { call: "GET /{id}", run: ({ resource }) => [resource()] },
  {
    call: "PUT /{id}",
    run: ({ account, kind, resource, body }) => (update(account, kind, resource(), body), [resource()]),
  },
  {
    call: "DELETE /{id}",
    kinds: ["elastigroup", "ocean"],
    run: ({ account, resource }) => account.delete(resource().id),
  },
  { call: "DELETE /{id}", flavour: "aws", query: ["deleteNodes", "forceDelete"], run: deleteLaunchSpec },
  { call: "DELETE /{id}", flavour: "gcp", query: ["deleteNodes"], run: deleteLaunchSpec },
  { call: "GET /{id}/status", kinds: ["elastigroup"], run: ({ account, resource }) => statuses(account, resource()) },
  {
    call: "GET /{id}/instances",
    kinds: ["ocean"],
    flavour: "aws",
    run: ({ account, resource }) => statuses(account, resource()),
  },
  {
    call: "GET /{id}/nodes",
    kinds: ["ocean"],
    query: ["launchSpecId"],
    run: ({ account, resource, query }) =>
      account
        .membersOf(resource().id)
        .filter(({ launchSpecId }) => query.launchSpecId === undefined || launchSpecId === query.launchSpecId)
        .map((member) => nodeItem(account, member)),
  },
  {
    call: "PUT /{id}/capacity",
    kinds: ["elastigroup"],
    flavour: "aws",
    run: ({ account, resource, body }) =>
      setCapacity(account, resource(), only<{ capacity: unknown }>(body, "capacity").capacity),
  },
  scale("up", 1),
  scale("down", -1),
  {
    call: "PUT /{id}/detachInstances",
    kinds: ["elastigroup", "ocean"],
    run: ({ account, kind, resource, body }) => detach(account, kind, resource(), body),
  },
  {
    call: "PUT /{id}/launchNodes",
    kinds: ["launchSpec"],
    run: ({ account, resource, body }) => launchNodes(account, resource(), body),
  },
];

function statuses(account: Account, group: Resource): object[] {
  return account.membersOf(group.id).map((member) => statusItem(account.flavour, member));
}

function find(account: Account, kind: Kind, id: string | undefined): Resource {
  const resource = account.list(kind).find((candidate) => candidate.id === id);
  if (!resource) throw refusal("RESOURCE_DOES_NOT_EXIST", `There is no ${kind} ${id}`);
  return resource;
}

/** Carries the call out, and gives the items of its reply. */
export function route(account: Account, call: SpotinstCall): object[] {
  for (const [kind, collection] of Object.entries(COLLECTIONS[account.flavour]) as [Kind, string][]) {
    if (!`${call.path}/`.startsWith(`${collection}/`)) continue;
    const below = call.path.slice(collection.length);
    const pattern = `${call.method} ${below.replace(/^\/[^/]+/, "/{id}")}`;
    const found = ROUTES.find(
      ({ call: served, kinds = [kind], flavour = account.flavour }) =>
        served === pattern && kinds.includes(kind) && flavour === account.flavour,
    );
    if (!found) break;
    only<Record<string, string>>(call.query, "accountId", ...(found.query ?? []));
    return found.run({ ...call, account, kind, resource: () => find(account, kind, below.split("/")[1]) }) ?? [];
  }
  throw new NotImplemented(`${call.method} ${call.path} on ${account.flavour}`);
}
