import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, type TestContext, test, vi } from "vitest";
import { startGceSimulator } from "../../../sandbox/gce/simulator.ts";
import { clientCertificate, createAuthority, serverCertificate } from "../../../sandbox/kube/certificates.ts";
import { startSpotinstSimulator } from "../../../sandbox/spotinst/simulator.ts";
import { fail } from "../../gce/rig.ts";
import { calling, ZONE } from "../gce/rig.ts";
import { runCli } from "../../support/cli.ts";
import { eventually } from "../../support/eventually.ts";
import { scratch } from "../../support/scratch.ts";
import { permissionsOf } from "../../support/shipped.ts";
import { ALONE, clientOf, startAutoscaler } from "./client.ts";

// Each test starts a server, and a starved one would miss its own deadlines.
vi.setConfig({ maxConcurrency: 6 });

const REGION = ZONE.slice(0, -2);
const ZONAL = { kind: "zonal", place: { zone: ZONE }, scope: `zones/${ZONE}` };
const REGIONAL = { kind: "regional", place: { region: REGION }, scope: `regions/${REGION}` };
const idOf = (name, scope = ZONAL.scope) =>
  `https://www.googleapis.com/compute/v1/projects/rig-project/${scope}/instanceGroups/${name}`;
const POOL = idOf("pool");
const DISCOVER = "--node-group-auto-discovery=mig:namePrefix=po,min=1,max=6";
const STOCK_OUT = [{ code: "ZONE_RESOURCE_POOL_EXHAUSTED", message: "None left." }];
const placeholder = (providerID) => ({
  providerID,
  annotations: { "k8s.io/cluster-autoscaler/fake-node-reason": "create-error" },
});

/** A simulator with the group `pool` of three, and a server for it. */
async function start(
  { onTestFinished, expect }: TestContext,
  args = [DISCOVER],
  { place = ZONAL.place as object, env = {}, prepare = (_gce): unknown => undefined } = {},
) {
  const gce = await startGceSimulator({ project: { permissions: permissionsOf("instance-groups") } });
  onTestFinished(async () => {
    await gce.close();
    expect(gce.rejected).toEqual([]);
  });
  gce.groups.addTemplate({ name: "v1" });
  const add = (name, size, where: object = place) => gce.groups.addGroup({ name, template: "v1", size, ...where });
  add("pool", 3);
  prepare({ ...gce, add });
  const server = await startAutoscaler(args, { ...gce.env, ...env });
  onTestFinished(async () => void (await server.child.stop()));
  const { call } = server;
  const instances = async (id = POOL): Promise<any[]> => (await call("NodeGroupNodes", { id })).instances;
  return {
    ...server,
    gce,
    add,
    instances,
    nodes: async (id = POOL) => (await instances(id)).map((instance) => ({ providerID: instance.id })),
    target: async (id = POOL) => (await call("NodeGroupTargetSize", { id })).targetSize,
    groupIds: async () => (await call("NodeGroups")).nodeGroups.map(({ id }) => id).sort(),
    groupOf: async (providerID) => (await call("NodeGroupForNode", { node: { providerID } })).nodeGroup?.id ?? "",
    cloudTarget: (name = "pool") => gce.groups.get(name)!.targetSize,
  };
}

