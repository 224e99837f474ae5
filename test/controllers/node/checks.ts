import { expect } from "vitest";
import { eventually } from "../../support/eventually.ts";
import type { useSandbox } from "../../support/sandbox.ts";

export const UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized";
export const ZONE = "topology.kubernetes.io/zone";
export const TYPE = "node.kubernetes.io/instance-type";
export const ID = "gce-ccm.io/instance-id";
export const [A, B, C] = ["us-central1-a", "us-central1-b", "us-central1-c"];
export const pathOf = (name: string) => `/api/v1/nodes/${name}`;
export const internalIp = (address) => ({ type: "InternalIP", address });

export function nodeChecks(sandbox: Awaited<ReturnType<typeof useSandbox>>) {
  const until = (name: string, check: (node: any) => void) =>
    eventually(async () => {
      const node = await sandbox.node(name);
      check(node);
      return node;
    }, 15_000);
  const event = (name: string, reason: string) =>
    sandbox.untilEvents(
      name,
      "Node",
      (events) => {
        expect(events.map((entry) => entry.reason)).toContain(reason);
        return events.find((entry) => entry.reason === reason);
      },
      15_000,
    );
  return {
    until,
    event,
    async initialized(name: string, providerId: string) {
      const node = await until(name, ({ spec }) =>
        expect((spec.taints ?? []).map(({ key }) => key)).not.toContain(UNINITIALIZED),
      );
      expect(node.spec.providerID).toBe(providerId);
      return node;
    },
    /** Gives the Warning's message. */
    async refused(name: string, reason: string): Promise<string> {
      const { type, message } = await event(name, reason);
      expect(type).toBe("Warning");
      expect(await sandbox.taints(name)).toContain(UNINITIALIZED);
      expect((await sandbox.node(name)).metadata.annotations[ID]).toBeUndefined();
      return message;
    },
  };
}
