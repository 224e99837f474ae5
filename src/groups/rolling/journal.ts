import { createHash, randomUUID } from "node:crypto";
import type { V1ConfigMap } from "@kubernetes/client-node";
import type { KubeClient } from "../../kube/client.ts";
import { isKubeError } from "../../kube/errors.ts";
import { parseJson } from "../../runtime/text.ts";
import { Semaphore } from "../../runtime/wait-line.ts";
import type { Group } from "../groups.ts";

const CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps";
const FORMAT = "1";
const STEP_KEY = "member.";
const PHASES = ["kept", "waiting", "surging", "draining", "replacing", "done"] as const;
/** With the longest names, this many steps fill two thirds of a ConfigMap. */
export const MAX_STEPS = 2000;

/** The progress of one member in a rolling update. */
export interface RollStep {
  readonly name: string;
  /** The VM's id at the start, which tells it from a successor of the same name. */
  readonly id?: string | undefined;
  /** "kept" is a member that needs no update. */
  readonly phase: (typeof PHASES)[number];
  readonly successor?: string | undefined;
  readonly nodeUid?: string | undefined;
}

export function isPending({ phase }: RollStep): boolean {
  return phase !== "kept" && phase !== "done";
}

/** Short enough for an object's name and for the marks on Nodes. */
export function rollIdOf({ id }: Group): string {
  return createHash("sha256").update(id).digest("hex").slice(0, 16);
}

/**
 * The record of a rolling update (a "roll"), in a ConfigMap with one key for each member. The list of members is fixed
 * when the roll starts. Each step is written here before it is carried out, so a later run can resume after a crash: it
 * loads the steps, compares them with the group's members, and repeats what is unfinished. The ConfigMap is also the
 * lock. A run takes over by writing its own ID into it, and every write carries the last resourceVersion, so the
 * earlier run fails with a TakenOverError at its next write or `confirm`. The ConfigMap is deleted when the roll
 * completes or is aborted.
 */
export class RollJournal {
  readonly steps = new Map<string, RollStep>();
  private readonly name: string;
  private readonly path: string;
  private readonly turns = new Semaphore(1);
  private readonly run = randomUUID();
  private version: string | undefined;

  constructor(
    private readonly client: KubeClient,
    private readonly group: Group,
  ) {
    this.name = `gce-ccm-rolling-update-${rollIdOf(group)}`;
    this.path = `${CONFIG_MAPS}/${this.name}`;
  }

  /** False when no roll is under way. */
  async load(signal: AbortSignal): Promise<boolean> {
    const stored = await this.client.get<V1ConfigMap>(this.path, signal);
    if (stored === undefined) return false;
    const { format, ...data } = stored.data ?? {};
    const steps = Object.entries(data).flatMap(([key, text]) =>
      key.startsWith(STEP_KEY) ? [parseJson(text) as RollStep | undefined] : [],
    );
    if (
      format !== FORMAT ||
      !steps.every((step): step is RollStep => typeof step?.name === "string" && PHASES.includes(step.phase))
    ) {
      throw new Error(
        `ConfigMap kube-system/${this.name} was written by a later version, or edited. Use that version, or pass --abort`,
      );
    }
    for (const step of steps) this.steps.set(step.name, step);
    this.version = stored.metadata?.resourceVersion;
    return true;
  }

  /** The names of all recorded members and their successors. */
  names(): Set<string> {
    return new Set([...this.steps.values()].flatMap(({ name, successor = name }) => [name, successor]));
  }

  get progress(): { done: number; total: number } {
    const phases = [...this.steps.values()].map(({ phase }) => phase).filter((phase) => phase !== "kept");
    return { done: phases.filter((phase) => phase === "done").length, total: phases.length };
  }

  /** Starts the journal, or takes it over: the next write of any other run then fails, and that run stops. */
  open(steps: readonly RollStep[], signal: AbortSignal): Promise<void> {
    // The map is refilled because its order is the order in which members are replaced.
    this.steps.clear();
    return this.write({ format: FORMAT, group: this.group.id, run: this.run }, steps, signal);
  }

  /** Stores the step, and in the same write the steps in `along`. */
  async record(step: RollStep, signal: AbortSignal, along: readonly RollStep[] = []): Promise<RollStep> {
    await this.write({}, [step, ...along], signal);
    return step;
  }

  /** Throws once another run has taken over or aborted. */
  async confirm(signal: AbortSignal): Promise<void> {
    const stored = await this.client.get<V1ConfigMap>(this.path, signal);
    if (stored?.data?.run !== this.run) throw new TakenOverError(stored === undefined);
  }

  async discard(signal: AbortSignal): Promise<void> {
    await this.client.request({ method: "DELETE", path: this.path }, signal).catch((error: unknown) => {
      if (!isKubeError(error, "notFound")) throw error;
    });
  }

  private write(header: Record<string, string>, steps: readonly RollStep[], signal: AbortSignal): Promise<void> {
    for (const step of steps) this.steps.set(step.name, step);
    const data = {
      ...header,
      ...Object.fromEntries(steps.map((step) => [STEP_KEY + step.name, JSON.stringify(step)])),
    };
    return this.turns.run(signal, async () => {
      const body = { metadata: { name: this.name, resourceVersion: this.version }, data };
      const target = this.version
        ? ({ method: "PATCH", path: this.path } as const)
        : ({ method: "POST", path: CONFIG_MAPS } as const);
      const stored = await this.client.request<V1ConfigMap>({ ...target, body }, signal).catch((error: unknown) => {
        throw isKubeError(error, "conflict", "notFound") ? new TakenOverError(error.kind === "notFound") : error;
      });
      this.version = stored.metadata?.resourceVersion;
    });
  }
}

export class TakenOverError extends Error {
  constructor(readonly aborted: boolean) {
    super(`another run has ${aborted ? "aborted or finished" : "taken over"} this rolling update`);
  }
}
