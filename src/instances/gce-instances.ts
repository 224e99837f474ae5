import { hostname as machineHostname } from "node:os";
import { canonicalIp } from "../runtime/cidr.ts";
import type { Cloud, ComputeConnection } from "../gce/cloud.ts";
import { ComputeError } from "../gce/errors.ts";
import { parseProviderId, projectPath, providerIdOf, regionOf, type VmRef } from "../gce/names.ts";
import { NEVER_ABORTED } from "../runtime/abort.ts";
import { Expiring } from "../runtime/expiring.ts";
import { escapeRegExp, messageOf } from "../runtime/text.ts";
import { addressesOf, aliasRangesOf } from "../fleet/addresses.ts";
import {
  AmbiguousInstanceError,
  type BatchLookup,
  type CallOptions,
  type InstanceMetadata,
  InstanceNotFoundError,
  type Instances,
  type NodeAddress,
  type NodeIdentity,
} from "./instances.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import { Inventory } from "../fleet/inventory.ts";
import type { Match } from "../fleet/match.ts";
import { Matcher } from "../fleet/matcher.ts";
import { addSshKey, sshKeyLine } from "./ssh-keys.ts";
import { goesBy, readThisVm, readThisVmName, type ThisVm } from "../fleet/this-vm.ts";
import { isStopped, type Vm } from "../fleet/vm.ts";

const RETRY_METADATA_MS = 10_000;

type Target = Partial<NodeIdentity>;

interface Api {
  readonly cloud: Cloud;
  readonly inventory: Inventory;
  readonly matcher: Matcher;
}

/** The Instances interface. It contacts nothing until it is asked, and the API only when it must. */
export class GceInstances implements Instances {
  private readonly api: Expiring<Api>;
  private readonly thisVm: Expiring<ThisVm | undefined>;

  constructor(
    private readonly connection: ComputeConnection,
    private readonly multiProject: boolean,
  ) {
    const { runtime } = connection;
    this.api = new Expiring(runtime.clock, async () => {
      const cloud = await connection.cloud.get(NEVER_ABORTED);
      const inventory = new Inventory(cloud, () => false, runtime);
      return { value: { cloud, inventory, matcher: new Matcher(cloud, inventory) }, validForMs: Infinity };
    });
    this.thisVm = new Expiring<ThisVm | undefined>(runtime.clock, async () => {
      try {
        return { value: await readThisVm(NEVER_ABORTED), validForMs: 1000 };
      } catch (error) {
        runtime.log.debug({ error: messageOf(error) }, "The metadata server did not answer; using the API");
        return { value: undefined, validForMs: RETRY_METADATA_MS };
      }
    });
  }

  async nodeAddresses(name: string, options?: CallOptions): Promise<NodeAddress[]> {
    return this.addresses(await this.find({ name }, options));
  }

  async nodeAddressesByProviderID(providerID: string, options?: CallOptions): Promise<NodeAddress[]> {
    return this.addresses(await this.find({ providerID }, options));
  }

  async nodeIP(name: string, options?: CallOptions & { nic?: number | undefined }): Promise<string> {
    const vm = await this.find({ name }, options);
    const nicName = `nic${options?.nic ?? 0}`;
    const nics = vm.nics.filter((nic) => nic.name === nicName);
    const entry = addressesOf(nics, this.connection.config.stackType).find(({ type }) => type === "InternalIP");
    if (entry) return canonicalIp(entry.address) ?? entry.address;
    const names = vm.nics.map((nic) => nic.name).join(", ");
    throw new InvalidInputError(`VM ${vm.name} has no internal address on ${nicName}; its interfaces are ${names}`);
  }

  async instanceID(name: string, options?: CallOptions): Promise<string> {
    return instanceIdOf(await this.find({ name }, options));
  }

  async instanceIDByProviderID(providerID: string, options?: CallOptions): Promise<string> {
    return instanceIdOf(await this.find({ providerID }, options));
  }

  async externalID(name: string, options?: CallOptions): Promise<string> {
    return (await this.find({ name }, options)).id;
  }

  async externalIDByProviderID(providerID: string, options?: CallOptions): Promise<string> {
    return (await this.find({ providerID }, options)).id;
  }

