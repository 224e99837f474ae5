import { setImmediate } from "node:timers/promises";
import { parseCidr } from "../../../src/runtime/cidr.ts";
import { RangeAllocator } from "../../../src/controllers/pod-cidrs/range-allocator.ts";
import { Fleet } from "../../../src/fleet/fleet.ts";
import { KubeError } from "../../../src/kube/errors.ts";
import { createNodeCache } from "../../../src/kube/nodes.ts";
import { abortable } from "../../../src/runtime/abort.ts";
import { createRuntime } from "../../../src/runtime/runtime.ts";

/** "uncertain" lands but reports a failure; "late" reports a failure and lands at `deliverLate`. */
export type Fate = "ok" | "failed" | "uncertain" | "late";

/** The real allocator and Node cache over a few Nodes in memory, with time and each write's fate in the test's hands. */
export class MemoryCluster {
  readonly nodes = new Map<string, any>();
  readonly reasons: string[] = [];
  fateOf: (name: string, patch: any) => Fate = () => "ok";
  writes = 0;
  watchLags = false;
  #version = 0;
  #now = 0;
  #timers = new Set<() => void>();
  #late: (() => unknown)[] = [];
  #log: { version: number; line: string }[] = [];
  #watch: { from: number; onLine(line: string): void; fail(error: Error): void } | undefined;
  #life = new AbortController();

  constructor(readonly clusterCidrs: string[]) {}

  cidrs = (name: string): string[] | undefined => this.nodes.get(name)?.spec.podCIDRs;

  join(name: string, podCIDRs?: string[]) {
    if (!this.nodes.has(name)) this.#store({ metadata: { name, uid: `uid-${this.#version}` }, spec: { podCIDRs } });
  }

  delete(name: string) {
    if (this.nodes.has(name)) this.#store(this.nodes.get(name), "DELETED");
  }

  optOut(name: string, value = true) {
    const node = this.nodes.get(name);
    if (node) this.#store({ ...node, metadata: { ...node.metadata, labels: { "gce-ccm.io/unmanaged": `${value}` } } });
  }

  deliverLate(index = 0) {
    this.#late.splice(index % this.#late.length, 1)[0]?.();
  }

  /** Returns the function that takes the Nodes and their versions back to now. */
  backUp() {
    const [nodes, version] = [new Map(this.nodes), this.#version];
    return () => {
      this.nodes.clear();
      for (const [name, node] of nodes) this.nodes.set(name, node);
      [this.#version, this.#log, this.#late] = [version, [], []];
      this.relist();
    };
  }

  relist() {
    this.#watch?.fail(new KubeError("expired", "too old"));
    this.#watch = undefined;
  }

  /** Runs all that needs no time to pass. */
  async settle() {
    await setImmediate();
    while (this.#watch && !this.watchLags) {
      const watch = this.#watch;
      const next = this.#log.find(({ version }) => version > watch.from);
      if (!next) return;
      watch.from = next.version;
      watch.onLine(next.line);
      await setImmediate();
    }
  }

  /** Lets every timer fire, this many times over. */
  async wait(rounds = 1) {
    for (let round = 0; round < rounds; round++) {
      await this.settle();
      this.#now += 60_000;
      const due = this.#timers;
      this.#timers = new Set();
      for (const fire of due) fire();
      await this.settle();
    }
  }

  async restart() {
    this.#life.abort();
    this.#watch = undefined;
    const { signal } = (this.#life = new AbortController());
    const after = (_ms: number, fire: () => void) => {
      this.#timers.add(fire);
      return () => void this.#timers.delete(fire);
    };
    const sleep = (ms: number) => abortable(new Promise<void>((resolve) => after(ms, resolve)), signal);
    const runtime = createRuntime({ clock: { now: () => this.#now, after, sleep } });
    const list = () => ({ metadata: { resourceVersion: `${this.#version}` }, items: [...this.nodes.values()] });
    const client: any = {
      pages: () => [list()],
      stream: ({ query }, { onLine }) =>
        abortable(new Promise((_, fail) => (this.#watch = { from: +query.resourceVersion, onLine, fail })), signal),
      get: async (path: string) => this.nodes.get(path.split("/")[4]!),
      request: async ({ path, body }) => {
        signal.throwIfAborted();
        return this.#patch(path.split("/")[4], body);
      },
    };
    const nodes = createNodeCache(client, runtime);
    const fleet = new Fleet({ project: "shop" } as any, nodes, false, runtime);
    const events: any = { record: ({ name }, { reason }) => this.reasons.push(`${name} ${reason}`) };
    const allocator = new RangeAllocator(
      { fleet, client, events, runtime },
      {
        allocator: "RangeAllocator",
        clusterCidrs: this.clusterCidrs.map((text) => parseCidr(text)!),
        serviceCidrs: [],
        nodeMaskSizes: { 4: 24, 6: 64 },
      },
    );
    void nodes.run(signal);
    await nodes.synced(signal);
    void allocator.run(signal);
    await this.settle();
  }

  #patch(name: string, patch: any) {
    this.writes++;
    const fate = this.fateOf(name, patch);
    const land = () => {
      const node = this.nodes.get(name);
      const { uid, resourceVersion = node?.metadata.resourceVersion } = patch.metadata;
      if (node?.metadata.uid !== uid || node.metadata.resourceVersion !== resourceVersion) return undefined;
      const merged = Object.entries({ ...node.metadata.annotations, ...patch.metadata.annotations });
      const annotations = Object.fromEntries(merged.filter(([, value]) => value !== null));
      return this.#store({ metadata: { ...node.metadata, annotations }, spec: { ...node.spec, ...patch.spec } });
    };
    if (fate === "late") this.#late.push(land);
    if (fate === "uncertain") land();
    if (fate !== "ok") throw new KubeError("transient", "timed out");
    const written = land();
    if (!written) throw new KubeError("conflict", "the Node has changed");
    return written;
  }

  #store(node: any, type = "MODIFIED") {
    const object = { ...node, metadata: { ...node.metadata, resourceVersion: `${++this.#version}` } };
    if (type === "DELETED") this.nodes.delete(node.metadata.name);
    else this.nodes.set(node.metadata.name, object);
    this.#log.push({ version: this.#version, line: JSON.stringify({ type, object }) });
    return object;
  }
}
