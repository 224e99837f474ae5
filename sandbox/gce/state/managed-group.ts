import type { GroupPlace } from "./group-config.ts";
import type { CreationError, GroupConfig, ManagedInstance, Manager, Version } from "./group.ts";
import { Member, type MemberHome } from "./member.ts";
import type { Project } from "./project.ts";
import { lastSegment, newFingerprint, newResource, type Resource } from "./resource.ts";
import type { VmControl } from "./vms.ts";

/** What all groups share. */
export interface GroupWorld {
  readonly vms: VmControl;
  readonly delayMs: number;
  /** Four characters that no earlier call gave. */
  nextSuffix(): string;
}

const ACTIONS = `none creating creatingWithoutRetries verifying recreating deleting abandoning restarting refreshing
  suspending resuming stopping starting`.split(/\s+/);

const STANDBY_POOLS = [
  ["targetStoppedSize", "TERMINATED"],
  ["targetSuspendedSize", "SUSPENDED"],
] as const;
type StandbyField = (typeof STANDBY_POOLS)[number][0];

/** A managed instance group. Every public change ends by storing the manager as the API serves it. */
export class ManagedGroup implements MemberHome {
  readonly project: Project;
  readonly scope: string;
  readonly name: string;
  readonly findProject: GroupPlace["findProject"];
  creationErrors: readonly CreationError[] | undefined;
  config: GroupConfig;
  readonly #world: GroupWorld;
  readonly #members = new Map<string, Member>();
  readonly #instanceGroup: Resource;
  /** The members of the standby pool, each with the field that counts it in place of `targetSize`. */
  readonly #standby = new Map<Member, StandbyField>();
  #operationsInFlight = 0;
  #destroyed = false;

  constructor(world: GroupWorld, { project, scope, findProject }: GroupPlace, config: GroupConfig) {
    this.#world = world;
    this.project = project;
    this.scope = scope;
    this.findProject = findProject;
    this.name = config.name;
    this.config = config;
    this.#instanceGroup = newResource("instanceGroup", `${project.path}/${scope}/instanceGroups/${config.name}`);
  }

  get vms(): VmControl {
    return this.#world.vms;
  }

  get delayMs(): number {
    return this.#world.delayMs;
  }

  get zones(): string[] {
    return this.config.distributionPolicy?.zones?.map(({ zone }) => lastSegment(zone)) ?? [lastSegment(this.scope)];
  }

  get manager(): Manager {
    return this.project.collection<Manager>(`${this.scope}/instanceGroupManagers`).require(this.name);
  }

  member(name: string): Member | undefined {
    return this.#members.get(name);
  }

