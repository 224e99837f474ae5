import { describe, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { BRANCH, from, guardedScenes, isPublic, OFFICE, REFUSED, STRANGER, SUBNET, TIER, TYPE } from "./guards.ts";
import { BALANCING, INTERNAL, ports } from "./scenes.ts";

const sandbox = await useSandbox();
const { gce } = sandbox;
const { always, annotate, build, create, edit, ipOf, reaches, rule, served, shut, warned, ...scene } =
  guardedScenes(sandbox);
await Promise.all([scene.setClusterId(), scene.joinNodes(1)]);
await sandbox.startManager(BALANCING);
await scene.warmUp();

const IGNORED = "LoadBalancerAnnotationIgnored";
const OLD_TYPE = "cloud.google.com/load-balancer-type";
const RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges";
const GLOBAL_ACCESS = "networking.gke.io/internal-load-balancer-allow-global-access";
const SHARE = "cloud.google.com/load-balancer-backend-share";
const OFFICE_RANGE = "10.1.0.0/24";

let services = 0;
const newName = () => `web-${services++}`;

async function expectRefused(annotations: object, ...texts: string[]) {
  const name = newName();
  const lb = await create(name, {}, annotations);
  await eventually(async () => expect(rule(lb) ?? (await scene.eventsOf(name))[0]).toBeDefined());
  expect(scene.writesTo(lb)).toEqual([]);
  await warned(name, REFUSED, ...texts);
  expect(scene.ownedBy(lb)).toEqual([]);
  return name;
}

/** Builds a load balancer, edits its annotations, and adds a port to show that it is still maintained. */
async function expectKept(before: object, after: object, ...texts: string[]) {
  const name = newName();
  const { lb, ip } = await build(name, {}, before);
  const outsiders = [STRANGER, BRANCH].filter((source) => !reaches(source, ip));
  const verify = always({
    "it keeps its IP": () => scene.holds(lb, ip) && (rule(lb)?.IPAddress ?? ip) === ip,
    "it admits no new source": () => outsiders.every((source) => !reaches(source, rule(lb)?.IPAddress)),
  });
  await edit(name, { metadata: { annotations: after }, spec: ports([80, 81]) });
  await eventually(() => expect(reaches(OFFICE, rule(lb)?.IPAddress, 81), "the new port is served").toBe(true)).finally(
    verify,
  );
  if (texts.length > 0) await warned(name, IGNORED, ...texts);
  expect(await ipOf(name)).toBe(ip);
}

describe.concurrent("values", () => {
  test.for([
    { [TYPE]: "INTERNAL" },
    { [TYPE]: "Internal " },
    { [TYPE]: "\tinternal\n" },
    { [OLD_TYPE]: " INTERNAL" },
    { [TYPE]: "", [OLD_TYPE]: "Internal" },
    { [TYPE]: " ", [OLD_TYPE]: "Internal" },
  ])("a new Service with %j is internal", async (annotations) => {
    const name = newName();
    const lb = await create(name, {}, annotations);
    const verify = always({ "no stranger gets in": () => !reaches(STRANGER, rule(lb)?.IPAddress) });
    await served(OFFICE, await ipOf(name));
    verify();
  });

  test.for(["EXTERNAL", " external "])("a new Service of type %j is public", async (type) => {
    await served(STRANGER, (await build(newName(), {}, { [TYPE]: type })).ip);
  });

  test.for([
    [TYPE, "Interal"],
    [TYPE, "Private"],
    [TYPE, "true"],
    [TYPE, "Internal,External"],
    [OLD_TYPE, "Intenral"],
    [TIER, "Standrad"],
  ] as const)("a new Service with %s: %s is refused", async ([key, value]) => {
    await expectRefused({ [key]: value }, key, value);
  });

  test("a misspelt type is refused although the old key beside it says External", async () => {
    await expectRefused({ [TYPE]: "Interal", [OLD_TYPE]: "External" }, TYPE, "Interal");
  });

  test.for([
    [{ [TIER]: "STANDARD" }, { networkTier: "STANDARD" }],
    [{ [TIER]: " standard " }, { networkTier: "STANDARD" }],
    [{ ...INTERNAL, [GLOBAL_ACCESS]: "True" }, { allowGlobalAccess: true }],
    [{ ...INTERNAL, [GLOBAL_ACCESS]: " TRUE " }, { allowGlobalAccess: true }],
    [{ ...INTERNAL, [SHARE]: "True " }, { backendService: expect.stringContaining("-internal-tcp-") }],
  ] as const)("case and spaces are forgiven in %j", async ([annotations, fields]) => {
    const lb = await create(newName(), {}, annotations);
    await eventually(() => expect(rule(lb)).toMatchObject(fields));
  });

  test.for([{ [TYPE]: "INTERNAL" }, { [TYPE]: "Internal " }, { [TYPE]: "", [OLD_TYPE]: "Internal" }])(
    "an internal load balancer stays as it is under %j",
    (annotations) => expectKept(INTERNAL, annotations),
  );

  test.for([
    ["EXTERNAL", "External"],
    ["External ", "External"],
    ["", TYPE],
  ] as const)("the type %j does not make an internal load balancer public", ([type, advice]) =>
    expectKept(INTERNAL, { [TYPE]: type }, advice),
  );

  test.for(["INTERNAL", " Internal"])("the type %j does not cost a public load balancer its IP", (type) =>
    expectKept({ [RANGES]: OFFICE_RANGE }, { [TYPE]: type }, "Internal"),
  );

  test("a public load balancer that is kept despite its type is not opened when its ranges go", () =>
    expectKept({ [RANGES]: OFFICE_RANGE }, { [TYPE]: "INTERNAL", [RANGES]: null }, "Internal"));

  test("an inexact tier does not cost a load balancer its IP", () =>
    expectKept({}, { [TIER]: "STANDARD" }, "Standard"));

  test.for([
    ["an internal", INTERNAL],
    ["a public", { [RANGES]: OFFICE_RANGE }],
  ] as const)("%s load balancer goes on serving the same sources when its type is misspelt", async ([, before]) => {
    const name = newName();
    const { lb, ip } = await build(name, {}, before);
    const verify = always({
      "it serves": () => reaches(OFFICE, ip),
      "no stranger gets in": () => !reaches(STRANGER, rule(lb)?.IPAddress),
    });
    await annotate(name, { [TYPE]: "Interal", [RANGES]: null });
    await warned(name, REFUSED, TYPE, "Interal").finally(verify);
  });

  test("the exact spelling changes the kind after an inexact one did not", async () => {
    const { lb } = await build("converted", {}, INTERNAL);
    await annotate("converted", { [TYPE]: "EXTERNAL" });
    await warned("converted", IGNORED, "External");
    await annotate("converted", { [TYPE]: "External" });
    await eventually(async () => expect(isPublic(await ipOf("converted"))).toBe(true));
    await served(STRANGER, rule(lb).IPAddress);
  });
});

describe.concurrent("keys", () => {
  test.for([
    "cloud.google.com/load-balancer-source-ranges",
    "networking.gke.io/load-balancer-source-ranges",
    "service.kubernetes.io/load-balancer-source-ranges",
    "service.beta.kubernetes.io/load-balancer-source-range",
    "service.beta.kubernetes.io/loadbalancer-source-ranges",
    "service.beta.kubernetes.io/load-balancer-soruce-ranges",
    "loadBalancerSourceRanges",
  ])("%s stops a new load balancer, and the Warning gives the key for source ranges", async (key) => {
    await expectRefused({ [key]: OFFICE_RANGE }, key, RANGES);
  });

  test.for([
    ["service.beta.kubernetes.io/gcp-load-balancer-type", "Internal"],
    ["service.beta.kubernetes.io/gce-load-balancer-internal", "true"],
    ["networking.gke.io/loadbalancer-type", "Internal"],
    ["networking.gke.io/load-balancer-tpye", "Internal"],
    ["networking.gke.io/Load-Balancer-Type", "Internal"],
    ["networking.gke.io/load_balancer_type", "internal"],
    ["networking.gke.com/load-balancer-type", "Internal"],
    ["load-balancer-type", "Internal"],
    [SUBNET, "subnet"],
    [GLOBAL_ACCESS, "true"],
  ] as const)(
    "%s: %s alone stops a new load balancer, and the Warning gives the key for the type",
    async ([key, value]) => {
      await expectRefused({ [key]: value }, key, TYPE);
    },
  );

  test("a Service is built once its key is corrected", async () => {
    const key = "cloud.google.com/load-balancer-source-ranges";
    const name = await expectRefused({ [key]: OFFICE_RANGE }, RANGES);
    await annotate(name, { [key]: null, [RANGES]: OFFICE_RANGE });
    const ip = await ipOf(name);
    await served(OFFICE, ip);
    expect(reaches(STRANGER, ip)).toBe(false);
  });

  test.for([
    [
      { [RANGES]: OFFICE_RANGE },
      { [RANGES]: null, "cloud.google.com/load-balancer-source-ranges": OFFICE_RANGE },
      RANGES,
    ],
    [{ ...INTERNAL, [RANGES]: OFFICE_RANGE }, { [RANGES]: null, [RANGES.slice(0, -1)]: OFFICE_RANGE }, RANGES],
    [{}, { "cloud.google.com/load-balancer-source-ranges": OFFICE_RANGE }, RANGES],
    [INTERNAL, { [TYPE]: null, "networking.gke.io/loadbalancer-type": "Internal" }, TYPE],
    [{ ...INTERNAL, [SUBNET]: "subnet" }, { [TYPE]: null }, TYPE],
    [
      { [RANGES]: OFFICE_RANGE },
      { [RANGES]: null, "service.beta.kubernetes.io/gcp-load-balancer-type": "Internal" },
      TYPE,
    ],
  ] as const)("a load balancer with %j is kept, no wider and with a Warning, after %j", ([before, after, right]) =>
    expectKept(before, after, right),
  );

  test("a load balancer that is kept despite a key can still be narrowed", async () => {
    const { ip } = await build("narrowed", from(OFFICE, BRANCH));
    await edit("narrowed", { metadata: { annotations: { "load-balancer-type": "Internal" } }, spec: from(OFFICE) });
    await shut(BRANCH, ip);
    await served(OFFICE, ip);
  });

  test.for([
    [{}, { [RANGES]: OFFICE_RANGE, "cloud.google.com/load-balancer-source-ranges": OFFICE_RANGE }],
    [from(OFFICE), { "cloud.google.com/load-balancer-source-ranges": OFFICE_RANGE }],
    [{}, { ...INTERNAL, "service.beta.kubernetes.io/gcp-load-balancer-type": "Internal" }],
    [{}, { [OLD_TYPE]: "Internal", [GLOBAL_ACCESS]: "true" }],
    [from(OFFICE), { [TYPE]: "External", [SUBNET]: "subnet" }],
  ] as const)("a doubtful key is harmless beside the right setting, as in %j with %j", async ([spec, annotations]) => {
    const { ip } = await build(newName(), spec, annotations);
    expect([reaches(OFFICE, ip), reaches(STRANGER, ip)]).toEqual([true, false]);
  });

  test.for(
    Object.entries({
      AWS: {
        "service.beta.kubernetes.io/aws-load-balancer-type": "nlb",
        "service.beta.kubernetes.io/aws-load-balancer-internal": "true",
        "service.beta.kubernetes.io/aws-load-balancer-scheme": "internal",
      },
      Azure: {
        "service.beta.kubernetes.io/azure-load-balancer-internal": "true",
        "service.beta.kubernetes.io/azure-load-balancer-internal-subnet": "apps",
        "service.beta.kubernetes.io/azure-allowed-ip-ranges": OFFICE_RANGE,
      },
      "other clouds": {
        "service.beta.kubernetes.io/openstack-internal-load-balancer": "true",
        "service.beta.kubernetes.io/oci-load-balancer-internal": "true",
        "service.beta.kubernetes.io/do-loadbalancer-type": "REGIONAL",
        "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type": "intranet",
        "oci.oraclecloud.com/load-balancer-type": "lb",
        "load-balancer.hetzner.cloud/type": "lb11",
      },
      GKE: {
        "cloud.google.com/neg": '{"ingress":true}',
        "cloud.google.com/backend-config": '{"default":"web"}',
        "cloud.google.com/app-protocols": '{"http":"HTTP"}',
        "networking.gke.io/weighted-load-balancing": "pods-per-node",
        "networking.gke.io/load-balancer-subnet": "subnet",
      },
    }),
  )("the real keys of %s are harmless", async ([, annotations]) => {
    const name = newName();
    await served(STRANGER, (await build(name, {}, annotations)).ip);
    expect((await scene.eventsOf(name)).filter(({ reason }) => [IGNORED, REFUSED].includes(reason))).toEqual([]);
  });
});

test("the simulator understood every call", () => expect(gce.rejected).toEqual([]));
