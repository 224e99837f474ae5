import type { V1Lease, V1Node, V1OwnerReference } from "@kubernetes/client-node";
import { type Admin, NODE_LEASES } from "./admin.ts";

/** A kubelet's Lease, which costs one request a renewal while nobody else touches it. */
export class KubeletLease {
  readonly periodMs: number;
  readonly #admin: Admin;
  readonly #name: string;
  readonly #durationSeconds: number;
  #owners: V1OwnerReference[] = [];
  #resourceVersion: string | undefined;

  constructor(admin: Admin, name: string, durationSeconds: number) {
    this.periodMs = (durationSeconds * 1000) / 4;
    this.#admin = admin;
    this.#name = name;
    this.#durationSeconds = durationSeconds;
  }

  ownedBy(node: V1Node): void {
    const uid = node.metadata?.uid ?? "";
    this.#owners = [{ apiVersion: "v1", kind: "Node", name: this.#name, uid }];
  }

  async renew(): Promise<void> {
    const path = `${NODE_LEASES}/${this.#name}`;
    try {
      await this.#put(path);
    } catch {
      this.#resourceVersion = (await this.#admin.get<V1Lease>(path))?.metadata?.resourceVersion;
      await this.#put(path);
    }
  }

  /** A PUT creates a Lease that is missing. */
  async #put(path: string): Promise<void> {
    const lease = await this.#admin.replace<V1Lease>(path, {
      metadata: { name: this.#name, resourceVersion: this.#resourceVersion, ownerReferences: this.#owners },
      spec: {
        holderIdentity: this.#name,
        leaseDurationSeconds: this.#durationSeconds,
        // MicroTime takes exactly six fraction digits.
        renewTime: new Date().toISOString().replace("Z", "000Z"),
      },
    });
    this.#resourceVersion = lease.metadata?.resourceVersion;
  }
}