  async instanceType(name: string, options?: CallOptions): Promise<string> {
    return (await this.find({ name }, options)).machineType;
  }

  async instanceTypeByProviderID(providerID: string, options?: CallOptions): Promise<string> {
    return (await this.find({ providerID }, options)).machineType;
  }

  async currentNodeName(hostname?: string, { signal = NEVER_ABORTED }: CallOptions = {}): Promise<string> {
    if (hostname !== undefined) return hostname;
    const self = await this.thisVm.get(signal);
    if (self === undefined) return readThisVmName(signal).catch(() => machineHostname().toLowerCase());
    if (this.isThisVm(self, { name: self.name })) return self.name;
    // Callers would look the name up in the configured project, where it could belong to another VM.
    throw new InvalidInputError(
      `this VM is in project ${self.project}, but project-id is ${this.connection.config.projectId}; name a VM, or correct gce.conf`,
    );
  }

  async getAllZones({ signal = NEVER_ABORTED }: CallOptions = {}): Promise<string[]> {
    const { cloud } = await this.api.get(signal);
    const prefix = this.connection.config.nodeInstancePrefix;
    const options = { fields: "name", filter: prefix && `name eq ${escapeRegExp(prefix)}.*` };
    const { names, complete } = await cloud.zones.get(signal);
    if (!complete) {
      throw new ComputeError("denied", `the zones of ${cloud.region} could not be listed; grant compute.zones.list`);
    }
    const inUse = names.map(async (zone) => {
      const path = projectPath(cloud.project, "zones", zone, "instances");
      for await (const { items } of this.connection.compute.pages(path, options, signal)) {
        if (items.length > 0) return [zone];
      }
      return [];
    });
    return (await Promise.all(inUse)).flat().sort();
  }

  async aliasRanges(name: string, options?: CallOptions): Promise<string[]> {
    return aliasRangesOf((await this.find({ name }, options)).nics);
  }

  async aliasRangesByProviderID(providerID: string, options?: CallOptions): Promise<string[]> {
    return aliasRangesOf((await this.find({ providerID }, options)).nics);
  }

  async getInstancesByNames(
    names: readonly string[],
    { signal = NEVER_ABORTED }: CallOptions = {},
  ): Promise<BatchLookup> {
    const matches = [...new Set(names)].map(async (name) => ({ name, match: await this.match({ name }, signal) }));
    const result: BatchLookup = { found: [], missing: [], ambiguous: [] };
    for (const { name, match } of await Promise.all(matches)) {
      if (match.kind === "matched") {
        const { vm } = match.found;
        result.found.push({ name: vm.name, id: vm.id, status: vm.status, ...this.metadata(vm) });
      } else if (match.kind === "ambiguous") {
        result.ambiguous.push({ name, providerIDs: match.candidates.map(({ vm }) => providerIdOf(vm)) });
      } else result.missing.push(name);
    }
    return result;
  }

  async instanceExists(node: Target, options?: CallOptions): Promise<boolean> {
    try {
      await this.find(node, options);
      return true;
    } catch (error) {
      if (error instanceof InstanceNotFoundError) return false;
      throw error;
    }
  }

  instanceExistsByProviderID(providerID: string, options?: CallOptions): Promise<boolean> {
    return this.instanceExists({ providerID }, options);
  }

  async instanceShutdown(node: Target, options?: CallOptions): Promise<boolean> {
    const vm = await this.find(node, options);
    return "status" in vm && isStopped(vm);
  }

  instanceShutdownByProviderID(providerID: string, options?: CallOptions): Promise<boolean> {
    return this.instanceShutdown({ providerID }, options);
  }

  async instanceMetadata(node: Target, options?: CallOptions): Promise<InstanceMetadata> {
    const metadata = this.metadata(withNics(await this.find(node, options)));
    return { ...metadata, providerID: node.providerID || metadata.providerID };
  }

  async addSSHKeyToAllInstances(
    user: string,
    publicKey: string,
    { signal = NEVER_ABORTED }: CallOptions = {},
  ): Promise<boolean> {
    const line = sshKeyLine(user, publicKey);
    return addSshKey((await this.api.get(signal)).cloud, line, this.connection.runtime.clock, signal);
  }

