import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { ENDPOINTS } from "./endpoint-scenes.ts";
import { concerns, from, guardedScenes, KINDS, OFFICE, PAUSED, REFUSED, STRANGER, TIER, TYPE } from "./guards.ts";
import { BALANCING, INTERNAL, ports } from "./scenes.ts";

const sandbox = await useSandbox();
const { gce } = sandbox;
const { always, build, create, edit, holds, ipOf, reaches, reserve, rule, served, warned, writesTo, ...scene } =
  guardedScenes(sandbox);
await Promise.all([scene.setClusterId(), scene.joinNodes(1)]);
await sandbox.startManager(BALANCING);
await scene.warmUp();

describe.concurrent("a shared IP", () => {
  /** A web Service on 80 and 443, and a broker on 5671. */
  async function share(name: string, ip: string, annotations = {}) {
    reserve(name, ip);
    const web = await build(`${name}-web`, { loadBalancerIP: ip, ...ports([80, 443]) }, annotations);
    const broker = await build(`${name}-broker`, { loadBalancerIP: ip, ...ports([5671]) }, annotations);
    const verify = always({ "both serve": () => [80, 443, 5671].every((port) => reaches(OFFICE, ip, port)) });
    return { web: web.lb, broker: broker.lb, verify };
  }

  test.for([
    ["a range that spans the other's port", "spans", "203.0.113.1", {}, "web", [80, 443, 8443]],
    ["a port inside the other's range", "inside", "203.0.113.2", {}, "broker", [81, 5671]],
    ["the other's internal port", "same", "10.128.9.1", INTERNAL, "web", [80, 443, 5671]],
    ["a sixth internal port, which means all", "sixth", "10.128.9.2", INTERNAL, "web", [80, 81, 82, 83, 84, 443]],
  ] as const)("%s is refused before any write, naming the other Service", async ([, name, ip, marks, own, numbers]) => {
    const pair = await share(name, ip, marks);
    const before = writesTo(pair[own]);
    await edit(`${name}-${own}`, { spec: ports([...numbers]) });
    await warned(`${name}-${own}`, REFUSED);
    pair.verify();
    await warned(`${name}-${own}`, REFUSED, `default/${name}-${own === "web" ? "broker" : "web"}`);
    expect([writesTo(pair[own]), await ipOf(`${name}-${own}`)]).toEqual([before, ip]);
  });

  test("a newcomer that overlaps is refused before any write", async () => {
    const { verify } = await share("full", "203.0.113.3");
    const lb = await create("newcomer", { loadBalancerIP: "203.0.113.3", ...ports([443]) });
    await warned("newcomer", REFUSED);
    expect(writesTo(lb)).toEqual([]);
    await warned("newcomer", REFUSED, "default/full-web");
    verify();
  });

  test.for([
    ["external", "203.0.113.4", {}],
    ["internal", "10.128.9.4", INTERNAL],
  ] as const)("an %s Service that cannot move there keeps serving on its own IP", async ([kind, shared, marks]) => {
    await share(`taken-${kind}`, shared, marks);
    const { ip } = await build(`mover-${kind}`, {}, marks);
    const verify = always({ "it serves": () => reaches(OFFICE, ip) });
    await edit(`mover-${kind}`, { spec: { loadBalancerIP: shared } });
    await warned(`mover-${kind}`, REFUSED, `default/taken-${kind}-web`).finally(verify);
    expect(await ipOf(`mover-${kind}`)).toBe(ip);
  });

  test("an internal Service that asks for another's unreserved IP keeps serving on its own", async () => {
    const [owner, { ip }] = await Promise.all([build("owner", ports([81]), INTERNAL), build("envious", {}, INTERNAL)]);
    const verify = always({ "both serve": () => reaches(OFFICE, ip) && reaches(OFFICE, owner.ip, 81) });
    await edit("envious", { spec: { loadBalancerIP: owner.ip } });
    await warned("envious", REFUSED, "default/owner").finally(verify);
  });

  test("an overlap with a rule that is no Service's is refused, naming the rule", async () => {
    const ip = "203.0.113.5";
    reserve("beside-vpn", ip);
    scene.put("forwardingRules", "vpn-gateway", { IPAddress: ip, IPProtocol: "TCP", portRange: "500-500" });
    await build("beside-vpn", { loadBalancerIP: ip });
    const verify = always({ "it serves": () => reaches(OFFICE, ip) });
    await edit("beside-vpn", { spec: ports([80, 8080]) });
    await warned("beside-vpn", REFUSED, "vpn-gateway").finally(verify);
  });

  test("UDP on the same ports is no overlap", async () => {
    const { verify } = await share("quic", "203.0.113.6");
    await build("quic", { loadBalancerIP: "203.0.113.6", ...ports([443, 8443], "UDP") });
    await served(OFFICE, "203.0.113.6", 443, "UDP");
    verify();
  });

  test("a refused edit goes ahead once the other Service is gone", async () => {
    await share("freed", "203.0.113.7");
    await edit("freed-web", { spec: ports([80, 443, 8443]) });
    await warned("freed-web", REFUSED);
    await scene.remove("freed-broker");
    await served(OFFICE, "203.0.113.7", 8443);
  });
});

