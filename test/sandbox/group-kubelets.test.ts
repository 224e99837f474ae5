import { expect, test } from "vitest";
import { NODES } from "../../sandbox/kube/admin.ts";
import { eventually } from "../support/eventually.ts";
import { useSandbox } from "../support/sandbox.ts";

const sandbox = await useSandbox();

test("a group's VM registers a Node, and registers again once the group has recreated it", async () => {
  const { gce, admin } = sandbox;
  gce.groups.addTemplate({ name: "v1" });
  gce.groups.addGroup({ name: "web", template: "v1", size: 1 });
  const { name } = gce.groups.members("web")[0]!;
  await eventually(() => expect(sandbox.groupKubelets.get(name)!.renewals).toBeGreaterThan(0));

  await admin.delete(`${NODES}/${name}`);
  expect(await sandbox.node(name)).toBeUndefined();
  gce.groups.setDelay(10);
  gce.stopVm(name);
  await eventually(async () => expect(await sandbox.node(name)).toBeDefined());
});
