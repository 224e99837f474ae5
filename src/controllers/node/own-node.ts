import type { Cloud } from "../../gce/cloud.ts";
import { parseProviderId, regionOf } from "../../gce/names.ts";
import { claimsOf } from "../../fleet/fleet.ts";
import { chooseVm, parseNodeName } from "../../fleet/match.ts";
import { goesBy, readThisVm, type ThisVm } from "../../fleet/this-vm.ts";
import type { Found } from "../../fleet/zone-reader.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import { Expiring } from "../../runtime/expiring.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { messageOf } from "../../runtime/text.ts";

const RETRY_METADATA_MS = 60_000;

/**
 * Recognises the Node of the VM that this process runs on, from the metadata server alone. The first
 * control-plane node can then be initialised while Compute is unreachable or IAM is not set up yet.
 */
export class OwnNode {
  /** This serves only to rule other Nodes out. Addresses can change, so a Node is written from a new reading. */
  private readonly identity: Expiring<ThisVm | undefined>;

  /** `podsNodeName` is the Node that this Pod is scheduled on, if its manifest passes that. */
  constructor(
    private readonly cloud: Cloud,
    private readonly podsNodeName: string | undefined,
    private readonly runtime: Runtime,
  ) {
    const { projectId, localZone, tokenUrl } = cloud.config;
    // With these three keys the process may be running anywhere, and must not look for a metadata server.
    const onGce = podsNodeName !== undefined || !projectId || !localZone || tokenUrl !== "nil";
    this.identity = new Expiring(runtime.clock, async () => {
      const value = onGce ? await this.read(NEVER_ABORTED) : undefined;
      return { value, validForMs: value || !onGce ? Infinity : RETRY_METADATA_MS };
    });
  }

  /** Reads the metadata server ahead of time, so that the first Node does not wait for it. */
  async warmUp(signal: AbortSignal): Promise<void> {
    await Promise.allSettled([this.identity.get(signal)]);
  }

  /** Undefined unless the Node is certainly this VM. A bare name is not enough, as each zone can have a namesake. */
  async find(node: NodeView, signal: AbortSignal): Promise<Found | undefined> {
    const known = await this.identity.get(signal);
    if (known === undefined || !this.mayBe(node, known)) return undefined;
    const startedAt = this.runtime.clock.now();
    const thisVm = await this.read(signal);
    if (thisVm === undefined) return undefined;

    const vm = { ...thisVm, project: this.cloud.project, status: "RUNNING", provisioningModel: undefined, tags: [] };
    const found = { kind: "found", startedAt, vm } as const;
    if (node.providerId !== undefined) return found;
    const match = chooseVm(claimsOf(node), [found]);
    if (match.kind !== "matched") return undefined;
    const certain = node.name === this.podsNodeName || parseNodeName(node.name).zone || match.by === "name and address";
    return certain ? found : undefined;
  }

  private mayBe(node: NodeView, vm: ThisVm): boolean {
    const projects = [vm.project, vm.projectNumber];
    if (!projects.includes(this.cloud.project) || regionOf(vm.zone) !== this.cloud.region) return false;
    if (node.providerId === undefined) return node.name === this.podsNodeName || goesBy(vm, node.name);
    const ref = parseProviderId(node.providerId);
    return ref !== undefined && projects.includes(ref.project) && ref.zone === vm.zone && ref.name === vm.name;
  }

  private async read(signal: AbortSignal): Promise<ThisVm | undefined> {
    try {
      return await readThisVm(signal);
    } catch (error) {
      signal.throwIfAborted();
      this.runtime.log.debug(
        { error: messageOf(error) },
        "This VM is not known, so its Node is looked up like any other",
      );
      return undefined;
    }
  }
}