  close(): Promise<void> {
    return this.connection.compute.transport.close();
  }

  private addresses(vm: Vm | ThisVm): NodeAddress[] {
    return addressesOf(withNics(vm).nics, this.connection.config.stackType, "status" in vm ? undefined : vm.hostname);
  }

  /** What a Node is initialised with. That leaves out the host names that only the metadata server knows. */
  private metadata(vm: Vm | ThisVm): InstanceMetadata {
    return {
      providerID: providerIdOf(vm),
      instanceType: vm.machineType,
      nodeAddresses: addressesOf(vm.nics, this.connection.config.stackType),
      zone: vm.zone,
      region: regionOf(vm.zone),
    };
  }

  private async find(target: Target, { signal = NEVER_ABORTED }: CallOptions = {}): Promise<Vm | ThisVm> {
    const byProviderId = Boolean(target.providerID) || target.name === undefined;
    const ref = byProviderId ? refOf(target.providerID ?? "") : undefined;
    const self = await this.thisVm.get(signal);
    if (self && this.isThisVm(self, ref ?? target)) return self;
    return ref ? this.byRef(ref, signal) : this.byName(target, signal);
  }

  private isThisVm(self: ThisVm, target: Target & Partial<VmRef>): boolean {
    const { project = this.connection.config.projectId ?? self.project, zone = self.zone, name = "" } = target;
    return (
      [self.project, self.projectNumber].includes(project) && zone === self.zone && goesBy(self, name.toLowerCase())
    );
  }

  private async byRef(ref: VmRef, signal: AbortSignal): Promise<Vm> {
    const { cloud, inventory } = await this.api.get(signal);
    const project = await cloud.projectIds.resolve(ref.project, signal);
    if (project !== cloud.project && !this.multiProject) {
      throw new InvalidInputError(
        `${providerIdOf(ref)} is not in project ${cloud.project}; enable multi-project to look there`,
      );
    }
    const reading = await inventory.read({ ...ref, project }, signal);
    if (reading.kind === "gone") throw new InstanceNotFoundError(`VM ${providerIdOf(ref)} does not exist`);
    return reading.vm;
  }

  private async byName(target: Target, signal: AbortSignal): Promise<Vm> {
    const match = await this.match(target, signal);
    switch (match.kind) {
      case "matched":
        return match.found.vm;
      case "none":
        throw new InstanceNotFoundError(`no VM goes by the name ${target.name} in ${match.zones.join(", ")}`);
      case "elsewhere":
        throw new InvalidInputError(`${target.name} is in another project (${match.dnsProject}); give its providerID`);
      default: {
        const providerIds = match.candidates.map(({ vm }) => providerIdOf(vm)).join(", ");
        throw new AmbiguousInstanceError(`several VMs go by the name ${target.name}; give one of ${providerIds}`);
      }
    }
  }

  private async match({ name = "", zone }: Target, signal: AbortSignal): Promise<Exclude<Match, { kind: "unknown" }>> {
    if (!/^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/i.test(name)) {
      throw new InvalidInputError(`${JSON.stringify(name.slice(0, 300))} is not a VM's or a Node's name`);
    }
    const { matcher } = await this.api.get(signal);
    const match = await matcher.match({ name: name.toLowerCase(), zoneLabel: zone }, signal);
    if (match.kind !== "unknown") return match;
    throw new ComputeError(
      "denied",
      `no VM is named ${name} in ${match.zones.join(", ")}, but the search was incomplete; grant ${match.denied.join(" and ")}, or give a providerID`,
    );
  }
}

function instanceIdOf(vm: VmRef): string {
  return providerIdOf(vm).slice("gce://".length);
}

/** Every VM has an interface, so a reply without one must not pass for a VM without addresses. */
function withNics<T extends Vm | ThisVm>(vm: T): T {
  if (vm.nics.length > 0) return vm;
  throw new ComputeError("transient", `the reply for ${providerIdOf(vm)} has no network interface`);
}

function refOf(providerId: string): VmRef {
  const ref = parseProviderId(providerId);
  if (ref) return ref;
  throw new InvalidInputError(
    `${JSON.stringify(providerId.slice(0, 300))} is not a providerID of the form gce://PROJECT/ZONE/NAME`,
  );
}
