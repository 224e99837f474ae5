import { notFound } from "../http/errors.ts";
import { groupConfig, type GroupPlace } from "./group-config.ts";
import type * as Api from "./group.ts";
import type { Vm } from "./instance.ts";
import { type GroupWorld, ManagedGroup } from "./managed-group.ts";
import { type Project, regionOf } from "./project.ts";
import type { Projects } from "./projects.ts";
import { newResource, type Resource } from "./resource.ts";
import type { VmControl } from "./vms.ts";

export interface TemplateSpec {
  name: string;
  /** Global without one. */
  region?: string;
  project?: string;
  properties?: Api.TemplateProperties;
}

/** Any other field of a manager may be given too, in the API's shape. */
export interface GroupSpec extends Api.ManagerSettings {
  name: string;
  /** The project's first zone, unless this or `region` is given. */
  zone?: string;
  region?: string;
  /** Of a regional group. By default the region's first three. */
  zones?: readonly string[];
  project?: string;
  /** A URL, or the name of a template in the group's region or else a global one. */
  template: string;
  size: number;
  [field: string]: unknown;
}

export interface ReservationSpec {
  name: string;
  zone?: string;
  project?: string;
  machineType?: string;
  count?: number;
  inUseCount?: number;
  [field: string]: unknown;
}

/** A group is given by its name, which must then be unique, or by its URL. */
export interface GroupControl {
  addTemplate(spec: TemplateSpec): Api.Template;
  /** Its VMs run at once, whatever the delay. */
  addGroup(spec: GroupSpec): Api.Manager;
  get(group: string): Api.Manager | undefined;
  /** In name order. */
  members(group: string): Api.ManagedInstance[];
  /** Whether a group made this VM and still has it. */
  manages(vm: Vm): boolean;
  setTemplate(group: string, template: string): void;
  /** New members get these errors and no VM, until a call without errors. */
  failCreation(group: string, errors: readonly Api.CreationError[] | undefined): void;
  /** How long a VM is `STAGING` as it comes, and `STOPPING` as it goes. 0 at first. */
  setDelay(ms: number): void;
  addReservation(spec: ReservationSpec): Resource;
}

const SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789";
/** Coprime with the number of suffixes, so that stepping by it visits them all, in no visible order. */
const SUFFIX_STEP = 328_451;

export class Groups implements GroupWorld {
  readonly vms: VmControl;
  delayMs = 0;
  readonly #projects: Projects;
  /** By the path that their VMs have as `created-by`. */
  readonly #all = new Map<string, ManagedGroup>();
  #suffix = 0;

  constructor(projects: Projects, vms: VmControl) {
    this.#projects = projects;
    this.vms = vms;
    vms.onVmChange(({ type, vm }) => {
      if (type !== "deleted" && vm.status !== "TERMINATED") return;
      const group = this.#all.get(createdBy(vm) ?? "");
      if (group?.config.instanceLifecyclePolicy?.defaultActionOnFailure === "DO_NOTHING") return;
      if (!group?.isStandby(vm.name)) group?.member(vm.name)?.repairSoon();
    });
  }

