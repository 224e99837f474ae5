import { expect, test } from "vitest";
import { planLoadBalancer } from "../../../src/controllers/load-balancers/plan/plan.ts";
import { INTERNAL } from "./scenes.ts";
import { backendsOf, situationOf } from "./situations.ts";

const service = { metadata: { annotations: INTERNAL }, spec: { type: "LoadBalancer", ports: [{ port: 80 }] } };
const nodes = (count: number) => Array.from({ length: count }, (_, index) => `r-a/node-${1000 + index}`);
const planFor = (count: number) => planLoadBalancer(situationOf(service, { backends: backendsOf(nodes(count)) }));

test("a zone of over 1000 Nodes fills its group with the first 1000", () => {
  expect(planFor(1001).steps.flatMap((step) => (step.kind === "addMembers" ? step.members : []))).toEqual(nodes(1000));
});

test("the 251st backend of an internal load balancer brings a warning", () => {
  expect(planFor(250).warnings()).toEqual([]);
  expect(planFor(251).warnings()).toMatchObject([
    { reason: "TooManyBackends", message: expect.stringContaining("250") },
  ]);
});
