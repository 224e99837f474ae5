import { expect, test } from "vitest";
import { pathsOf } from "../../../src/controllers/load-balancers/names.ts";
import { planLoadBalancer } from "../../../src/controllers/load-balancers/plan/plan.ts";
import { projectService } from "../../../src/controllers/load-balancers/services.ts";
import { parseSpec } from "../../../src/controllers/load-balancers/spec.ts";
import { CLUSTER_ID, INTERNAL } from "./scenes.ts";

test("a zone of over 1000 Nodes fills its group with the first 1000, and warns", () => {
  const zone = "us-central1-a";
  const network = { project: "p", name: "net", path: "projects/p/global/networks/net" };
  const place = { project: "p", region: "us-central1", zones: [zone], network, clusterId: CLUSTER_ID };
  const service = projectService({
    metadata: { uid: "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c", annotations: INTERNAL },
    spec: { type: "LoadBalancer", ports: [{ port: 80 }] },
  });
  const all = Array.from({ length: 1001 }, (_, index) => `${zone}/node-${1000 + index}`);
  const members = new Map(all.map((member) => [member, "1"]));
  const { steps, warnings } = planLoadBalancer({
    service,
    spec: parseSpec(service.wishes),
    place,
    paths: pathsOf(place, service.uid),
    backends: { members, leftAlone: new Set(), unread: false, tags: ["node"], derivedTags: true, untagged: [] },
    subnet: { legacyNetwork: false, path: "projects/p/regions/us-central1/subnetworks/subnet" },
    managesFirewalls: true,
    addresses: [],
    lostIp: undefined,
    existing: () => undefined,
    wantedByOthers: () => false,
    isUnusable: () => false,
  });
  expect(steps.flatMap((step) => (step.kind === "addMembers" ? step.members : []))).toEqual(all.slice(0, 1000));
  expect(warnings).toMatchObject([{ reason: "TooManyBackends", message: expect.stringContaining(zone) }]);
});
