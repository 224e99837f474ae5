import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { createGrantedAccount } from "../../../sandbox/kube/service-account.ts";
import { command } from "../../support/command.ts";
import { eventually } from "../../support/eventually.ts";
import { mirror } from "../../support/mirror.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { grantsOf, objectsOf, permissionsOf, SHIPPED_PERMISSIONS } from "../../support/shipped.ts";

export const PODS = "/api/v1/namespaces/default/pods";
const BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

/** Every mark that a roll can leave on a Node. */
export function marksOf({ metadata: { labels = {}, annotations = {} }, spec }: any) {
  return [
    spec.taints?.some(({ key }) => key === "gce-ccm.io/scheduled-for-update") && "taint",
    spec.unschedulable && "cordon",
    "node.kubernetes.io/exclude-from-external-load-balancers" in labels && "exclude",
    annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] === "true" && "shield",
    "gce-ccm.io/rolling-update" in annotations && "record",
  ].filter(Boolean);
}

/** A sandbox with the controller manager, where rolls have only the permissions that their page lists. */
export async function useRig() {
  const permissions = [...SHIPPED_PERMISSIONS, ...permissionsOf("instance-groups")];
  const sandbox = await useSandbox({ gce: { project: { permissions } } });
  const { admin, gce, controlPlane } = sandbox;
  const page = readFileSync(join(import.meta.dirname, "../../../docs/rolling-updates.md"), "utf8");
  const { token } = await createGrantedAccount(
    admin,
    "roller",
    grantsOf(objectsOf(/```yaml\n(.*?)```/s.exec(page)![1]!)),
  );
  const kubeconfig = await controlPlane.kubeconfigFor({ token });
  await sandbox.startManager();

  const named = (group: string, all: any[]) => all.filter(({ metadata }) => metadata.name.startsWith(`${group}-`));
  const nodes = async (group: string) => named(group, await admin.list<any>(NODES));
  const mirrored = mirror(admin, NODES);
  const seenNodes = async (group: string) => named(group, await mirrored());
  const members = (group: string) =>
    gce.groups
      .members(group)
      .map(({ name }) => name)
      .toSorted();
  const journal = async (group: string) =>
    (await admin.list<any>("/api/v1/namespaces/kube-system/configmaps")).find(({ data }) =>
      data?.group?.endsWith(`/${group}`),
    );

  function start(group: string, args: string[] = [], env = {}) {
    return startCommand(["rolling-update", group, "--post-drain-delay=0s", "--min-ready=0s", ...args], env);
  }

  function startCommand(args: string[], env = {}) {
    const child = spawn(process.execPath, [...command().slice(1), "groups", ...args, `--kubeconfig=${kubeconfig}`], {
      env: { ...process.env, ...sandbox.env, ...env },
    });
    sandbox.onClose(() => child.kill("SIGKILL"));
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
    const ended = once(child, "close").then(([code]) => ({ code, output }));
    return {
      ended,
      says: (text: string) => eventually(() => expect(output).toContain(text), 60_000),
      stop(signal: NodeJS.Signals) {
        child.kill(signal);
        return ended;
      },
    };
  }

  async function addPod(name: string, nodeName: string, metadata: object = {}) {
    const spec = { nodeName, terminationGracePeriodSeconds: 0, containers: [{ name: "app", image: "app" }] };
    await admin.create(PODS, { metadata: { name, ...metadata }, spec });
    await admin.patch(`${PODS}/${name}/status`, {
      status: { phase: "Running", conditions: [{ type: "Ready", status: "True" }] },
    });
  }

  /** Over the Pods labelled `app`. It allows no eviction until its status says so. */
  async function addBudget(app: string, minAvailable: number) {
    await admin.create(BUDGETS, {
      metadata: { name: app },
      spec: { minAvailable, selector: { matchLabels: { app } } },
    });
    const path = `${BUDGETS}/${app}`;
    const status = {
      observedGeneration: 1,
      currentHealthy: minAvailable,
      desiredHealthy: minAvailable,
      disruptionsAllowed: 0,
    };
    await admin.merge(`${path}/status`, { status });
    return path;
  }

  return {
    ...sandbox,
    nodes,
    /** As `nodes`, but a moment late, and cheap to poll. */
    seenNodes,
    members,
    journal,
    start,
    startCommand,
    kubeconfig,
    /** Makes the Nodes of the group's new VMs turn NotReady, soon after they first serve. */
    sickenNewNodes(group: string, afterMs: number) {
      gce.onVmChange(({ type, vm }) => {
        if (type !== "added" || !vm.name.startsWith(`${group}-`)) return;
        const sicken = async () => {
          await eventually(async () => expect(await sandbox.taints(vm.name)).toEqual([]), 30_000);
          await sleep(afterMs);
          await sandbox.groupKubelets.get(vm.name)!.setReady("False");
        };
        sicken().catch(() => {});
      });
    },
    ready: async (group: string) =>
      (await nodes(group))
        .filter(({ status }) => status.conditions.some((each) => each.type === "Ready" && each.status === "True"))
        .map(({ metadata }) => metadata.name),
    addPod,
    addBudget,
    roll: (group: string, args?: string[], env?: object) => start(group, args, env).ended,
    marks: async (group: string) => (await nodes(group)).flatMap(marksOf),
    /** A group of initialised Nodes, all outdated. Gives their names. */
    async outdatedGroup(name: string, size: number, settings: object = {}) {
      for (const version of ["v1", "v2"]) gce.groups.addTemplate({ name: `${name}-${version}` });
      gce.groups.addGroup({ name, template: `${name}-v1`, size, ...settings });
      await eventually(async () =>
        expect((await seenNodes(name)).filter(({ spec }) => spec.providerID && !spec.taints)).toHaveLength(size),
      );
      gce.groups.setTemplate(name, `${name}-v2`);
      return members(name);
    },
    /** Lasts until the function that it gives is called. */
    stockOut(group: string) {
      gce.groups.failCreation(group, [{ code: "ZONE_RESOURCE_POOL_EXHAUSTED", message: "The zone is full." }]);
      return () => gce.groups.failCreation(group, undefined);
    },
    /** Holds up the Node's drain until the function that it gives is called. */
    async block(node: string) {
      await addPod(node, node, { labels: { app: node } });
      const budget = await addBudget(node, 1);
      return () => admin.delete(budget);
    },
    async expectRolled(group: string, size: number, { code, output }: { code: number; output: string }) {
      expect(code, output).toBe(0);
      expect(gce.groups.get(group)!.targetSize).toBe(size);
      expect(gce.groups.members(group).map(({ version }) => version?.instanceTemplate)).toEqual(
        Array(size).fill(expect.stringMatching(/-v2$/)),
      );
      const left = await nodes(group);
      expect(left.map(({ metadata }) => metadata.name)).toEqual(members(group));
      expect(left.flatMap(marksOf)).toEqual([]);
      expect(await journal(group)).toBeUndefined();
    },
  };
}