describe.concurrent("the autoscaler's server", () => {
  test("knows a Node whose providerID has the project's number, and never deletes its VM as unregistered", async (context) => {
    const { expect } = context;
    const { call, gce, nodes, groupOf, cloudTarget } = await start(context);
    const { providerID } = (await nodes())[0]!;
    const numbered = providerID.replace(gce.project.id, gce.project.number);
    expect(await groupOf(numbered)).toBe(POOL);
    expect(await nodes()).toContainEqual({ providerID: numbered });
    const remove = (node) => call("NodeGroupDeleteNodes", { id: POOL, nodes: [node] });
    await expect(remove(placeholder(providerID))).rejects.toThrow("has a Node");
    expect(cloudTarget()).toBe(3);
    await remove({ providerID: numbered });
    expect(cloudTarget()).toBe(2);
  });

  test("answers every method that only reads", async (context) => {
    const { expect } = context;
    const { call, gce, instances, target, groupOf } = await start(context, [`--nodes=1:5:${POOL}`]);
    expect([await call("Cleanup"), await call("Refresh")]).toEqual([{}, {}]);
    expect(await call("NodeGroups")).toEqual({
      nodeGroups: [{ id: POOL, minSize: 1, maxSize: 5, debug: `${POOL} (1:5)` }],
    });
    expect(await target()).toBe(3);
    const ids = gce.groups.members("pool").map(({ name }) => `gce://rig-project/${ZONE}/${name}`);
    expect(await instances()).toMatchObject(ids.map((id) => ({ id, status: { instanceState: "instanceRunning" } })));
    expect(await groupOf(ids[0])).toBe(POOL);
    for (const foreign of ["", "aws:///us-east-1a/i-1", "nonsense", gce.self.providerId, `${ids[0]}x`]) {
      expect(await groupOf(foreign)).toBe("");
    }
    expect((await call("NodeGroupForNode")).nodeGroup.id).toBe("");
    expect(await call("GPULabel")).toEqual({ label: "cloud.google.com/gke-accelerator" });
    expect(Object.keys((await call("GetAvailableGPUTypes")).gpuTypes)).toContain("nvidia-tesla-t4");
    await expect(call("PricingNodePrice")).rejects.toThrow("Unimplemented");
    await expect(call("PricingPodPrice")).rejects.toThrow("Unimplemented");
    const { nodeInfo, nodeBytes } = await call("NodeGroupTemplateNodeInfo", { id: POOL });
    expect(nodeInfo.metadata.labels["topology.kubernetes.io/zone"]).toBe(ZONE);
    expect(atob(nodeBytes)).toContain(ZONE);
    expect(await call("NodeGroupGetOptions", { id: POOL, defaults: {} })).toEqual({
      nodeGroupAutoscalingOptions: null,
    });
    await expect(target(idOf("other"))).rejects.toThrow(/NotFound.*is not a group of --nodes/);
    expect(gce.countCalls({ write: true })).toBe(0);
  });

  test.for([[], ["--regional"]])("discovers groups by prefix, and drops vanished ones: %s", async (flags, context) => {
    const { expect } = context;
    const named = [
      `--nodes=0:9:${POOL.replace("instanceGroups", "instanceGroupManagers")}`,
      `--nodes=0:1:${idOf("z")}`,
    ];
    const { call, gce, add, groupIds, target } = await start(context, [DISCOVER, ...named, ...flags]);
    const far = gce.zones.find((zone) => zone !== ZONE);
    for (const name of ["po", "other", "pond"]) add(name, 0);
    add("pot", 0, { zone: far });
    add("port", 0, REGIONAL.place);
    await call("Refresh");
    const lasting = [POOL, idOf("port", REGIONAL.scope), ...flags.map(() => idOf("pot", `zones/${far}`))];
    expect(await groupIds()).toEqual([...lasting, idOf("pond")].sort());
    expect((await call("NodeGroups")).nodeGroups).toContainEqual(expect.objectContaining({ id: POOL, maxSize: 9 }));
    await expect(target(idOf("z"))).rejects.toThrow(/NotFound.*does not exist/);
    gce.project.setPermissions(permissionsOf("instance-groups-admin"));
    const deletion = await runCli(["groups", "delete", idOf("pond"), "--yes"], { env: { ...gce.env, ...ALONE } });
    expect(deletion).toMatchObject({ code: 0, stderr: "" });
    await call("Refresh");
    expect(await groupIds()).toEqual(lasting.sort());
  });

  test("leaves out groups that cannot be read, whose Nodes then have no group, until they can", async (context) => {
    const { expect } = context;
    let mend = () => {};
    const { call, gce, add, logs, groupIds, groupOf } = await start(
      context,
      [DISCOVER, `--nodes=0:3:${idOf("late")}`],
      {
        prepare: (cloud) => {
          // A group with a standby pool cannot be read from a list of VMs instead.
          cloud.groups.addGroup({ name: "pond", template: "v1", size: 1, targetStoppedSize: 1 });
          mend = cloud.inject({ match: (each) => each.name === "pond", fault: fail(403) });
        },
      },
    );
    const inPond = gce
      .listVms()
      .find(({ name, status }) => name.startsWith("pond") && status === "RUNNING")!.providerId;
    await call("Refresh");
    expect([await groupIds(), await groupOf(inPond)]).toEqual([[POOL], ""]);
    const leftOut = logs.filter(({ msg }) => msg.includes("is left out")).map(({ group }) => group);
    expect(leftOut.sort()).toEqual([idOf("late"), idOf("pond")]);
    mend();
    add("late", 0);
    await eventually(async () => {
      await call("Refresh");
      expect(await groupIds()).toEqual([idOf("late"), idOf("pond"), POOL]);
    });
    expect(await groupOf(inPond)).toBe(idOf("pond"));
  });

  test("does not take standby VMs for members", async (context) => {
    const { expect } = context;
    const place = { zone: ZONE, targetStoppedSize: 1, targetSuspendedSize: 1 };
    const { call, gce, nodes, target, groupOf } = await start(context, [DISCOVER], { place });
    const vms = gce.groups.members("pool").map(({ name }) => gce.getVm(name)!);
    const idsOf = (running: boolean) =>
      vms
        .filter(({ status }) => (status === "RUNNING") === running)
        .map(({ providerId }) => ({ providerID: providerId }));
    expect([await target(), await nodes()]).toEqual([3, idsOf(true)]);
    expect(await groupOf(idsOf(false)[0].providerID)).toBe("");
    await expect(call("NodeGroupDeleteNodes", { id: POOL, nodes: idsOf(false) })).rejects.toThrow("is not a member");
    expect(gce.countCalls({ write: true })).toBe(0);
  });

  test("withholds options while they would zero the start-up time of booting Nodes", async (context) => {
    const { expect } = context;
    const items = [{ key: "gce-ccm-autoscaling-options", value: "scaledownutilizationthreshold=0.25" }];
    const { call } = await start(context, [DISCOVER], {
      prepare: ({ groups }) => groups.addTemplate({ name: "v1", properties: { metadata: { items } } }),
    });
    const threshold = async (defaults) =>
      (await call("NodeGroupGetOptions", { id: POOL, defaults })).nodeGroupAutoscalingOptions
        ?.scaleDownUtilizationThreshold;
    const from135 = { MaxNodeProvisionDuration: { seconds: 900 } };
    const upTo134 = { ...from135, MaxNodeProvisionTime: { duration: 900e9 } };
    await call("NodeGroupIncreaseSize", { id: POOL, delta: 1 });
    expect(await threshold(from135)).toBe(0.25);
    await call("Refresh");
    expect([await threshold(from135), await threshold(upTo134)]).toEqual([undefined, 0.25]);
  });

  test("names every bad flag, and refuses plaintext off loopback before it binds", async ({ expect }) => {
    // With the port taken, a server that did try to bind would fail in other words, and expose nothing.
    const taken = createServer().listen(0, "127.0.0.1");
    await once(taken, "listening");
    const { port } = taken.address() as { port: number };
    const refusal = async (...args) => {
      const { code, stderr } = await runCli(["autoscaler", "--secure-port=0", ...args], { env: ALONE });
      expect(code).toBeGreaterThan(0);
      return stderr;
    };
    expect(await refusal(DISCOVER, `--listen=0.0.0.0:${port}`)).toContain("could delete VMs");
    const bad = [
      ...[`3:2:${POOL}`, `-1:2:${POOL}`, `1.5:2:${POOL}`, "1:2:pool"].map((text) => `--nodes=${text}`),
      ...["mig:namePrefix=a", "mig:max=1", "mig:namePrefix=a,max=0", "mig:namePrefix=a,max=1,x=1", "asg:tag=a"].map(
        (text) => `--node-group-auto-discovery=${text}`,
      ),
    ];
    const faults = await refusal(...bad, `--listen=127.0.0.1:${port}`, "--grpc-cert-file=x");
    expect(faults.match(/is not valid/g)).toHaveLength(bad.length);
    expect(faults).toContain("Give all three");
    expect(await refusal(`--listen=:${port}`)).toMatch(/No group is named.*could delete VMs/s);
    taken.close();
  });

  test.for([ZONAL, REGIONAL])("keeps a $kind group inside its limits", async ({ place, scope }, context) => {
    const { expect } = context;
    const id = idOf("pool", scope);
    const { call, gce, nodes, target, cloudTarget } = await start(context, [DISCOVER], { place });
    const all = await nodes(id);
    const remove = (some) => call("NodeGroupDeleteNodes", { id, nodes: some });
    await expect(call("NodeGroupIncreaseSize", { id, delta: 4 })).rejects.toThrow("above its maximum of 6");
    await expect(call("NodeGroupIncreaseSize", { id, delta: 0 })).rejects.toThrow("must be positive");
    await expect(call("NodeGroupDecreaseTargetSize", { id, delta: 1 })).rejects.toThrow("must be negative");
    await expect(call("NodeGroupDecreaseTargetSize", { id, delta: -1 })).rejects.toThrow("would delete some");
    await expect(remove(all)).rejects.toThrow("below its minimum of 1");
    await expect(remove([all[0], { providerID: gce.self.providerId }])).rejects.toThrow("is not a member");
    expect(gce.countCalls({ write: true })).toBe(0);

    for (const batch of [[all[0], all[0]], [all[0]]]) {
      await remove(batch);
      expect([await target(id), cloudTarget()]).toEqual([2, 2]);
    }
    await call("NodeGroupIncreaseSize", { id, delta: 4 });
    expect([await target(id), cloudTarget()]).toEqual([6, 6]);
  });

  test.for([ZONAL, REGIONAL])("reports why a $kind group cannot grow", async ({ place, scope }, context) => {
    const { expect } = context;
    const id = idOf("pool", scope);
    const { call, gce, instances, groupOf, cloudTarget } = await start(context, [`--nodes=5:6:${id}`], { place });
    for (const [code, errorCode, instanceErrorClass] of [
      ["ZONE_RESOURCE_POOL_EXHAUSTED", "RESOURCE_POOL_EXHAUSTED", 1],
      ["QUOTA_EXCEEDED", "QUOTA_EXCEEDED", 1],
      ["PERMISSIONS_ERROR", "PERMISSIONS_ERROR", 99],
    ] as const) {
      gce.groups.failCreation("pool", [{ code, message: "No." }]);
      await call("NodeGroupIncreaseSize", { id, delta: 1 });
      await call("Refresh");
      const failed = (await instances(id)).filter(({ status }) => status.errorInfo);
      expect(failed.map(({ status }) => status)).toEqual([
        { instanceState: "instanceCreating", errorInfo: { errorCode, errorMessage: "No.", instanceErrorClass } },
      ]);
      expect(await groupOf(failed[0].id)).toBe(id);
      await call("NodeGroupDeleteNodes", { id, nodes: [placeholder(failed[0].id)] });
      expect(cloudTarget()).toBe(3);
    }
  });

  test("removes a failed member that has the name of one removed before", async (context) => {
    const { expect } = context;
    const { call, gce, instances, cloudTarget } = await start(context);
    gce.groups.failCreation("pool", STOCK_OUT);
    for (let round = 0; round < 2; round++) {
      const { access_token } = await fetch(
        `http://${gce.metadataHost}/computeMetadata/v1/instance/service-accounts/default/token`,
        { headers: { "metadata-flavor": "Google" } },
      ).then((reply) => reply.json() as any);
      await fetch(`${gce.apiEndpoint}projects/rig-project/zones/${ZONE}/instanceGroupManagers/pool/createInstances`, {
        method: "POST",
        headers: { authorization: `Bearer ${access_token}`, "content-type": "application/json" },
        body: JSON.stringify({ instances: [{ name: "pool-004" }] }),
      });
      await eventually(() => expect(cloudTarget()).toBe(4));
      await call("Refresh");
      const { id } = (await instances()).find(({ status }) => status.errorInfo);
      await call("NodeGroupDeleteNodes", { id: POOL, nodes: [placeholder(id)] });
      expect(cloudTarget()).toBe(3);
    }
  });

  test("shows its own write at once, even against a list that started earlier", async (context) => {
    const { expect } = context;
    const { call, gce, target, instances } = await start(context);
    const list = gce.hold({ match: calling("aggregatedList"), at: "reply", times: 1 });
    const refreshed = call("Refresh");
    await list.reached;
    await call("NodeGroupIncreaseSize", { id: POOL, delta: 1 });
    list.release();
    await refreshed;
    expect(await target()).toBe(4);
    expect(await instances()).toHaveLength(4);
  });

  test("runs one write per group at a time, and finishes one whose caller gave up", async (context) => {
    const { expect } = context;
    const { call, gce, target, cloudTarget } = await start(context, [DISCOVER], {
      prepare: ({ add }) => add("pond", 0),
    });
    await call("NodeGroupIncreaseSize", { id: idOf("pond"), delta: 1 });
    const write = gce.hold({ match: { write: true, name: "pool" } });
    const grow = (more: string[] = []) => call("NodeGroupIncreaseSize", { id: POOL, delta: 2 }, more);
    await expect(grow(["-max-time", "3"])).rejects.toThrow("DeadlineExceeded");
    await write.reached;
    const second = grow().catch(String);
    await call("NodeGroupIncreaseSize", { id: idOf("pond"), delta: 1 });
    write.release();
    expect(await second).toContain("would have 7 members");
    expect([await target(), cloudTarget(), cloudTarget("pond")]).toEqual([5, 5, 2]);
  });

  test("scales a Spotinst group, and shrinks it once when a reply is lost", async (context) => {
    const { expect } = context;
    const spotinst = await startSpotinstSimulator({ flavour: "gcp" });
    context.onTestFinished(spotinst.close);
    const { account } = spotinst;
    const { id } = account.add("elastigroup", { name: "spot", capacity: { minimum: 0, maximum: 9, target: 3 } });
    const { call, nodes, target, groupOf } = await start(context, [`--nodes=1:5:${id}`], { env: spotinst.env });
    const [first] = await nodes(id);
    expect(await groupOf(first.providerID)).toBe(id);
    await expect(call("NodeGroupTemplateNodeInfo", { id })).rejects.toThrow("Unimplemented");
    spotinst.inject({ fault: { kind: "lostWrite" }, times: 1 });
    await expect(call("NodeGroupDeleteNodes", { id, nodes: [first] })).rejects.toThrow("Unavailable");
    await call("NodeGroupDeleteNodes", { id, nodes: [first] });
    expect([await target(id), account.get(id)!.capacity!.target]).toEqual([2, 2]);

    await call("NodeGroupIncreaseSize", { id, delta: 2 });
    account.removeMember(account.membersOf(id)[0]);
    const staying = account.membersOf(id);
    await expect(call("NodeGroupDecreaseTargetSize", { id, delta: -2 })).rejects.toThrow("would delete some");
    await call("NodeGroupDecreaseTargetSize", { id, delta: -1 });
    expect(await target(id)).toBe(3);
    expect(account.membersOf(id)).toEqual(staying);
  });

  test("shrinks a GCE group once when a reply is lost", async (context) => {
    const { call, gce, nodes, target, cloudTarget } = await start(context);
    const request = { id: POOL, nodes: (await nodes()).slice(0, 1) };
    gce.inject({ fault: { kind: "lostWrite" }, times: 1 });
    await call("NodeGroupDeleteNodes", request);
    await call("NodeGroupDeleteNodes", request);
    context.expect([await target(), cloudTarget()]).toEqual([2, 2]);
  });

  test.for([fail(403), { kind: "hang" } as const])("outlasts a group that meets: $kind", async (fault, context) => {
    const { expect } = context;
    const { call, gce, add, instances, nodes, groupOf, groupIds } = await start(context, [DISCOVER], {
      prepare: ({ add }) => add("pond", 1),
    });
    gce.groups.failCreation("pool", STOCK_OUT);
    gce.groups.failCreation("pond", STOCK_OUT);
    await call("NodeGroupIncreaseSize", { id: idOf("pond"), delta: 1 });
    const known = await nodes(idOf("pond"));
    await call("NodeGroupIncreaseSize", { id: POOL, delta: 1 });
    gce.inject({ match: { name: "pond" }, fault });
    await call("Refresh");
    const soon = ["-max-time", "10"];
    expect((await call("NodeGroupNodes", { id: idOf("pond") }, soon)).instances).toHaveLength(2);
    expect(await groupOf(known[0].providerID)).toBe(idOf("pond"));
    expect((await instances()).filter(({ status }) => status.errorInfo)).toHaveLength(1);
    add("pot", 0);
    await call("Refresh");
    expect(await groupIds()).toContain(idOf("pot"));
  });

  test.for([fail(403), { kind: "hang" } as const])(
    "serves its last view when Compute meets: $kind",
    async (fault, context) => {
      const { expect } = context;
      const { call, gce, instances, target, groupIds } = await start(context);
      gce.inject({ fault });
      expect(await call("Refresh", {}, ["-max-time", "10"])).toEqual({});
      expect([await groupIds(), await target(), (await instances()).length]).toEqual([[POOL], 3, 3]);
    },
  );

  test("makes one Compute call in an idle loop, however many groups there are", async (context) => {
    const { call, gce, nodes, target, groupOf } = await start(context, [DISCOVER], {
      prepare: ({ add }) => Array.from({ length: 40 }, (_, index) => add(`pod${index}`, 2)),
    });
    await call("Refresh");
    await call("NodeGroupGetOptions", { id: POOL, defaults: {} });
    gce.clearCalls();
    await call("Refresh");
    for (const id of [POOL, idOf("pod7")]) {
      await target(id);
      await groupOf((await nodes(id))[0].providerID);
      await call("NodeGroupGetOptions", { id, defaults: {} });
    }
    await groupOf(gce.self.providerId);
    context.expect(gce.calls.map(({ method }) => method)).toEqual(["instanceGroupManagers.aggregatedList"]);
  });

  test("answers only trusted clients, and follows rotated certificates", async (context) => {
    const { expect } = context;
    const write = (folder, files) => {
      for (const [name, text] of Object.entries<string>(files)) writeFileSync(join(folder, name), text);
    };
    const issue = async () => {
      const [ca, folder] = [await createAuthority(), scratch()];
      write(folder, { ca: ca.cert, ...(await clientCertificate(ca, "autoscaler")) });
      return {
        server: { ca: ca.cert, ...(await serverCertificate(ca)) },
        trust: ["-cacert", join(folder, "ca")],
        identity: ["-cert", join(folder, "cert"), "-key", join(folder, "key")],
      };
    };
    const [old, next, mount] = [await issue(), await issue(), scratch()];
    write(mount, old.server);
    const { port } = await start(context, [
      DISCOVER,
      `--grpc-cert-file=${mount}/cert`,
      `--grpc-key-file=${mount}/key`,
      `--grpc-client-ca-file=${mount}/ca`,
    ]);
    const ask = (...flags: string[][]) => clientOf(port, ["-connect-timeout", "2", ...flags.flat()])("NodeGroups");
    const refused = (...flags: string[][]) => expect(ask(...flags)).rejects.toThrow(/Failed to dial|Unavailable/);
    await Promise.all([refused(old.trust), refused(old.trust, next.identity), refused(["-plaintext"])]);
    expect((await ask(old.trust, old.identity)).nodeGroups).toHaveLength(1);
    write(mount, next.server);
    await eventually(async () => expect((await ask(next.trust, next.identity)).nodeGroups).toHaveLength(1));
    await refused(next.trust, old.identity);
  });

  test("on SIGTERM, finishes a write even if its caller has left, and exits cleanly", async (context) => {
    const { expect } = context;
    const { call, gce, child, port, cloudTarget } = await start(context);
    await call("NodeGroupIncreaseSize", { id: POOL, delta: 1 });
    const listing = gce.hold({ match: calling("listManagedInstances") });
    await expect(call("NodeGroupIncreaseSize", { id: POOL, delta: 1 }, ["-max-time", "2"])).rejects.toThrow("Deadline");
    await listing.reached;
    child.signal("SIGTERM");
    const probe = clientOf(port, ["-plaintext", "-connect-timeout", "1"]);
    await eventually(() => expect(probe("GPULabel")).rejects.toThrow("Failed to dial"));
    listing.release();
    expect(await child.exited).toEqual({ code: 0, signal: null });
    expect(cloudTarget()).toBe(5);
  });
});
