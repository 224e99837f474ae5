import fc from "fast-check";
import { expect, test } from "vitest";
import { contains, overlaps, parseRange } from "../../../src/runtime/ip-range.ts";
import type { Attachment } from "../../../src/controllers/routes/next-hop.ts";
import { planRoutes, type Route, type RoutedNode } from "../../../src/controllers/routes/plan.ts";
import { type RouteEvidence, type HopState, identityOf } from "../../../src/controllers/routes/unused.ts";

const NO_EVIDENCE: RouteEvidence = {
  owners: new Map(),
  deletedNodes: new Set(),
  deletedRoutes: new Set(),
  hops: new Map(),
};
const range = (text: string) => parseRange(text)!;
const policy = { clusterName: "blue", clusterCidrs: [range("10.0.0.0/16"), range("fd00::/48")] };
const vm = (name: string) => ({ project: "p", zone: "z-a", name });
const INSIDE = { kind: "inside", nameable: true, ips: { 4: "10.128.0.2", 6: undefined } } as const;
const node = (uid: string, ...cidrs: string[]) => ({
  name: `${uid}.fqdn`,
  uid,
  createdAtEpochMs: 2000,
  podCidrs: cidrs.map(range),
  vm: vm(uid),
  attachment: INSIDE,
});
const route = (name: string, cidr: string, hop: string, changes = {}) => ({
  name: `blue-${name}`,
  destination: range(cidr),
  nextHop: { ...vm(hop), ...changes },
});
const [A, B, SIX, OUTSIDE] = ["10.0.0.0/24", "10.0.1.0/24", "fd00::/64", "10.9.0.0/24"];
const attached = (attachment: Attachment, cidr = A) => [{ ...node("a", cidr), attachment }];
const GUEST: Attachment = { ...INSIDE, nameable: false };
const APART: Attachment = { kind: "outside", network: "net" };
const toAddress = (ip: string) => [{ ...route("a", A, "a"), nextHop: { ip } }];
const vmNameOf = ({ nextHop }: Route) => ("name" in nextHop ? nextHop.name : undefined);

test.each<[string, RoutedNode[], Route[], string[], string | undefined]>([
  ["a missing route is created", [node("a", A)], [], ["create blue-a"], "pending"],
  ["a route is matched by VM, whatever its name", [node("a", A)], [route("x", A, "a")], [], "routed"],
  ["a project number matches", [node("a", A)], [route("a", A, "a", { project: "12" })], [], "routed"],
  ["another project does not", [node("a", A)], [route("a", A, "a", { project: "q" })], ["delete blue-a"], "pending"],
  ["another zone does not", [node("a", A)], [route("a", A, "a", { zone: "z-b" })], ["delete blue-a"], "pending"],
  ["each family has a name", [node("a", A, SIX)], [], ["create blue-a", "create blue-a-v6"], "pending"],
  ["the first name may hold IPv6", [node("a", A, SIX)], [route("a", SIX, "a")], ["create blue-a-v4"], "pending"],
  ["a wider stale route goes first", [node("a", B)], [route("x", "10.0.0.0/23", "x")], ["delete blue-x"], "pending"],
  ["a stale holder of the name goes first", [node("a", A)], [route("a", B, "a")], ["delete blue-a"], "pending"],
  ["a route wider than the cluster stays", [], [route("x", "10.0.0.0/8", "x")], [], undefined],
  ["a route outside the cluster blocks", [node("a", OUTSIDE)], [route("x", OUTSIDE, "x")], [], "blocked"],
  ["two Nodes with one range get no route", [node("a", A), node("b", A)], [], [], "blocked"],
  ["an unmanaged Node keeps its route", [{ ...node("a", A), vm: undefined }], [route("a", A, "x")], [], undefined],
  ["a Node with no pod CIDR is left alone", [node("a")], [], [], undefined],
  ["a route to the VM's address matches", attached(GUEST), toAddress("10.128.0.2"), [], "routed"],
  ["a route to its former address goes", attached(GUEST), toAddress("10.128.0.3"), ["delete blue-a"], "pending"],
  [
    "a route to an address stays while the VM is unread",
    attached({ kind: "unread" }),
    toAddress("10.128.0.3"),
    [],
    "unknown",
  ],
  [
    "a route to an address stays while the VM is missing",
    attached({ kind: "gone" }),
    toAddress("10.128.0.3"),
    [],
    "unknown",
  ],
  ["a route that names the VM needs no reading", attached({ kind: "unread" }), [route("a", A, "a")], [], "routed"],
  ["a new route waits for a reading", attached({ kind: "unread" }), [], [], "unknown"],
  ["a missing VM gets no route", attached({ kind: "gone" }), [], [], "blocked"],
  ["a VM with no address of the family gets no route", attached(GUEST, SIX), [], [], "blocked"],
  [
    "a VM that has left the network loses its route",
    attached(APART),
    [route("a", A, "a")],
    ["delete blue-a"],
    "blocked",
  ],
])("%s", (_, nodes, routes, actions, state) => {
  const plan = planRoutes(nodes, routes, policy, NO_EVIDENCE);
  expect(plan.actions.map((action) => `${action.kind} ${action.route.name}`)).toEqual(actions);
  expect(plan.nodes.get("a")?.state).toBe(state);
});

const hop = (state: HopState, name = "x") => ({ hops: new Map([[`blue-${name}`, state]]) });
const madeAt = (createdAtEpochMs: number) => [{ ...route("x", B, "a"), createdAtEpochMs }];
const X = route("x", A, "x");
const X_SIX = route("x-v6", SIX, "x");
const X_DELETED = { deletedNodes: new Set(["x"]) };

