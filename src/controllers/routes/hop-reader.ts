import { ComputeError } from "../../gce/errors.ts";
import { projectPath } from "../../gce/names.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { isStopped, parseVm, type Vm, VM_FIELDS } from "../../fleet/vm.ts";
import { Batcher } from "../../runtime/batcher.ts";
import type { Clock } from "../../runtime/clock.ts";
import { grouped } from "../../runtime/collections.ts";
import { attachmentOf, type NextHop } from "./next-hop.ts";
import type { HopState } from "./unused.ts";

interface AddressListing {
  readonly vms: ReadonlyMap<string, readonly Vm[]>;
  readonly unreachable: readonly string[];
}

/** Finds out whether a VM runs at the next hop of a route that has no Node. */
export class HopReader {
  private readonly addresses: Batcher<string, HopState>;

  constructor(
    private readonly fleet: Fleet,
    private readonly multiProject: boolean,
    clock: Clock,
  ) {
    this.addresses = new Batcher(
      {
        firstGapMs: 250,
        longestGapMs: 4000,
        ready: (signal) => fleet.cloud.compute.transport.reads.ready("foreground", signal),
        start: (_, signal) => {
          const listing = this.listAddresses(signal);
          return async (ip) => this.stateAt(ip, await listing);
        },
      },
      clock,
    );
  }

  /** From requests that start after this call. Throws when they fail. */
  async read(hop: NextHop, signal: AbortSignal): Promise<HopState> {
    if ("ip" in hop) return this.addresses.request(hop.ip, signal);
    const reading = await this.fleet.inventory.read(hop, signal);
    return reading.kind === "gone" ? "gone" : stateOf([reading.vm]);
  }

  /** Compute cannot look a VM up by its address, so this takes a list of the whole project. */
  private async listAddresses(signal: AbortSignal): Promise<AddressListing> {
    const { compute, project, network } = this.fleet.cloud;
    const place = await network.get(signal);
    const path = projectPath(project, "aggregated", "instances");
    const { items, unreachable } = await compute.aggregatedList(path, VM_FIELDS, signal);
    const entries = items.flatMap((item) => {
      const vm = parseVm(project, "", item);
      if (vm === undefined) throw new ComputeError("transient", `Compute API, ${path}: an item is not a whole VM`);
      const attachment = attachmentOf({ kind: "found", startedAt: 0, vm }, place);
      const ips = attachment.kind === "inside" ? Object.values(attachment.ips) : [];
      return ips.flatMap((ip): [string, Vm][] => (ip === undefined ? [] : [[ip, vm]]));
    });
    return { vms: grouped(entries), unreachable };
  }

  private stateAt(ip: string, { vms, unreachable }: AddressListing): HopState {
    const holders = vms.get(ip);
    if (holders) return stateOf(holders);
    if (unreachable.length > 0) {
      throw new ComputeError("transient", `the VM at ${ip} may be in ${unreachable.join(", ")}, which did not answer`);
    }
    // With --enable-multi-project the VM may be in any project.
    return this.multiProject ? "unknown" : "gone";
  }
}

function stateOf(vms: readonly Vm[]): HopState {
  return vms.every(isStopped) ? "stopped" : "running";
}
