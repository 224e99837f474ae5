import fc from "fast-check";
import { expect, test } from "vitest";
import { type Fate, MemoryCluster } from "./memory-cluster.ts";

const [FIRST, SECOND] = ["10.8.0.0/24", "10.8.1.0/24"];

/** A running allocator, with Node "a" joined and its writes meeting `fate`. */
async function withNodeA(fate: Fate, ...clusterCidrs: string[]) {
  const cluster = new MemoryCluster(clusterCidrs);
  await cluster.restart();
  cluster.fateOf = (name) => (name === "a" ? fate : "ok");
  cluster.join("a");
  await cluster.settle();
  return cluster;
}

test("a block whose writes keep failing goes to no other Node", async () => {
  const cluster = await withNodeA("late", FIRST);
  await cluster.wait(5);
  cluster.join("b");
  await cluster.wait();
  cluster.deliverLate();
  expect([cluster.cidrs("a"), cluster.cidrs("b")]).toEqual([[FIRST], undefined]);
  expect(new Set(cluster.reasons)).toEqual(new Set(["a CIDRAssignmentFailed", "b CIDRNotAvailable"]));
});

test("a Node deleted before its write is not retried, and its block is free", async () => {
  const cluster = await withNodeA("failed", FIRST);
  cluster.delete("a");
  await cluster.wait(5);
  expect(cluster.writes).toBe(1);
  cluster.join("b");
  await cluster.settle();
  expect(cluster.cidrs("b")).toEqual([FIRST]);
});

test("the first family loses no block while the second is exhausted", async () => {
  const cluster = await withNodeA("ok", "10.8.0.0/23", "fd00::/64");
  cluster.join("b");
  await cluster.wait(5);
  cluster.delete("a");
  await cluster.settle();
  expect(cluster.cidrs("b")).toEqual([SECOND, "fd00::/64"]);
});

test("a deletion seen only at a relist frees the block", async () => {
  const cluster = await withNodeA("ok", FIRST);
  cluster.relist();
  cluster.delete("a");
  cluster.join("b");
  await cluster.wait();
  expect(cluster.cidrs("b")).toEqual([FIRST]);
});

test.each([
  ["keeps the block that it has", "ok", undefined],
  ["gives up a block that it was only promised", "late", [FIRST]],
] as const)("a Node that opts out %s", async (_, fate, expected) => {
  const cluster = await withNodeA(fate, FIRST);
  cluster.join("b");
  await cluster.settle();
  cluster.optOut("a");
  await cluster.settle();
  cluster.deliverLate();
  expect([cluster.cidrs("a"), cluster.cidrs("b")]).toEqual([expected ? undefined : [FIRST], expected]);
});

test("a promised block that another allocator takes is replaced, and the other family's is kept", async () => {
  const cluster = await withNodeA("late", "10.8.0.0/23", "fd00::/64");
  cluster.join("other", [FIRST]);
  cluster.fateOf = () => "ok";
  await cluster.wait();
  expect(cluster.cidrs("a")).toEqual([SECOND, "fd00::/64"]);
});

test("a Node whose promised block was taken gets it as soon as the taker goes", async () => {
  const cluster = await withNodeA("failed", FIRST);
  cluster.join("other", [FIRST]);
  cluster.fateOf = () => "ok";
  await cluster.wait();
  expect(cluster.cidrs("a")).toBeUndefined();
  cluster.delete("other");
  await cluster.settle();
  expect(cluster.cidrs("a")).toEqual([FIRST]);
});

test("a new leader gives out nothing while an outage keeps it from fencing off a late write", async () => {
  const cluster = await withNodeA("late", "10.8.0.0/23");
  cluster.join("b");
  cluster.delete("b");
  await cluster.restart();
  await cluster.wait(10);
  cluster.join("c");
  await cluster.wait();
  expect(cluster.cidrs("c")).toBeUndefined();
  cluster.deliverLate();
  await cluster.wait();
  expect([cluster.cidrs("a"), cluster.cidrs("c")]).toEqual([[FIRST], [SECOND]]);
});

const name = fc.constantFrom(..."abcdef");
const step = fc.oneof(
  { weight: 4, arbitrary: fc.tuple(fc.constant("join"), name) },
  fc.tuple(fc.constant("delete"), name),
  fc.tuple(fc.constant("optOut"), name, fc.boolean()),
  fc.tuple(fc.constant("deliverLate"), fc.nat(5)),
  fc.tuple(fc.constant("wait"), fc.integer({ min: 1, max: 5 })),
  fc.tuple(fc.constantFrom("relist", "restart", "restart", "lag")),
);

test("no history gives one block to two Nodes, changes a Node's block or leaks one", async () => {
  const ranges = fc.constantFrom(["10.8.0.0/22"], ["10.8.0.0/22", "fd00::/61"], ["fd00::/62", "10.8.0.0/21"]);
  const fates = fc.array(fc.constantFrom<Fate>("ok", "failed", "uncertain", "late", "late"), { minLength: 1 });
  const steps = fc.array(step, { maxLength: 50, size: "max" });
  await fc.assert(
    fc.asyncProperty(ranges, fates, steps, async (clusterCidrs, script, history) => {
      const cluster = new MemoryCluster(clusterCidrs);
      const given = new Map<string, string[]>();
      const check = () => {
        const served = [...cluster.nodes.values()].filter(({ spec }) => spec.podCIDRs);
        const blocks = served.flatMap(({ spec }) => spec.podCIDRs);
        expect(blocks).toEqual([...new Set(blocks)]);
        for (const { metadata, spec } of served) {
          expect(spec.podCIDRs).toEqual(given.get(metadata.uid) ?? spec.podCIDRs);
          given.set(metadata.uid, spec.podCIDRs);
        }
        return served.length;
      };
      cluster.fateOf = () => script[cluster.writes % script.length]!;
      await cluster.restart();
      for (const [action, ...args] of history) {
        if (action === "lag") cluster.watchLags = !cluster.watchLags;
        else await (cluster[action] as any)(...args);
        await cluster.settle();
        check();
      }

      // With the faults over and more Nodes than blocks, a leak shows as an unused block.
      cluster.fateOf = () => "ok";
      cluster.watchLags = false;
      for (const extra of "wxyz") cluster.join(extra);
      await cluster.wait(4);
      expect(check()).toBe(4);
    }),
    { numRuns: 400 },
  );
});

test("after a restore, a reservation from a lost version still ends", async () => {
  const cluster = await withNodeA("failed", FIRST);
  const restore = cluster.backUp();
  for (let edits = 0; edits < 10; edits++) cluster.optOut("a", false);
  await cluster.wait();
  restore();
  await cluster.wait();
  cluster.optOut("a");
  cluster.join("b");
  await cluster.wait();
  expect(cluster.cidrs("b")).toEqual([FIRST]);
});

test("after a restore, a block goes back to the Node that had it, and no overlap is reported", async () => {
  const cluster = await withNodeA("ok", FIRST);
  cluster.join("b");
  await cluster.wait();
  const restore = cluster.backUp();
  cluster.delete("a");
  await cluster.wait();
  expect(cluster.cidrs("b")).toEqual([FIRST]);
  restore();
  await cluster.wait(2);
  expect([cluster.cidrs("a"), cluster.cidrs("b")]).toEqual([[FIRST], undefined]);
  expect(cluster.reasons).not.toContain("a CIDROverlap");
});
