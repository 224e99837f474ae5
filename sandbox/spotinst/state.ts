import type { Remover } from "../gce/http/traffic.ts";

export type Flavour = "aws" | "gcp";
export type Kind = "elastigroup" | "ocean" | "launchSpec";

export interface Capacity {
  minimum: number;
  maximum: number;
  target: number;
}

/** As the API shows it. Fields that the simulator has no use for are kept and served. */
export interface Resource {
  id: string;
  name: string;
  capacity?: Capacity;
  oceanId?: string;
  resourceLimits?: { minInstanceCount?: number; maxInstanceCount?: number };
  createdAt?: string | undefined;
  updatedAt?: string | undefined;
  [field: string]: unknown;
}

export interface Member {
  /** The instance ID on AWS, the instance name on GCP. A request not yet fulfilled has none. */
  id: string | undefined;
  /** Its Elastigroup or Ocean. */
  ownerId: string;
  launchSpecId: string | undefined;
  zone: string;
  /** The flavour's word for a healthy member, by default. */
  status?: string;
  createdAt: string | undefined;
}

export interface MemberChange {
  /** `detached` leaves the VM running, outside any group. */
  type: "added" | "terminated" | "detached";
  member: Member;
}

const ID_PREFIXES = { elastigroup: "sig", ocean: "o", launchSpec: "ols" };

/** One account's groups and members. Members come and go at once. */
export class Account {
  readonly flavour: Flavour;
  readonly members = new Set<Member>();
  readonly #resources = new Map<string, Resource>();
  readonly #listeners = new Set<(change: MemberChange) => void>();
  readonly #zone: string;
  readonly #now: () => number;
  #serial = 0;

  constructor(flavour: Flavour, zone: string, now: () => number) {
    this.flavour = flavour;
    this.#zone = zone;
    this.#now = now;
  }

  /** An Elastigroup starts with as many members as its target; an Ocean starts empty. */
  add(kind: Kind, fields: Partial<Resource> & { name: string }): Resource {
    const time = this.#timestamp();
    const resource = { id: `${ID_PREFIXES[kind]}-${this.#nextId()}`, createdAt: time, updatedAt: time, ...fields };
    this.#resources.set(resource.id, resource);
    if (kind === "elastigroup") this.reachTarget(resource);
    return resource;
  }

  list(kind: Kind): Resource[] {
    return [...this.#resources.values()].filter(({ id }) => id.startsWith(`${ID_PREFIXES[kind]}-`));
  }

  get(id: string): Resource | undefined {
    return this.#resources.get(id);
  }

  /** Its members and launch specs go with it, unless `keepMembers` hands the members to the Ocean. */
  delete(id: string, keepMembers = false): void {
    for (const member of this.membersOf(id)) {
      if (keepMembers) member.launchSpecId = undefined;
      else this.removeMember(member);
    }
    for (const spec of this.list("launchSpec")) if (spec.oceanId === id) this.#resources.delete(spec.id);
    this.#resources.delete(id);
  }

  touch(resource: Resource): void {
    resource.updatedAt = this.#timestamp();
  }

  membersOf(id: string): Member[] {
    return [...this.members].filter(({ ownerId, launchSpecId }) => ownerId === id || launchSpecId === id);
  }

  /** Leaves the capacity as it is. */
  addMember(group: Resource, fields: Partial<Member> = {}): Member {
    const member = {
      id: `${this.flavour === "aws" ? "i" : "sin"}-${this.#nextId()}`,
      ownerId: group.oceanId ?? group.id,
      launchSpecId: group.oceanId && group.id,
      zone: this.#zone,
      createdAt: this.#timestamp(),
      ...fields,
    };
    this.members.add(member);
    for (const listener of this.#listeners) listener({ type: "added", member });
    return member;
  }

  /** Leaves the capacity as it is. */
  removeMember(member: Member, type: "terminated" | "detached" = "terminated"): void {
    this.members.delete(member);
    for (const listener of this.#listeners) listener({ type, member });
  }

  reachTarget(group: Resource): void {
    const members = this.membersOf(group.id);
    const target = group.capacity?.target ?? members.length;
    for (const member of members.slice(target)) this.removeMember(member);
    for (let count = members.length; count < target; count++) this.addMember(group);
  }

  onMemberChange(listener: (change: MemberChange) => void): Remover {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  #timestamp(): string {
    return new Date(this.#now()).toISOString();
  }

  #nextId(): string {
    return (++this.#serial).toString(16).padStart(8, "0");
  }
}