test.each<[string, RoutedNode[], Route[], Partial<RouteEvidence>, string[]]>([
  ["a Node that the list lacks", [node("a", B)], [X], hop("running"), ["keep"]],
  ["a VM that could not be read", [], [X], hop("unknown"), ["keep"]],
  ["a range wanted by a Node without a VM", attached({ kind: "gone" }), [X], hop("running"), ["keep"]],
  ["a VM with a Node from a backup", [node("a", A)], madeAt(3000), hop("running"), ["keep"]],
  ["a VM that has registered again", [node("a", A)], madeAt(1000), hop("running"), ["delete"]],
  ["a deleted Node's range outside the cluster's", [], [route("x", OUTSIDE, "x")], X_DELETED, ["delete"]],
  [
    "a route adopted by a Node that the list lacks",
    [],
    [X],
    { ...X_DELETED, owners: new Map([[X.name, "y"]]) },
    ["unread"],
  ],
  ["a route that came back", [node("a", A)], [X], { deletedRoutes: new Set([identityOf(X)]) }, ["cameBack"]],
  ["both routes of a stopped VM", [], [X, X_SIX], hop("stopped", "x-v6"), ["unread", "delete"]],
  ["a lone IPv6 route to a stopped VM", [], [X_SIX], hop("stopped", "x-v6"), ["keep"]],
  ["a lone IPv6 route in a Node's way", [node("a", A, SIX)], [X_SIX], {}, ["delete"]],
  ["a neighbour's IPv6 route", [node("a", A, SIX)], [route("x", OUTSIDE, "x"), X_SIX], hop("gone", "x-v6"), []],
  ["a lone route where IPv6 comes first", [node("a", "fd01::/64", A)], [route("x", SIX, "x")], hop("gone"), ["delete"]],
])("unused under an IPv4-only cluster CIDR: %s", (_, nodes, routes, evidence, fates) => {
  const ipv4Only = { ...policy, clusterCidrs: [range("10.0.0.0/16")] };
  const { unused } = planRoutes(nodes, routes, ipv4Only, { ...NO_EVIDENCE, ...evidence });
  expect(unused.map(({ fate }) => fate)).toEqual(fates);
});

const uid = fc.constantFrom("a", "b", "c", "d");
const four = fc.constantFrom(A, B, "10.0.2.0/24", "10.0.0.0/23", OUTSIDE);
const six = fc.constantFrom(SIX, "fd00:0:0:1::/64", "fd99::/64");
const anyNodes = fc.uniqueArray(
  fc
    .tuple(
      uid,
      fc.tuple(four, six).chain((both) => fc.shuffledSubarray(both)),
      fc.nat(4),
    )
    .map(([id, cidrs, roll]): RoutedNode => ({ ...node(id, ...cidrs), vm: roll ? vm(id) : undefined })),
  { selector: (each) => each.uid, maxLength: 4 },
);
const anyRoutes = fc.uniqueArray(
  fc
    .tuple(uid, fc.constantFrom("", "-v4", "-v6"), fc.oneof(four, six), uid)
    .map(([id, suffix, cidr, hop]) => route(id + suffix, cidr, hop)),
  { selector: (each) => each.name, maxLength: 8 },
);

test("plans converge in any order, and delete only what is ours and unneeded", () => {
  fc.assert(
    fc.property(anyNodes, anyRoutes, fc.infiniteStream(fc.nat()), (nodes, initial, picks) => {
      let routes: Route[] = initial;
      const holders = ({ destination }: Route) =>
        nodes.filter(({ podCidrs }) => podCidrs.some(({ text }) => text === destination.text));
      const inCluster = ({ destination }: Route) => policy.clusterCidrs.some((cidr) => contains(cidr, destination));
      const uidOf = ({ name }: Route) => name.split("-")[1];
      const ours = (each: Route) =>
        routes.some((one) => uidOf(one) === uidOf(each) && inCluster(one)) ||
        nodes.some((one) => one.uid === uidOf(each) && one.vm && one.podCidrs.length > 0);
      const deletable = (each: Route) =>
        ours(each) && holders(each).every((holder) => holder.vm && holder.vm.name !== vmNameOf(each));
      const evidence = { ...NO_EVIDENCE, hops: new Map(initial.map(({ name }) => [name, "gone"] as const)) };

      let plan = planRoutes(nodes, routes, policy, evidence);
      for (let step = 0; plan.actions.length > 0; step++) {
        expect(step).toBeLessThan(initial.length + 2 * nodes.length);
        expect(new Set(plan.actions.map((action) => action.route.name)).size).toBe(plan.actions.length);
        const { kind, route: subject } = plan.actions[picks.next().value % plan.actions.length]!;
        const inTheWay = routes.filter(
          (each) => each.name === subject.name || (deletable(each) && overlaps(each.destination, subject.destination)),
        );
        expect(kind === "delete" ? deletable(subject) : inTheWay.length === 0).toBe(true);
        routes = kind === "delete" ? routes.filter((each) => each !== subject) : [...routes, subject];
        plan = planRoutes(nodes, routes, policy, evidence);
      }

      expect(routes.filter(deletable)).toEqual([]);
      for (const each of nodes.filter((one) => one.vm && one.podCidrs.length > 0)) {
        const routed = each.podCidrs.every(({ text }) =>
          routes.some((one) => one.destination.text === text && vmNameOf(one) === each.uid),
        );
        expect(plan.nodes.get(each.uid)?.state).toBe(routed ? "routed" : "blocked");
      }
    }),
    { numRuns: 500 },
  );
});
