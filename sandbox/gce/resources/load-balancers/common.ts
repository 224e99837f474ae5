import type { ApiRequest, WriteRoute } from "../../api/route.ts";
import { type ApiError, forbidden, invalidField, statusError } from "../../http/errors.ts";
import { parseLink } from "../../state/links.ts";
import type { Project, Subnetwork } from "../../state/project.ts";
import type { Resource } from "../../state/resource.ts";
import { methodName, type StoredType } from "../stored.ts";
import { collectionOf, deleteRoute, referenced } from "../writable.ts";

export const COMMON_FIELDS = "kind,id,name,selfLink,creationTimestamp,description";
/** A client that sends back what it read includes these, and Compute ignores them. */
export const OUTPUT_FIELDS = ["kind", "id", "selfLink", "creationTimestamp", "region"];

interface Referrer extends Resource {
  readonly target?: string;
  readonly backendService?: string;
  readonly healthChecks?: readonly string[];
  readonly backends?: readonly { group: string }[];
}

export function pathOf(link: string): string {
  return link.replace(/^https?:\/\/.*?\/(?=projects\/)/, "");
}

/** Referring to a resource takes a permission in the project that owns it, which on a Shared VPC is the host. */
export function checkUse(request: ApiRequest, permission: string, { selfLink }: Resource): void {
  const owner = request.findProject(parseLink(selfLink)?.project ?? "") ?? request.project;
  if (!owner.allows(`compute.${permission}`)) throw forbidden(`compute.${permission}`, pathOf(selfLink));
}

/** Proxy-only, Private Service Connect and NAT subnetworks are listed with the others, but are not for general use. */
export function ordinarySubnetwork(request: ApiRequest, url: unknown = request.body.subnetwork): Subnetwork {
  const subnetwork = referenced<Subnetwork>(request, "subnetwork", url, "subnetworks");
  const { purpose = "PRIVATE", selfLink } = subnetwork;
  if (purpose === "PRIVATE" || purpose === "PRIVATE_RFC_1918") return subnetwork;
  throw invalidField("resource.subnetwork", selfLink, `A subnetwork with purpose ${purpose} cannot be used here.`);
}

/** Refuses the first of these fields that the body sets. */
export function refuseFields(body: Record<string, unknown>, fields: readonly string[], why: string): void {
  const field = fields.find((each) => body[each] !== undefined && body[each] !== null);
  if (field) throw invalidField(`resource.${field}`, String(body[field]), why);
}

export function checkOneOf(field: string, value: unknown, allowed: readonly string[]): void {
  if (value === undefined || allowed.includes(value as string)) return;
  throw invalidField(`resource.${field}`, String(value), `Must be one of ${allowed.join(", ")}.`);
}

export function userOf(project: Project, link: string): Resource | undefined {
  return ["forwardingRules", "targetPools", "backendServices"]
    .flatMap((collection) => project.everywhere<Referrer>(collection))
    .find(({ target, backendService, healthChecks = [], backends = [] }) =>
      [target, backendService, ...healthChecks, ...backends.map(({ group }) => group)].includes(link),
    );
}

/** Adds a check that Compute makes only inside the operation, after it has accepted the write. */
export function checkedInOperation(
  route: WriteRoute,
  check: (request: ApiRequest, targetLink: string) => void,
): WriteRoute {
  return {
    ...route,
    handle(request) {
      const write = route.handle(request);
      const apply = (): void => {
        check(request, write.targetLink);
        write.apply();
      };
      return { ...write, apply };
    },
  };
}

export function inUse(type: StoredType, link: string, user: Resource): ApiError {
  return statusError(
    400,
    "resourceInUseByAnotherResource",
    `The ${type.kind} resource '${pathOf(link)}' is already being used by '${pathOf(user.selfLink)}'`,
  );
}

/** "In use" arrives inside the operation, as it can from the real API. */
export function guardedDeleteRoute(type: StoredType, permissions: readonly string[] = []): WriteRoute {
  return checkedInOperation(deleteRoute(type, permissions), ({ project }, link) => {
    const user = userOf(project, link);
    if (user) throw inUse(type, link, user);
  });
}

const VERBS: Readonly<Record<string, WriteRoute["verb"]>> = { patch: "PATCH", update: "PUT" };

/** `change` checks the request and returns the resource's new fields. It runs again as the operation takes effect. */
export function changeRoute<Item extends Resource>(
  type: StoredType,
  method: string,
  permissions: readonly string[],
  change: (current: Item, request: ApiRequest) => object,
): WriteRoute {
  return {
    kind: "write",
    method: methodName(type, method),
    verb: VERBS[method] ?? "POST",
    path: `${type.scope}/${type.collection ?? type.service}/{name}${method in VERBS ? "" : `/${method}`}`,
    permissions,
    handle(request) {
      const collection = collectionOf<Item>(type, request);
      const changed = (): Item => {
        const current = collection.require(request.name);
        const { kind, id, name, selfLink, creationTimestamp } = current;
        return { ...change(current, request), kind, id, name, selfLink, creationTimestamp } as Item;
      };
      const { selfLink: targetLink, id: targetId } = changed();
      return { operationType: method, targetLink, targetId, apply: () => void collection.put(changed()) };
    },
  };
}

/** Compute leaves out empty lists and texts. */
export function withoutEmpty(body: object): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(body).filter(
      ([, value]) => value !== "" && value !== null && !(Array.isArray(value) && value.length === 0),
    ),
  );
}