describe.concurrent("a new rule that fails", () => {
  const FAULTS = {
    "in its operation": { kind: "operationFails" },
    "at once": { kind: "error", status: 400, reason: "invalid" },
  } as const;
  const shape = ({ IPAddress, IPProtocol, portRange, ports: listed, loadBalancingScheme, networkTier }: any = {}) =>
    [IPAddress, IPProtocol, portRange ?? listed, loadBalancingScheme ?? "EXTERNAL", networkTier ?? "PREMIUM"].join(" ");
  /** `stillAdmitted` is whether the new version of the Service wants the old rule's traffic too. */
  const EDITS = [
    ...KINDS.flatMap(([kind, marks]) => [
      { kind, marks, change: "ports", patch: { spec: ports([80, 81]) }, stillAdmitted: true },
      { kind, marks, change: "protocol", patch: { spec: ports([80], "UDP") }, stillAdmitted: false },
      {
        kind,
        marks,
        change: "kind",
        patch: { metadata: { annotations: { [TYPE]: kind === "internal" ? "External" : "Internal" } } },
        stillAdmitted: kind === "internal",
      },
    ]),
    {
      kind: "external",
      marks: {},
      change: "tier",
      patch: { metadata: { annotations: { [TIER]: "Standard" } } },
      stillAdmitted: true,
    },
  ];

  test.for(EDITS.flatMap((each) => Object.keys(FAULTS).map((how) => [each.kind, each.change, how, each] as const)))(
    "an %s Service whose change of %s fails %s gets its old rule back, on its old IP",
    async ([kind, change, how, { marks, patch, stillAdmitted }]) => {
      const name = `${kind}-${change}-${how.replaceAll(" ", "-")}`;
      const { lb, ip } = await build(name, from(OFFICE), marks);
      const old = shape(rule(lb));
      const mend = gce.inject({
        match: (call) =>
          call.method === "forwardingRules.insert" && concerns(call, lb) && shape(JSON.parse(call.body)) !== old,
        fault: FAULTS[how],
      });
      const verify = always({
        "the old IP is held": () => holds(lb, ip),
        "no stranger gets in": () => !reaches(STRANGER, ip),
      });
      await edit(name, patch);
      await warned(name, REFUSED);
      await eventually(() => {
        expect(shape(rule(lb))).toBe(old);
        if (stillAdmitted) expect(reaches(OFFICE, ip), "it serves again").toBe(true);
      }).finally(verify);
      expect(await ipOf(name)).toBe(ip);

      // An edit ends the backoff.
      mend();
      const protocol = change === "protocol" ? "UDP" : "TCP";
      await edit(name, { spec: ports([80, 82], protocol) });
      await eventually(async () => {
        const now = await ipOf(name);
        expect([reaches(OFFICE, now, 82, protocol), now === ip]).toEqual([true, /ports|protocol/.test(change)]);
        expect(scene.addressesOf(lb)).toEqual([]);
      });
    },
  );
});

