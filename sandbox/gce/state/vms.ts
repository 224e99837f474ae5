import type { Collection } from "./collection.ts";
import { InstanceBuilder } from "./instance-builder.ts";
import type { Instance, Vm, VmChange, VmChanges, VmRef, VmSpec, VmStatus } from "./instance.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import { lastSegment, NAME_PATTERN, newId, timestamp } from "./resource.ts";

/** Changes take effect at once. All but `getVm` throw if the VM does not exist. */
export interface VmControl {
  addVm(spec: VmSpec): Vm;
  getVm(ref: VmRef): Vm | undefined;
  /** By zone, then name. */
  listVms(project?: string): Vm[];
  updateVm(ref: VmRef, changes: VmChanges): Vm;
  deleteVm(ref: VmRef): void;
  /** Releases ephemeral external IPs. */
  stopVm(ref: VmRef, status?: "TERMINATED" | "STOPPED" | "SUSPENDED"): Vm;
  /** Assigns new ephemeral external IPs. */
  startVm(ref: VmRef): Vm;
  /** The same name and a new id, `RUNNING` by default. NICs stay unless `changes` has others. */
  recreateVm(ref: VmRef, changes?: VmChanges): Vm;
  /** The listener runs inside each change. Returns a function that unsubscribes it. */
  onVmChange(listener: (change: VmChange) => void): () => void;
}

function instancesIn(project: Project, zone: string): Collection<Instance> {
  return project.collection(`zones/${zone}/instances`);
}

export function createVmControl(projects: Projects): VmControl {
  const builder = new InstanceBuilder(projects);
  const listeners = new Set<(change: VmChange) => void>();
  const withStaticIp = new Set<string>();

  function announce(change: VmChange): Vm {
    for (const listener of Array.from(listeners)) listener(change);
    return change.vm;
  }

  function store(project: Project, zone: string, instance: Instance, previous?: Vm): Vm {
    const vm = describe(project, zone, instancesIn(project, zone).put(instance));
    return announce(previous ? { type: "updated", vm, previous } : { type: "added", vm });
  }

  function getVm(ref: VmRef): Vm | undefined {
    const { name, zone, project: id }: Exclude<VmRef, string> = typeof ref === "string" ? { name: ref } : ref;
    const project = projects.require(id);
    const found = (zone ? [zone] : zonesOf(project)).flatMap((candidate) => {
      const instance = instancesIn(project, candidate).get(name);
      return instance ? [describe(project, candidate, instance)] : [];
    });
    if (found.length > 1) throw new Error(`VM ${name} exists in several zones; give its zone`);
    return found[0];
  }

  function requireVm(ref: VmRef): Vm {
    const vm = getVm(ref);
    if (!vm) throw new Error(`There is no VM ${typeof ref === "string" ? ref : ref.name}`);
    return vm;
  }

  function updateVm(ref: VmRef, changes: VmChanges): Vm {
    const vm = requireVm(ref);
    const project = projects.require(vm.project);
    return store(project, vm.zone, builder.change(project, vm.zone, vm.instance, changes), vm);
  }

  function power(ref: VmRef, status: VmStatus): Vm {
    const vm = requireVm(ref);
    const networkInterfaces = withStaticIp.has(vm.providerId) ? undefined : builder.nicsFor(vm.instance, status);
    return updateVm(vm, { status, networkInterfaces });
  }

  function deleteVm(ref: VmRef): void {
    const vm = requireVm(ref);
    instancesIn(projects.require(vm.project), vm.zone).delete(vm.name);
    announce({ type: "deleted", vm });
  }

  return {
    getVm,
    updateVm,
    deleteVm,
    stopVm: (ref, status = "TERMINATED") => power(ref, status),
    startVm: (ref) => power(ref, "RUNNING"),
    addVm(spec) {
      const project = projects.require(spec.project);
      const { name, zone = project.defaultZone } = spec;
      if (!NAME_PATTERN.test(name)) throw new Error(`"${name}" is not a valid name for a VM`);
      if (!project.collection("zones").get(zone)) throw new Error(`Unknown zone ${zone}; call addZone first`);
      if (instancesIn(project, zone).get(name)) throw new Error(`VM ${name} already exists in ${zone}`);
      withStaticIp[spec.staticExternalIp ? "add" : "delete"](providerId(project, zone, name));
      return store(project, zone, builder.create(project, zone, spec));
    },
    listVms(id) {
      const project = projects.require(id);
      return zonesOf(project).flatMap((zone) =>
        instancesIn(project, zone).items.map((instance) => describe(project, zone, instance)),
      );
    },
    recreateVm(ref, changes) {
      const vm = requireVm(ref);
      const project = projects.require(vm.project);
      deleteVm(vm);
      const history = {
        lastStartTimestamp: undefined,
        lastStopTimestamp: undefined,
        lastSuspendedTimestamp: undefined,
      };
      const fresh = {
        ...vm.instance,
        ...history,
        id: newId(),
        creationTimestamp: timestamp(),
        status: "RUNNING" as const,
      };
      return store(project, vm.zone, builder.change(project, vm.zone, fresh, changes ?? {}));
    },
    onVmChange(listener) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
  };
}

function zonesOf(project: Project): string[] {
  return project.collection("zones").items.map(({ name }) => name);
}

function providerId(project: Project, zone: string, name: string): string {
  return `gce://${project.id}/${zone}/${name}`;
}

function describe(project: Project, zone: string, instance: Instance): Vm {
  const { name, id, status } = instance;
  const nic = instance.networkInterfaces?.find((candidate) => candidate.name === "nic0");
  // In DNS the two parts of a domain-scoped project id change places.
  const domain = `c.${project.id.split(":").reverse().join(".")}.internal`;
  return {
    project: project.id,
    zone,
    name,
    id,
    status,
    machineType: lastSegment(instance.machineType),
    providerId: providerId(project, zone, name),
    hostname: instance.hostname ?? (project.dns === "zonal" ? `${name}.${zone}.${domain}` : `${name}.${domain}`),
    internalIp: nic?.networkIP,
    externalIp: nic?.accessConfigs?.[0]?.natIP,
    instance,
  };
}