  readonly control: GroupControl = {
    addTemplate: ({ name, region, project: id, properties }) => {
      const project = this.#projects.require(id);
      const templates = project.collection<Api.Template>(
        `${region ? `regions/${region}` : "global"}/instanceTemplates`,
      );
      return templates.put({
        ...newResource("instanceTemplate", `${templates.path}/${name}`),
        region: region && project.link(`regions/${region}`),
        properties: { machineType: "e2-standard-4", ...structuredClone(properties) },
      });
    },
    addGroup: ({ zone, region, zones, project: id, template, size, ...settings }) => {
      const project = this.#projects.require(id);
      const scope = region ? `regions/${region}` : `zones/${zone ?? project.defaultZone}`;
      const place = { project, scope, findProject: (other: string) => this.#projects.find(other) };
      if (this.#all.has(key(place, settings.name))) {
        throw new Error(`Group ${settings.name} already exists in ${scope}`);
      }
      const config = groupConfig(place, {
        ...structuredClone(settings),
        ...(zones && {
          distributionPolicy: { ...settings.distributionPolicy, zones: zones.map((z) => ({ zone: z })) },
        }),
        instanceTemplate: templateUrl(place, template),
        targetSize: size,
      });
      const base = newResource("instanceGroupManager", `${project.path}/${scope}/instanceGroupManagers/${config.name}`);
      return this.add(place, { ...base, ...config }, 0).manager;
    },
    get: (group) => this.#find(group)?.manager,
    members: (group) => this.#named(group).managedInstances(),
    setTemplate: (name, template) => {
      const group = this.#named(name);
      const settings = { ...group.config, versions: undefined, instanceTemplate: templateUrl(group, template) };
      group.configure({ ...settings, ...groupConfig(group, settings) });
    },
    failCreation: (group, errors) => this.#named(group).failCreation(errors),
    manages: (vm) => this.#all.get(createdBy(vm) ?? "")?.member(vm.name) !== undefined,
    setDelay: (ms) => void (this.delayMs = ms),
    addReservation: ({
      name,
      zone,
      project: id,
      machineType = "e2-standard-4",
      count = 1,
      inUseCount = 0,
      ...rest
    }) => {
      const project = this.#projects.require(id);
      const scope = `zones/${zone ?? project.defaultZone}`;
      const reservation = {
        ...newResource("reservation", `${project.path}/${scope}/reservations/${name}`),
        zone: project.link(scope),
        status: "READY",
        specificReservationRequired: false,
        specificReservation: { count: `${count}`, inUseCount: `${inUseCount}`, instanceProperties: { machineType } },
        ...structuredClone(rest),
      };
      return project.collection(`${scope}/reservations`).put(reservation);
    },
  };

  add(place: GroupPlace, config: Api.GroupConfig, delayMs = this.delayMs): ManagedGroup {
    const group = new ManagedGroup(this, place, config);
    this.#all.set(key(place, config.name), group);
    group.fillStandbyPool();
    group.resize(config.targetSize, delayMs);
    return group;
  }

  /** Throws Compute's 404. */
  require({ project, scope, name }: { project: Project; scope: string; name: string }): ManagedGroup {
    const group = this.#all.get(key({ project, scope }, name));
    if (!group) throw notFound(`${project.path}/${scope}/instanceGroupManagers/${name}`);
    return group;
  }

  delete(group: ManagedGroup): void {
    this.#all.delete(key(group, group.name));
    group.destroy();
  }

  nextSuffix(): string {
    const { length } = SUFFIX_LETTERS;
    this.#suffix = (this.#suffix + SUFFIX_STEP) % length ** 4;
    return [3, 2, 1, 0].map((place) => SUFFIX_LETTERS[Math.floor(this.#suffix / length ** place) % length]).join("");
  }

  #find(given: string): ManagedGroup | undefined {
    const found = [...this.#all.values()].filter(({ config }) => given === config.name || given === config.selfLink);
    if (found.length > 1) throw new Error(`Several groups are named ${given}; give its URL`);
    return found[0];
  }

  #named(given: string): ManagedGroup {
    const group = this.#find(given);
    if (!group) throw new Error(`There is no group ${given}`);
    return group;
  }
}

function createdBy(vm: Vm): string | undefined {
  return vm.instance.metadata.items?.findLast((item) => item.key === "created-by")?.value;
}

function key({ project, scope }: Pick<GroupPlace, "project" | "scope">, name: string): string {
  return `projects/${project.number}/${scope}/instanceGroupManagers/${name}`;
}

function templateUrl({ project, scope }: GroupPlace, template: string): string {
  if (template.includes("/")) return template;
  const region = scope.startsWith("zones/") ? `regions/${regionOf(scope.slice("zones/".length))}` : scope;
  return (
    project.collection(`${region}/instanceTemplates`).get(template)?.selfLink ?? `global/instanceTemplates/${template}`
  );
}
