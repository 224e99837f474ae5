import { expect } from "vitest";
import { createServiceAccount } from "../../../sandbox/kube/service-account.ts";
import type { useSandbox } from "../../support/sandbox.ts";
import { nodeChecks } from "../node/checks.ts";

export const ALLOCATING = ["--allocate-node-cidrs", "--configure-cloud-routes=false"];
export const networkOf = (node) => node.status.conditions.find(({ type }) => type === "NetworkUnavailable");

export async function cidrChecks(sandbox: Awaited<ReturnType<typeof useSandbox>>) {
  const checks = nodeChecks(sandbox);
  const viewer = await createServiceAccount(sandbox.admin, "viewer", [
    { apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch"] },
  ]);
  const kubeconfig = `--kubeconfig=${await sandbox.controlPlane.kubeconfigFor(viewer)}`;
  return {
    ...checks,
    async cidrs(name: string): Promise<string[]> {
      const { spec } = await checks.until(name, (node) => expect(node.spec.podCIDRs).toBeDefined());
      expect(spec.podCIDR).toBe(spec.podCIDRs[0]);
      return spec.podCIDRs;
    },
    previewOnce: (flags: string[]) =>
      sandbox.runCli([
        "--cloud-provider=gce",
        "--dry-run",
        "--once",
        `--cloud-config=${sandbox.cloudConfig}`,
        kubeconfig,
        ...flags,
      ]),
    /** Each Node's finding about its pod CIDR. */
    async explain(flags: string[]) {
      const { stdout, stderr } = await sandbox.runCli(["explain", "-o", "json", kubeconfig, ...flags]);
      expect(stdout, stderr).not.toBe("");
      return Object.fromEntries(
        JSON.parse(stdout).map(({ node, findings }) => [node, findings.find(({ topic }) => topic === "Pod CIDR")]),
      );
    },
  };
}
