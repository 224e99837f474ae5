import { describe, expect, onTestFinished, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import {
  ADDRESS,
  BRANCH,
  concerns,
  from,
  guardedScenes,
  isPublic,
  KINDS,
  OFFICE,
  REFUSED,
  STRANGER,
  SUBNET,
  TIER,
  TYPE,
} from "./guards.ts";
import { BALANCING, INTERNAL, ports } from "./scenes.ts";

const sandbox = await useSandbox();
const { gce } = sandbox;
const { always, build, edit, ipOf, reaches, rule, served, shut, warned, ...scene } = guardedScenes(sandbox);
await Promise.all([scene.setClusterId(), scene.joinNodes(1)]);
await sandbox.startManager([...BALANCING, "--gce-api-timeout=5m"]);
await scene.warmUp();

const WIDE = { ...from(OFFICE, BRANCH), ...ports([80, 443]) };
const ENDLESS = { kind: "slowOperation", ms: 3_600_000, effectAt: "end" } as const;
const withPort = (port: number, protocol: string) => ({
  ports: [...ports([80, 443]).ports, ...ports([port], protocol).ports],
});

describe.concurrent("while the Service is invalid", () => {
  test.for([
    ["a bad tier", {}, {}, { [TIER]: "Gold" }],
    ["a missing address", {}, {}, { [ADDRESS]: "absent" }],
    ["an unreserved IP", {}, { loadBalancerIP: "203.0.113.99" }, {}],
    ["mixed protocols", {}, withPort(53, "UDP"), {}],
    ["a port of SCTP", INTERNAL, withPort(53, "SCTP"), {}],
    ["a missing subnetwork", INTERNAL, {}, { [SUBNET]: "absent" }],
    ["a misspelt type", INTERNAL, {}, { [TYPE]: "Interal" }],
  ] as const)("sources are narrowed despite %s", async ([flaw, marks, spec, annotations]) => {
    const name = flaw.toLowerCase().replaceAll(" ", "-");
    const { ip } = await build(name, WIDE, marks);
    const verify = always({ "the office is served": () => reaches(OFFICE, ip) });
    await edit(name, { metadata: { annotations }, spec: { ...spec, ...from(OFFICE) } });
    await shut(BRANCH, ip);
    await warned(name, REFUSED).finally(verify);
  });

  test.for(KINDS)("an %s Service that is already refused loses a port, and then a source", async ([kind, marks]) => {
    const name = `refused-${kind}`;
    const { ip } = await build(name, { ...ports([80, 443]), loadBalancerSourceRanges: null }, marks);
    const verify = always({ "the office is served": () => reaches(OFFICE, ip) });
    await scene.annotate(name, { [ADDRESS]: "absent" });
    await warned(name, REFUSED, "absent");
    await edit(name, { spec: ports([80]) });
    await shut(OFFICE, ip, 443);
    await edit(name, { spec: from(OFFICE) });
    await shut(BRANCH, ip);
    verify();
  });

  test.for([
    ["another source", "swapped", from(STRANGER)],
    ["IPv6 sources only", "ipv6", { loadBalancerSourceRanges: ["2001:db8::/32"] }],
    ["other ports", "moved", ports([8080])],
    ["another protocol", "udp", ports([80, 443], "UDP")],
  ] as const)(
    "a change to %s closes all that was open, opens to nobody else, and can be undone",
    async ([, name, spec]) => {
      const { ip } = await build(name, WIDE);
      const verify = always({ "no outsider gets in": () => !reaches("192.0.2.9", ip) && !reaches(OFFICE, ip, 81) });
      await edit(name, { metadata: { annotations: { [TIER]: "Gold" } }, spec });
      await shut(OFFICE, ip);
      await edit(name, { metadata: { annotations: { [TIER]: null } }, spec: WIDE });
      await served(OFFICE, ip);
      verify();
    },
  );

  test("a widening waits until it is valid", async () => {
    const { ip } = await build("waits", from(OFFICE));
    const verify = always({ "the branch is kept out": () => !reaches(BRANCH, ip) });
    await edit("waits", { metadata: { annotations: { [TIER]: "Gold" } }, spec: from(OFFICE, BRANCH) });
    await warned("waits", REFUSED, "Gold").finally(verify);
    await scene.annotate("waits", { [TIER]: null });
    await served(BRANCH, ip);
  });
});

describe.concurrent("while other work is under way", () => {
  test.for([
    ["addresses.insert", {}, ports([80, 443, 8443])],
    ["forwardingRules.delete", INTERNAL, ports([80, 443, 8443])],
    ["httpHealthChecks.insert", {}, { externalTrafficPolicy: "Local" }],
    ["regionBackendServices.update", INTERNAL, { sessionAffinity: "ClientIP" }],
  ] as const)("a narrowing does not wait for an earlier edit's %s", async ([method, marks, spec]) => {
    const name = method.toLowerCase().replace(".", "-");
    const { lb, ip } = await build(name, WIDE, marks);
    const match = (call) => call.method === method && concerns(call, lb);
    gce.inject({ match, fault: ENDLESS });
    await edit(name, { spec });
    await eventually(() => expect(gce.countCalls(match)).toBeGreaterThan(0));
    await edit(name, { spec: from(OFFICE) });
    await shut(BRANCH, ip);
    expect(reaches(OFFICE, ip)).toBe(true);
  });

  test.for(KINDS)("an %s Service's narrowing does not wait for the rest of its own edit", async ([kind, marks]) => {
    const { lb, ip } = await build(`own-${kind}`, WIDE, marks);
    gce.inject({ match: (call) => call.method === "addresses.insert" && concerns(call, lb), fault: ENDLESS });
    await edit(`own-${kind}`, { spec: { ...from(OFFICE), ...ports([80, 8443]) } });
    await shut(BRANCH, ip);
    await shut(OFFICE, ip, 443);
    expect(reaches(OFFICE, ip)).toBe(true);
  });

  test.for(KINDS)("an %s Service's new port never opens to the source that it drops", async ([kind, marks]) => {
    const { lb, ip } = await build(`order-${kind}`, from(BRANCH), marks);
    gce.inject({
      match: (call) => call.method === "firewalls.patch" && concerns(call, lb),
      fault: { ...ENDLESS, ms: 1000 },
    });
    const verify = always({
      "closing goes first": () => !reaches(BRANCH, ip, 81) && !(reaches(BRANCH, ip) && reaches(OFFICE, ip)),
    });
    await edit(`order-${kind}`, { spec: { ...from(OFFICE), ...ports([80, 81]) } });
    await served(OFFICE, ip, 81).finally(verify);
  });

  test.for(["succeeds", "fails"])(
    "a public IP does not open when its Service drops its ranges to become internal, and that %s",
    async (fate) => {
      const name = `inward-${fate}`;
      const { lb, ip } = await build(name, from(OFFICE));
      const verify = always({ "no outsider gets in": () => !reaches(STRANGER, ip) && !reaches(BRANCH, ip) });
      if (fate === "fails") {
        gce.inject({
          match: (call) => call.method === "forwardingRules.insert" && concerns(call, lb) && /INTERNAL/.test(call.body),
          fault: { kind: "operationFails" },
        });
      }
      await edit(name, { metadata: { annotations: INTERNAL }, spec: { loadBalancerSourceRanges: null } });
      if (fate === "fails") {
        await warned(name, REFUSED);
        await eventually(() => expect(rule(lb)?.IPAddress).toBe(ip));
      } else {
        await eventually(async () => expect(isPublic(await ipOf(name))).toBe(false));
        await served(BRANCH, await ipOf(name));
      }
      verify();
    },
  );

  test("a public IP does not open when its Service drops its ranges to become internal, and is refused", async () => {
    const { ip } = await build("inward-refused", from(OFFICE));
    const verify = always({ "no outsider gets in": () => !reaches(STRANGER, ip) && !reaches(BRANCH, ip) });
    await edit("inward-refused", {
      metadata: { annotations: { ...INTERNAL, [SUBNET]: "absent" } },
      spec: { loadBalancerSourceRanges: null },
    });
    await warned("inward-refused", REFUSED, "absent").finally(verify);
  });
});

describe("while the whole project is in trouble", () => {
  test.for(["FORWARDING_RULES", "STATIC_ADDRESSES"])("sources are narrowed with %s spent", async (quota) => {
    const name = quota.toLowerCase().replace("_", "-");
    const { ip } = await build(name, WIDE);
    gce.project.resourceQuotas.set(quota, 0);
    onTestFinished(() => gce.project.resourceQuotas.clear());
    await edit(name, { spec: { ...from(OFFICE), ...ports([80, 443, 8443]) } });
    await warned(name, REFUSED, quota);
    await shut(BRANCH, ip);
    expect(reaches(OFFICE, ip), "the office is served").toBe(true);
  });

  test("sources are narrowed while every read hangs but those of firewall rules", async () => {
    const built = await Promise.all(KINDS.map(([kind, marks]) => build(`unread-${kind}`, WIDE, marks)));
    const { release } = gce.hold({ match: ({ write, method }) => !write && !/^firewalls|Operations/.test(method) });
    onTestFinished(release);
    for (const [kind] of KINDS) await edit(`unread-${kind}`, { spec: from(OFFICE) });
    for (const { ip } of built) await shut(BRANCH, ip);
  });
});

test("the simulator understood every call", () => expect(gce.rejected).toEqual([]));