  /** In name order. */
  managedInstances(): ManagedInstance[] {
    return [...this.#members.values()].map((member) => member.describe()).sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** A group is not stable while it is being modified. Returns the function that ends the operation. */
  beginOperation(): () => void {
    this.#operationsInFlight++;
    this.changed();
    return () => {
      this.#operationsInFlight--;
      if (!this.#destroyed) this.changed();
    };
  }

  fillStandbyPool(): void {
    for (const [field, status] of STANDBY_POOLS) {
      for (let count = 0; count < (this.config[field] ?? 0); count++) {
        const member = this.#add(this.#freeName(), 0);
        this.#standby.set(member, field);
        if (member.vm) this.vms.stopVm(member.vm, status);
      }
    }
  }

  isStandby(name: string): boolean {
    const member = this.member(name);
    return member !== undefined && this.#standby.has(member);
  }

  configure(config: GroupConfig): void {
    this.config = config;
    if (config.updatePolicy?.type === "PROACTIVE") {
      for (const member of this.#staying().filter((candidate) => this.#isOutdated(candidate))) {
        if (config.updatePolicy.replacementMethod === "RECREATE") member.recreate(this.#nextVersion(member));
        else member.delete();
      }
    }
    this.resize(config.targetSize);
  }

  resize(size: number, delayMs = this.delayMs): void {
    const present = this.#staying().length;
    for (let count = present; count < size; count++) this.#add(this.#freeName(), delayMs);
    for (let count = present; count > size; count--) this.#victim()?.delete(delayMs);
    this.#resized();
  }

  createInstances(names: readonly string[]): void {
    for (const name of names) this.#add(name, this.delayMs);
    this.#resized();
  }

  act(action: "delete" | "recreate" | "abandon", members: readonly Member[]): void {
    for (const member of members) {
      if (action === "recreate") member.recreate(this.#nextVersion(member));
      else member[action]();
      const field = this.#standby.get(member);
      if (field && action !== "recreate") this.config = { ...this.config, [field]: (this.config[field] ?? 1) - 1 };
    }
    this.#resized();
  }

  failCreation(errors: readonly CreationError[] | undefined): void {
    this.creationErrors = errors?.length ? structuredClone(errors) : undefined;
    for (const member of this.#staying()) if (member.errors) member.create();
    this.changed();
  }

  destroy(): void {
    this.#destroyed = true;
    for (const member of this.#members.values()) member.delete(0);
    this.project.collection(`${this.scope}/instanceGroupManagers`).delete(this.name);
    this.project.collection(`${this.scope}/instanceGroups`).delete(this.name);
  }

  forget(member: Member): void {
    this.#members.delete(member.name);
    this.#standby.delete(member);
  }

  changed(): void {
    const { project, scope, config } = this;
    const members = [...this.#members.values()];
    const count = (action: string): number => members.filter((m) => m.action.toLowerCase() === action).length;
    project.collection<Manager>(`${scope}/instanceGroupManagers`).put({
      ...config,
      currentActions: Object.fromEntries(ACTIONS.map((action) => [action, count(action)])),
      status: {
        ...config.status,
        isStable: count("none") === members.length && this.#operationsInFlight === 0,
        versionTarget: { isReached: !members.some((member) => this.#isOutdated(member)) },
      },
    });
    const size = members.filter(({ errors }) => !errors).length;
    const instanceGroup = { ...this.#instanceGroup, zone: config.zone, region: config.region, size };
    project.collection(`${scope}/instanceGroups`).put(instanceGroup);
  }

  #resized(): void {
    const targetSize = this.#staying().length;
    if (targetSize !== this.config.targetSize) {
      this.config = { ...this.config, targetSize, fingerprint: newFingerprint() };
    }
    this.changed();
  }

  #staying(): Member[] {
    return [...this.#members.values()].filter((member) => member.action !== "DELETING" && !this.#standby.has(member));
  }

  #isOutdated({ version }: Member): boolean {
    return !this.config.versions.some(({ instanceTemplate }) => instanceTemplate === version.instanceTemplate);
  }

  #add(name: string, delayMs: number): Member {
    const member = new Member(this, name, this.#zonesBySize()[0] ?? "", this.#nextVersion());
    this.#members.set(name, member);
    member.create(delayMs);
    return member;
  }

  /** One without a VM, or else the oldest of the fullest zone. Compute makes no promise about its choice. */
  #victim(): Member | undefined {
    const staying = this.#staying();
    const fullest = this.#zonesBySize().at(-1);
    return staying.find(({ errors }) => errors) ?? staying.find(({ zone }) => zone === fullest);
  }

  #zonesBySize(): string[] {
    const sizes = new Map(this.zones.map((zone) => [zone, 0]));
    if (sizes.size > 1) for (const { zone } of this.#staying()) sizes.set(zone, (sizes.get(zone) ?? 0) + 1);
    return [...sizes].sort(([, a], [, b]) => a - b).map(([zone]) => zone);
  }

  /** A canary version until it has its share, and then the main one. */
  #nextVersion(replacing?: Member): Version {
    const { versions, instanceTemplate, targetSize: total } = this.config;
    const short = versions.find(({ targetSize: share, instanceTemplate: canary }) => {
      if (!share) return false;
      const have = this.#staying().filter((m) => m !== replacing && m.version.instanceTemplate === canary).length;
      return have < (share.fixed ?? Math.round(((share.percent ?? 0) * total) / 100));
    });
    return short ?? versions.find(({ targetSize }) => !targetSize) ?? { instanceTemplate };
  }

  #freeName(): string {
    const [, base, digits] = /^(.*?)(?:-(#+))?$/.exec(this.config.baseInstanceName) ?? [];
    for (let number = 1; ; number++) {
      const name = `${base}-${digits ? String(number).padStart(digits.length, "0") : this.#world.nextSuffix()}`;
      if (!this.#members.has(name)) return name;
    }
  }
}
