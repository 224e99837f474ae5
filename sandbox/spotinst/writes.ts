import { NotImplemented } from "../gce/http/errors.ts";
import { count, object, only, refusal } from "./request.ts";
import type { Account, Capacity, Kind, Resource } from "./state.ts";

const BODY_KEYS = { elastigroup: "group", ocean: "cluster", launchSpec: "launchSpec" };

interface Detach {
  instancesToDetach: string[];
  shouldTerminateInstances?: boolean;
  shouldDecrementTargetCapacity?: boolean;
  drainingTimeout?: number;
}

function fieldsOf(kind: Kind, body: unknown): Partial<Resource> {
  const fields = object(only<Record<string, unknown>>(body, BODY_KEYS[kind])[BODY_KEYS[kind]]);
  if ("id" in fields) throw refusal("VALIDATION_ERROR", "id is not allowed");
  if (kind === "launchSpec" && "capacity" in fields) throw refusal("VALIDATION_ERROR", "capacity is not allowed");
  return fields;
}

function checkCapacity({ minimum, maximum, target }: Partial<Capacity>): void {
  count(maximum, "maximum", count(target, "target", count(minimum, "minimum")));
}

export function create(account: Account, kind: Kind, body: unknown): Resource {
  const { name, ...fields } = fieldsOf(kind, body);
  if (!name) throw refusal("VALIDATION_ERROR", "name is required");
  if (kind !== "launchSpec") checkCapacity(fields.capacity ?? {});
  else if (!account.list("ocean").some(({ id }) => id === fields.oceanId)) {
    throw refusal("VALIDATION_ERROR", "oceanId must name an Ocean");
  }
  return account.add(kind, { name, ...fields });
}

export function update(account: Account, kind: Kind, resource: Resource, body: unknown): void {
  const { capacity, ...fields } = fieldsOf(kind, body);
  if (capacity) setCapacity(account, resource, capacity);
  Object.assign(resource, fields);
  account.touch(resource);
}

export function setCapacity(account: Account, group: Resource, change: unknown): void {
  const capacity = { ...group.capacity, ...only<Capacity & { unit?: string }>(change, "minimum", "maximum", "target") };
  checkCapacity(capacity);
  group.capacity = capacity;
  account.touch(group);
  account.reachTarget(group);
}

export function detach(account: Account, kind: Kind, group: Resource, body: unknown): void {
  const request = only<Detach>(
    body,
    "instancesToDetach",
    "shouldTerminateInstances",
    "shouldDecrementTargetCapacity",
    ...(kind === "ocean" && account.flavour === "aws" ? [] : (["drainingTimeout"] as const)),
  );
  const defaults = kind === "ocean" && account.flavour === "gcp" ? { terminate: true, decrement: false } : undefined;
  const terminate = request.shouldTerminateInstances ?? defaults?.terminate;
  const decrement = request.shouldDecrementTargetCapacity ?? defaults?.decrement;
  if (terminate === undefined || decrement === undefined) throw new NotImplemented("defaults for a detach", 400);

  count(request.instancesToDetach?.length, "the length of instancesToDetach", 1);
  const members = [...new Set(request.instancesToDetach)].map((id) => {
    const member = account.membersOf(group.id).find((candidate) => candidate.id === id);
    if (!member) throw refusal("INSTANCE_NOT_IN_GROUP", `${id} is not a member of ${group.id}`);
    return member;
  });
  if (decrement && group.capacity) {
    const capacity = { ...group.capacity, target: group.capacity.target - members.length };
    checkCapacity(capacity);
    group.capacity = capacity;
  }
  for (const member of members) {
    account.removeMember(member, terminate ? "terminated" : "detached");
    if (!decrement) account.addMember(group, { launchSpecId: member.launchSpecId });
  }
  account.touch(group);
}

export function launchNodes(account: Account, spec: Resource, body: unknown): void {
  const { launchRequest } = only<{ launchRequest: unknown }>(body, "launchRequest");
  const amount = count(only<{ amount: unknown }>(launchRequest, "amount").amount, "amount", 1);
  if (account.membersOf(spec.id).length + amount > (spec.resourceLimits?.maxInstanceCount ?? Infinity)) {
    throw refusal("VALIDATION_ERROR", "amount is over maxInstanceCount");
  }
  const capacity = account.get(spec.oceanId ?? "")?.capacity;
  if (capacity) {
    checkCapacity({ ...capacity, target: capacity.target + amount });
    capacity.target += amount;
  }
  for (let added = 0; added < amount; added++) account.addMember(spec);
}
