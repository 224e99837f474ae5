import fc from "fast-check";
import { expect, test } from "vitest";
import { ServiceAnnotation } from "../../../src/controllers/load-balancers/annotations.ts";
import { Model, RESERVED } from "./model.ts";
import { paths } from "./situations.ts";

const RUNS = { numRuns: 100, endOnFailure: true };
const NODES = ["r-a/node-1", "r-a/node-2", "r-b/node-3"];
const rarely = <T>(...values: T[]) => fc.constantFrom<T | undefined>(undefined, undefined, undefined, ...values);

/** What decides which IP a Service can have. */
const frontends = fc.record({
  internal: fc.boolean(),
  tier: rarely("Premium", "Standard"),
  subnet: rarely("other"),
  reserved: rarely("by name", "by IP"),
});
const details = fc.record({
  protocol: fc.constantFrom("TCP", "UDP"),
  ports: fc.subarray([53, 80, 81, 443, 8080, 8443, 9000], { minLength: 1 }),
  ranges: fc.subarray(["198.51.100.0/24", "192.0.2.7/32"]),
  sessionAffinity: fc.constantFrom("None", "ClientIP"),
  healthCheckNodePort: rarely(30_001, 30_002),
  globalAccess: rarely("true"),
  share: rarely("true", "true"),
  nodes: fc.subarray(NODES, { minLength: 1 }),
  tags: fc.subarray(["node", "pool"], { minLength: 1 }),
});
const mishaps = rarely<object>({ nodes: [] }, { tags: [] }, { protocol: "SCTP" }, { type: "ClusterIP" });

function wishOf({ internal, tier, subnet, reserved }, { protocol, ports, ranges, nodes, tags, ...rest }: any) {
  const address = RESERVED[internal ? 1 : 0];
  const annotations = {
    [ServiceAnnotation.type]: internal ? "Internal" : undefined,
    [ServiceAnnotation.tier]: tier,
    [ServiceAnnotation.subnet]: subnet,
    [ServiceAnnotation.addresses]: reserved === "by name" ? address.name : undefined,
    [ServiceAnnotation.globalAccess]: rest.globalAccess,
    [ServiceAnnotation.share]: rest.share,
  };
  const spec = {
    type: rest.type ?? "LoadBalancer",
    ports: ports.map((port) => ({ port, protocol })),
    loadBalancerSourceRanges: ranges,
    loadBalancerIP: reserved === "by IP" ? address.address : undefined,
    sessionAffinity: rest.sessionAffinity,
    externalTrafficPolicy: rest.healthCheckNodePort ? "Local" : "Cluster",
    healthCheckNodePort: rest.healthCheckNodePort,
  };
  return { annotations, spec, nodes, tags };
}

/** Which steps are carried out before the next edit arrives. */
const prefixes = fc.array(fc.nat(5), { maxLength: 20, size: "max" });
const settings = fc.tuple(frontends, details).map(([frontend, detail]) => wishOf(frontend, detail));
const anyWishes = fc
  .tuple(frontends, details, mishaps)
  .map(([frontend, detail, mishap]) => wishOf(frontend, { ...detail, ...mishap }));
const histories = fc.array(fc.tuple(anyWishes, prefixes), { minLength: 1, maxLength: 5 });

function play(history, afterEach = (_model: Model) => {}, model = new Model()) {
  for (const [wish, choices] of history) {
    model.wish = wish;
    for (const choice of choices) if (model.step(choice)) afterEach(model);
  }
  return model;
}

test("after any edits, each cut short anywhere, planning ends with the resources of a fresh start", () => {
  fc.assert(
    fc.property(histories, settings, fc.nat(5), (history, wish, choice) => {
      const [model, fresh] = [play(history), new Model()];
      model.wish = fresh.wish = wish;
      model.settle(choice);
      fresh.settle();
      fc.pre(!fresh.plan().problem && !model.plan().problem);
      expect(model.built).toEqual(fresh.built);
      for (const hold of paths.holds) expect(model.built).not.toContain(hold);
      expect(model.plan()).toMatchObject({ steps: [], ips: [model.rule.IPAddress] });
      for (const path of model.built) {
        for (const field of ["members", "allowed", "sourceRanges", "targetTags", "sessionAffinity", "healthChecks"]) {
          expect(model.resources.get(path)[field], `${field} of ${path}`).toEqual(fresh.resources.get(path)[field]);
        }
      }
    }),
    RUNS,
  );
});

