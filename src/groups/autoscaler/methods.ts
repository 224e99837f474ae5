import type { GceCatalog, InstanceTemplate } from "../gce/catalog-types.ts";
import type { Group, Member } from "../groups.ts";
import { parseResourcePath } from "../../gce/names.ts";
import { abortable, withDeadline } from "../../runtime/abort.ts";
import { type AutoscalingOptions, losesStartupTime, optionsWith } from "./options.ts";
import { encodeNode } from "./protocol.ts";
import { instanceIdOf, type NodeGroup, type Registry } from "./registry.ts";
import type { GrpcNode } from "./removals.ts";
import type { Scaler } from "./scaler.ts";
import type { Spellings } from "./spellings.ts";
import type { Startups } from "./startups.ts";
import { templateNode } from "./template/node.ts";
import { pairsOf, Variables } from "./template/variables.ts";

/** Shorter than the autoscaler's default deadline of 5 seconds, since a Refresh that fails aborts its loop. */
const REFRESH_WAIT_MS = 4000;
const GPU_LABEL = "cloud.google.com/gke-accelerator";
const GPU_TYPES = ["nvidia-tesla-k80", "nvidia-tesla-p100", "nvidia-tesla-v100", "nvidia-tesla-p4", "nvidia-tesla-t4"];
const STATES: Readonly<Record<Member["state"], string>> = {
  running: "instanceRunning",
  creating: "instanceCreating",
  deleting: "instanceDeleting",
};

export class UnimplementedError extends Error {}

/** Every field that any request has. The decoder fills in those of the method's own message. */
export interface Request {
  readonly id: string;
  readonly delta: number;
  readonly node: GrpcNode | null;
  readonly nodes: readonly GrpcNode[];
  readonly defaults: AutoscalingOptions | null;
}

export type Method = (request: Request, signal: AbortSignal) => object | void | Promise<object | void>;

export interface MethodParts {
  readonly registry: Registry;
  readonly scaler: Scaler;
  readonly spellings: Spellings;
  readonly startups: Startups;
  readonly catalog: GceCatalog;
  readonly kubeProxyCpus: number;
}

/** The protocol's 15 methods, by name. */
export function cloudProviderMethods({
  registry,
  scaler,
  spellings,
  startups,
  catalog,
  kubeProxyCpus,
}: MethodParts): Record<string, Method> {
  const templateOf = ({ templates: [path] }: Group): Promise<InstanceTemplate> | undefined =>
    path === undefined ? undefined : catalog.template(path);
  const noPrices = (): never => {
    throw new UnimplementedError("there is no pricing");
  };

  async function refresh(): Promise<void> {
    startups.beginLoop();
    spellings.forgetOld();
    await registry.refresh();
    // The autoscaler next asks for each group's options in turn, so their templates are fetched ahead, in parallel.
    for (const { view } of registry.all) if (!(view instanceof Error)) templateOf(view)?.catch(() => {});
  }

  return {
    Refresh: (_, signal) =>
      withDeadline(REFRESH_WAIT_MS, signal, (deadline) => abortable(refresh(), deadline)).catch(() => {}),
    Cleanup: () => {},
    NodeGroups: () => ({ nodeGroups: registry.offered.map(nodeGroupMessage) }),
    async NodeGroupForNode({ node }) {
      const group = node?.providerID ? await registry.groupOf(await spellings.learn(node)) : undefined;
      return { nodeGroup: group ? nodeGroupMessage(group) : {} };
    },
    PricingNodePrice: noPrices,
    PricingPodPrice: noPrices,
    GPULabel: () => ({ label: GPU_LABEL }),
    GetAvailableGPUTypes: () => ({ gpuTypes: Object.fromEntries(GPU_TYPES.map((type) => [type, {}])) }),
    NodeGroupTargetSize: ({ id }) => ({ targetSize: registry.viewOf(id).targetSize }),
    NodeGroupIncreaseSize: ({ id, delta }, signal) => startups.scaleUp(id, () => scaler.increase(id, delta, signal)),
    NodeGroupDecreaseTargetSize: ({ id, delta }, signal) => scaler.decrease(id, delta, signal),
    NodeGroupDeleteNodes: async ({ id, nodes }, signal) =>
      scaler.deleteNodes(id, await Promise.all(nodes.map((node) => spellings.toDelete(node))), signal),
    async NodeGroupNodes({ id }) {
      const group = registry.viewOf(id);
      const members = await registry.membersOf(id);
      return {
        instances: members.map((member) => instanceMessage(spellings.spellingOf(instanceIdOf(group, member)), member)),
      };
    },
    async NodeGroupTemplateNodeInfo({ id }) {
      const group = registry.viewOf(id);
      const { zones } = group;
      const template = await templateOf(group);
      if (template === undefined) {
        throw new UnimplementedError(`${group.name} has no instance template, so it cannot scale from zero`);
      }
      const machine = await catalog.machineType(zones[0] ?? "", template.machineType, {
        project: parseResourcePath(group.id).project,
      });
      const bytes = encodeNode(templateNode({ template, machine, zones, kubeProxyCpus }));
      return { nodeInfo: bytes, nodeBytes: bytes };
    },
    async NodeGroupGetOptions({ id, defaults }) {
      // Any options would zero the start-up time, so booting Nodes would count as broken and cause another scale-up.
      if (defaults && losesStartupTime(defaults) && startups.isStarting(id)) return {};
      const template = await templateOf(registry.viewOf(id));
      const overrides = pairsOf(template && Variables.of(template).get("autoscaling_options"));
      return { nodeGroupAutoscalingOptions: defaults && optionsWith(defaults, overrides) };
    },
  };
}

function nodeGroupMessage({ id, minSize, maxSize }: NodeGroup): object {
  return { id, minSize, maxSize, debug: `${id} (${minSize}:${maxSize})` };
}

function instanceMessage(id: string, { state, error }: Member): object {
  const errorInfo = error && {
    errorCode: error.code,
    errorMessage: error.message,
    instanceErrorClass: error.class === "outOfResources" ? 1 : 99,
  };
  return { id, status: { instanceState: STATES[state], errorInfo } };
}
