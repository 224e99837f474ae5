import type { V1Node } from "@kubernetes/client-node";
import { type ObjectView, WatchCache } from "../src/kube/watch-cache.ts";
import { Annotation, TaintKey } from "../src/kube/well-known.ts";
import { createRuntime } from "../src/runtime/runtime.ts";
import { NODES } from "../sandbox/kube/admin.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

interface Named {
  readonly name: string;
}

interface View extends ObjectView, Named {
  readonly initialised: boolean;
  readonly routed: boolean;
  readonly instanceId: string | undefined;
}

/** Notes when something first happens to each Node. It ends with the sandbox. */
export interface NodeWatch {
  /** When it happened to the last of these, on the clock of `performance.now()`. */
  all(nodes: readonly Named[]): Promise<number>;
  has(node: Named): boolean;
  /** Fails if it happened to any other Node. */
  expectOnly(nodes: readonly Named[]): void;
}

export function isInitialised(node: V1Node | undefined): boolean {
  const { providerID, taints = [] } = node?.spec ?? {};
  return Boolean(providerID) && !taints.some(({ key }) => key === TaintKey.uninitialized);
}

export function watchInitialised(sandbox: Sandbox): Promise<NodeWatch> {
  return watchNodes(sandbox, "initialised", (current) => current?.initialised === true);
}

/** `ids` holds VM ids by Node name, and may be filled later. */
export function watchInitialisedAs(sandbox: Sandbox, ids: ReadonlyMap<string, string>): Promise<NodeWatch> {
  return watchNodes(
    sandbox,
    "initialised",
    (current) => current?.initialised === true && ids.has(current.name) && current.instanceId === ids.get(current.name),
  );
}

export function watchRouted(sandbox: Sandbox): Promise<NodeWatch> {
  return watchNodes(sandbox, "routed", (current) => current?.routed === true);
}

export function watchDeleted(sandbox: Sandbox): Promise<NodeWatch> {
  return watchNodes(sandbox, "deleted", (current) => current === undefined);
}

async function watchNodes(
  { admin }: Sandbox,
  outcome: string,
  happened: (current: View | undefined) => boolean,
): Promise<NodeWatch> {
  const times = new Map<string, number>();
  const waiting = new Map<string, (at: number) => void>();
  const cache = new WatchCache(admin.client, { path: NODES, project }, createRuntime());
  cache.changes.add((current, previous) => {
    const name = (current ?? previous)?.name ?? "";
    if (times.has(name) || !happened(current)) return;
    const now = performance.now();
    times.set(name, now);
    waiting.get(name)?.(now);
  });
  cache.run(admin.signal).catch(() => {}); // It retries until the sandbox closes.
  await cache.synced(admin.signal);

  return {
    async all(nodes) {
      const each = nodes.map(
        async ({ name }) => times.get(name) ?? new Promise<number>((resolve) => waiting.set(name, resolve)),
      );
      return Math.max(...(await Promise.all(each)));
    },
    has: ({ name }) => times.has(name),
    expectOnly(nodes) {
      const expected = new Set(nodes.map(({ name }) => name));
      const wrong = [...times.keys()].find((name) => !expected.has(name));
      if (wrong) throw new Error(`The Node ${wrong} was wrongly ${outcome}.`);
    },
  };
}

function project(node: V1Node): View {
  const { name = "", uid = "", resourceVersion = "" } = node.metadata ?? {};
  const network = node.status?.conditions?.find(({ type }) => type === "NetworkUnavailable");
  const instanceId = node.metadata?.annotations?.[Annotation.instanceId];
  return {
    name,
    uid,
    resourceVersion,
    instanceId,
    initialised: isInitialised(node),
    routed: network?.status === "False",
  };
}
