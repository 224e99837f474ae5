import { expect, test } from "vitest";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { ADDRESS, concerns, from, guardedScenes, OFFICE, REFUSED, STRANGER, SUBNET, TIER, TYPE } from "./guards.ts";
import { BALANCING, INTERNAL, LOCAL, ports } from "./scenes.ts";

// Each scenario makes a second change while a write for the first is still under way.
const sandbox = await useSandbox();
const { gce, admin } = sandbox;
const { annotate, build, edit, ipOf, reaches, rule, served, shut, warned, ...scene } = guardedScenes(sandbox);
await Promise.all([scene.setClusterId(), scene.joinNodes(2)]);
await sandbox.startManager(BALANCING);
await scene.warmUp();

const hold = (method: string, lb: string) =>
  gce.hold({ match: (call) => call.method === method && concerns(call, lb), times: 1 });

test.concurrent("a port edit that is undone while its closing is under way leaves the port served", async () => {
  const { lb, ip } = await build("undone");
  const [check, closing] = [hold("httpHealthChecks.insert", lb), hold("firewalls.patch", lb)];
  await edit("undone", { spec: LOCAL });
  await check.reached;
  await edit("undone", { spec: ports([81]) });
  await closing.reached;
  await scene.settle("undone", () => edit("undone", { spec: ports([80]) }).then(check.release));
  const landed = new Promise((resolve) =>
    gce.afterWrite(({ targetLink }) => targetLink.endsWith(`-fw-${lb}`) && resolve(0)),
  );
  closing.release();
  await landed;
  await served(OFFICE, ip);
});

test.concurrent(
  "a Service that turns invalid while its pool is replaced gets a pool and its old rule back",
  async () => {
    const { lb, ip } = await build("spoilt");
    const deletion = hold("targetPools.delete", lb);
    await edit("spoilt", { spec: { sessionAffinity: "ClientIP" } });
    await deletion.reached;
    await annotate("spoilt", { [TIER]: "Gold" });
    deletion.release();
    await warned("spoilt", REFUSED, "Gold");
    await served(OFFICE, ip);
  },
);

test.concurrent("a Service that is refused just as its IP has moved shows the new IP", async () => {
  const { lb, ip } = await build("moved");
  const insertion = hold("forwardingRules.insert", lb);
  await annotate("moved", { [TIER]: "Standard" });
  await insertion.reached;
  await annotate("moved", { [ADDRESS]: "absent" });
  insertion.release();
  await warned("moved", REFUSED, "absent");
  expect(rule(lb).IPAddress).not.toBe(ip);
  expect(await ipOf("moved")).toBe(rule(lb).IPAddress);
});

test.concurrent("a deleted Service's firewall rule does not open the next user of its IP", async () => {
  const ip = "203.0.113.77";
  scene.reserve("passed-on", ip);
  const { lb } = await build("leaving", { loadBalancerIP: ip });
  const deletion = hold("firewalls.delete", lb);
  await admin.delete("/api/v1/namespaces/default/services/leaving");
  await deletion.reached;
  const next = await scene.create("arriving", { loadBalancerIP: ip, ...from(OFFICE) });
  const end = scene.always({ "the next is closed": () => !rule(next) || !reaches(STRANGER, ip) });
  await warned("arriving", REFUSED, "default/leaving");
  deletion.release();
  await ipOf("arriving");
  await served(OFFICE, ip);
  end();
});

test.concurrent.for([
  ["ranges", { [TYPE]: "External", "cloud.google.com/load-balancer-source-ranges": "10.1.0.0/24" }, REFUSED],
  ["type", { [TYPE]: null, "networking.gke.io/lb-kind": "Internal" }, "LoadBalancerAnnotationIgnored"],
] as const)("an internal Service is not made public by an edit with a misspelt key for its %s", async (row) => {
  const [name, annotations, reason] = row;
  const { lb, ip } = await build(name, {}, INTERNAL);
  await annotate(name, annotations);
  await warned(name, reason, "Nothing reads");
  expect(rule(lb).IPAddress).toBe(ip);
  await shut(STRANGER, ip);
});

test.concurrent("a Service that cannot become internal is told that it is still public", async () => {
  await build("stuck");
  await annotate("stuck", { ...INTERNAL, [SUBNET]: "absent" });
  await warned("stuck", REFUSED, "absent", "public IP");
});

test("a refused Service is still served when all of its Nodes give way to ones with another tag", async () => {
  const { ip } = await build("outlasting");
  await annotate("outlasting", { [TIER]: "Gold" });
  await warned("outlasting", REFUSED, "Gold");
  await sandbox.join({ name: "fresh-0", tags: ["fresh"] });
  for (const name of ["rig-node-0000", "rig-node-0001"]) await admin.delete(`${NODES}/${name}`);
  await eventually(() => expect(gce.reach({ source: OFFICE, ip, protocol: "TCP", port: 80 })).toEqual(["fresh-0"]));
});