test("edits that leave the kind, tier, subnetwork and address alone never let go of the IP", () => {
  const edits = fc.array(fc.tuple(details, prefixes), { minLength: 1, maxLength: 5 });
  fc.assert(
    fc.property(frontends, details, edits, (frontend, first, rest) => {
      const model = new Model();
      model.wish = wishOf(frontend, first);
      model.settle();
      fc.pre(!model.plan().problem);
      const ip = model.rule.IPAddress;
      const isHeld = () => {
        const holders = [...model.resources.values()].map(({ IPAddress, address }) => IPAddress ?? address);
        expect(holders).toContain(ip);
        expect(model.statusIp).toBe(ip);
      };
      const history = rest.map(([detail, choices]) => [wishOf(frontend, detail), choices]);
      play(history, isHeld, model).settle(0, isHeld);
      expect(model.rule.IPAddress).toBe(ip);
    }),
    RUNS,
  );
});

test("no firewall rule is ever without targets, and a forwarding rule is made only behind its source ranges", () => {
  fc.assert(
    fc.property(histories, (history) => {
      let earlier;
      play(history, ({ resources, rule, wish }) => {
        for (const [path, { targetTags }] of resources) {
          if (path.includes("/firewalls/")) expect(targetTags.length, path).toBeGreaterThan(0);
        }
        if (rule && rule !== earlier) {
          const ranges = wish.spec.loadBalancerSourceRanges;
          const { sourceRanges, destinationRanges, disabled } = resources.get(paths.firewall);
          // When the IP moves, the rule is opened to new sources only afterwards.
          if (ranges.length > 0 && !disabled) expect(ranges).toEqual(expect.arrayContaining(sourceRanges));
          expect(destinationRanges).toEqual([rule.IPAddress]);
        }
        earlier = rule;
      });
    }),
    RUNS,
  );
});

test("whenever any edit fails before its new rule exists, the old rule is put back on the old IP", () => {
  fc.assert(
    fc.property(settings, settings, prefixes, (first, second, choices) => {
      const model = new Model();
      model.wish = first;
      model.settle();
      fc.pre(!model.plan().problem);
      const old = model.rule;
      model.wish = second;
      for (const choice of choices) if (model.plan().steps[0]?.stage !== "createRule") model.step(choice);
      model.failure = "it failed";
      model.settle();
      expect(model.rule).toEqual(old);
      expect(model.resources.get(paths.firewall).destinationRanges).toEqual([old.IPAddress]);
      expect(model.built.filter((path) => paths.holds.includes(path))).toEqual([]);
    }),
    RUNS,
  );
});

test("teardown leaves nothing but the user's addresses, whatever the spec says by then", () => {
  fc.assert(
    fc.property(histories, anyWishes, fc.nat(5), (history, wish, choice) => {
      const model = play(history);
      model.wish = { ...wish, spec: { ...wish.spec, type: "ClusterIP" } };
      model.settle(choice);
      expect([...model.resources.values()]).toEqual(RESERVED);
    }),
    RUNS,
  );
});

test("no plan touches an address that the user reserved", () => {
  fc.assert(
    fc.property(histories, (history) => {
      play(history, (model) => {
        const touched = model.plan().steps.filter(({ path }) => path.includes("/addresses/"));
        expect(touched.filter(({ path }) => !paths.holds.includes(path))).toEqual([]);
        expect([...model.resources.values()]).toEqual(expect.arrayContaining(RESERVED));
      });
    }),
    RUNS,
  );
});
