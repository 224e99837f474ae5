import type { CreationError, ManagedInstance, MemberAction, Template, Version } from "./group.ts";
import type { Vm, VmSpec } from "./instance.ts";
import type { Project } from "./project.ts";
import { parseReference, type UrlContext } from "./references.ts";
import type { VmControl } from "./vms.ts";

/** What a member needs of its group. */
export interface MemberHome extends UrlContext {
  readonly scope: string;
  readonly name: string;
  readonly vms: VmControl;
  readonly delayMs: number;
  readonly creationErrors: readonly CreationError[] | undefined;
  changed(): void;
  forget(member: Member): void;
}

/** One place in a group, and the life of the VM that fills it. */
export class Member {
  readonly name: string;
  readonly zone: string;
  version: Version;
  action: MemberAction = "CREATING";
  errors: readonly CreationError[] | undefined;
  readonly #home: MemberHome;
  /** Keeps a member from touching a stranger's VM of the same name. */
  #ownsVm = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(home: MemberHome, name: string, zone: string, version: Version) {
    this.#home = home;
    this.name = name;
    this.zone = zone;
    this.version = version;
  }

  get vm(): Vm | undefined {
    return this.#ownsVm ? this.#vmOfName() : undefined;
  }

  describe(): ManagedInstance {
    const { name, zone, vm, errors, version } = this;
    return {
      name,
      instance: this.#home.project.link(`zones/${zone}/instances/${name}`),
      id: vm?.id,
      instanceStatus: vm?.status,
      currentAction: this.action,
      version: { name: version.name, instanceTemplate: version.instanceTemplate },
      lastAttempt: errors && { errors: { errors } },
    };
  }

  create(delayMs = this.#home.delayMs): void {
    const { vms, creationErrors } = this.#home;
    const taken = this.#vmOfName() && [{ code: "RESOURCE_ALREADY_EXISTS", message: `'${this.name}' already exists` }];
    this.errors = creationErrors ?? taken;
    if (this.errors) return;
    this.#ownsVm = true;
    vms.addVm({ ...this.#fromTemplate(), status: delayMs > 0 ? "STAGING" : "RUNNING" });
    this.#after(delayMs, () => {
      const { vm } = this;
      if (!vm) return this.create();
      if (vm.status === "STAGING") vms.updateVm(vm, { status: "RUNNING" });
      this.action = "NONE";
    });
  }

  recreate(version: Version): void {
    this.#takeDown("RECREATING", this.#home.delayMs, () => {
      this.version = version;
      this.create();
    });
  }

  delete(delayMs = this.#home.delayMs): void {
    this.#takeDown("DELETING", delayMs, () => this.#home.forget(this));
  }

  abandon(): void {
    clearTimeout(this.#timer);
    const { vm } = this;
    this.#home.forget(this);
    if (vm?.status === "STAGING") this.#home.vms.updateVm(vm, { status: "RUNNING" });
  }

  /** Later, since the change that prompts it is still under way and may be half of a recreation. */
  repairSoon(): void {
    if (this.action !== "NONE") return;
    this.#after(Math.max(1, this.#home.delayMs), () => {
      if (!this.vm || this.vm.status === "TERMINATED") this.recreate(this.version);
    });
  }

  #takeDown(action: MemberAction, delayMs: number, then: () => void): void {
    const { vms } = this.#home;
    this.action = action;
    this.errors = undefined;
    if (this.vm && delayMs > 0) vms.updateVm(this.vm, { status: "STOPPING" });
    this.#after(delayMs, () => {
      if (this.vm) vms.deleteVm(this.vm);
      this.#ownsVm = false;
      then();
    });
  }

  /** Replaces whatever step was due. */
  #after(delayMs: number, step: () => void): void {
    clearTimeout(this.#timer);
    if (delayMs === 0) return step();
    this.#timer = setTimeout(() => {
      if (!this.#home.findProject(this.#home.project.id)) return;
      step();
      this.#home.changed();
    }, delayMs).unref();
  }

  #vmOfName(): Vm | undefined {
    return this.#home.vms.getVm({ name: this.name, zone: this.zone, project: this.#home.project.id });
  }

  #fromTemplate(): VmSpec {
    const home = this.#home;
    const source = parseReference(home, "instanceTemplate", this.version.instanceTemplate, "instanceTemplates");
    const path = `${source.scope}/instanceTemplates`;
    const { machineType, metadata, scheduling, tags, labels } = source.project
      .collection<Template>(path)
      .require(source.name).properties;
    return {
      name: this.name,
      zone: this.zone,
      project: home.project.id,
      machineType,
      scheduling,
      tags: tags?.items,
      labels,
      metadata: {
        ...Object.fromEntries((metadata?.items ?? []).map(({ key, value = "" }) => [key, value])),
        "instance-template": byNumber(source.project, `${path}/${source.name}`),
        "created-by": byNumber(home.project, `${home.scope}/instanceGroupManagers/${home.name}`),
      },
    };
  }
}

function byNumber(project: Project, path: string): string {
  return `projects/${project.number}/${path}`;
}
