import type { NodeView } from "../../kube/nodes.ts";

/** Finds Nodes that have the same pod CIDR, as when a new VM gets the alias range that an old Node still has. */
export class Twins {
  private readonly namesByCidr = new Map<string, Set<string>>();

  /** Follows one change of the Node cache. */
  observe(current: NodeView | undefined, previous: NodeView | undefined): void {
    for (const cidr of previous?.podCidrs ?? []) {
      const names = this.namesByCidr.get(cidr);
      if (names?.delete(previous?.name ?? "") && names.size === 0) this.namesByCidr.delete(cidr);
    }
    for (const cidr of current?.podCidrs ?? []) {
      this.namesByCidr.set(cidr, (this.namesByCidr.get(cidr) ?? new Set<string>()).add(current?.name ?? ""));
    }
  }

  of({ name, podCidrs }: NodeView): string[] {
    const names = new Set(podCidrs.flatMap((cidr) => [...(this.namesByCidr.get(cidr) ?? [])]));
    return [...names].filter((other) => other !== name);
  }
}