describe("spent quota", () => {
  function limit(quota: string, count: number) {
    gce.project.resourceQuotas.set(quota, count);
    onTestFinished(() => gce.project.resourceQuotas.clear());
  }

  test.for(KINDS)("above the limit of rules, an %s Service's rule is not touched", async ([kind, marks]) => {
    const name = `above-${kind}`;
    const { lb, ip } = await build(name, {}, marks);
    limit("FORWARDING_RULES", scene.ruleCount() - 1);
    const verify = always({ "it serves": () => reaches(OFFICE, ip) });
    await edit(name, { spec: ports([80, 81]) });
    await warned(name, REFUSED, "FORWARDING_RULES").finally(verify);
    await eventually(() => expect(scene.addressesOf(lb)).toEqual([]));
    gce.project.resourceQuotas.clear();
    await served(OFFICE, ip, 81);
  });

  test("a journal that still holds an earlier replacement does not spare the next one the check", async () => {
    const { lb, ip } = await build("moved");
    const paused = (value: string | null) =>
      edit("moved", { metadata: { annotations: { "gce-ccm.io/paused": value } } });
    await paused("true");
    await eventually(async () => expect((await scene.service("moved")).status.conditions[0].reason).toBe("Paused"));
    // As a leader leaves it that ends while it moves the Service from the endpoints design.
    const writes = [{ kind: "delete", path: `projects/rig-project/global/firewalls/k8s-fw-${lb}` }];
    const message = JSON.stringify({ writes, previousRules: [{ name: `${lb}-ep-4-000000`, IPAddress: ip }] });
    const journal = { type: "gce-ccm.io/OperationsPending", status: "True", reason: "WritingToCompute", message };
    const conditions = [{ ...journal, lastTransitionTime: new Date().toISOString() }];
    await sandbox.admin.patch("/api/v1/namespaces/default/services/moved/status", { status: { conditions } });
    limit("FORWARDING_RULES", scene.ruleCount() - 1);
    const verify = always({ "it serves": () => reaches(OFFICE, ip) });
    await edit("moved", { spec: ports([80, 81]) });
    await paused(null);
    await warned("moved", REFUSED, "FORWARDING_RULES").finally(verify);
    gce.project.resourceQuotas.clear();
    await served(OFFICE, ip, 81);
  });

  test("an address that an earlier leader failed to release does not hold up a move to the endpoints design", async () => {
    const { lb, ip } = await build("unreleased");
    await scene.leaveUnsent("unreleased", lb, ip, "addresses", lb);
    const rules = gce.project.collection(`regions/${gce.region}/forwardingRules`);
    const verify = always({
      "the IP is kept": () => holds(lb, ip) || rules.items.some((each) => each.IPAddress === ip),
    });
    const annotations = { ...ENDPOINTS, [PAUSED]: null };
    await edit("unreleased", { metadata: { annotations }, spec: ports([80, 81]) });
    await served(OFFICE, ip, 81).finally(verify);
    expect(rule(lb)).toBeUndefined();
  });

  test("with no address to hold its IP, a Service's rule is not touched", async () => {
    const { ip } = await build("unheld");
    limit("STATIC_ADDRESSES", 0);
    const verify = always({ "it serves": () => reaches(OFFICE, ip) });
    await edit("unheld", { spec: ports([80, 81]) });
    await warned("unheld", REFUSED, "STATIC_ADDRESSES").finally(verify);
    gce.project.resourceQuotas.clear();
    await served(OFFICE, ip, 81);
  });

  test("at the limit of rules, a port edit gets its own slot back although other Services wait for one", async () => {
    const { lb, ip } = await build("editor");
    limit("FORWARDING_RULES", scene.ruleCount());
    await create("waiting");
    await warned("waiting", REFUSED, "FORWARDING_RULES");
    const { reached, release } = gce.hold({
      match: (call) => call.method === "forwardingRules.insert" && concerns(call, lb),
    });
    await edit("editor", { spec: ports([80, 81]) });
    await reached;
    // This one's first attempt falls between the old rule and the new.
    await create("opportunist");
    await sleep(1500);
    release();
    await served(OFFICE, ip, 81);
  });
});

test("the simulator understood every call", () => expect(gce.rejected).toEqual([]));
