import { randomBytes } from "node:crypto";
import type { InstanceTemplate, MachineType } from "../../gce/catalog-types.ts";
import { labelsOfVm } from "../../../fleet/labels.ts";
import { Label } from "../../../kube/well-known.ts";
import { allocatableOf, capacityOf, type Resources, systemOf } from "./capacity.ts";
import { declaredLabels, declaredTaints } from "./declared.ts";
import { formatQuantity } from "./quantity.ts";
import { Variables } from "./variables.ts";

const CONDITIONS = { Ready: "True", NetworkUnavailable: "False", DiskPressure: "False", MemoryPressure: "False" };
/** With its suffix, the name must still fit a label's 63 characters. */
const NAME_CHARACTERS = 34;

export interface TemplateInputs {
  readonly template: InstanceTemplate;
  readonly machine: MachineType;
  /** Where the group's members can be. */
  readonly zones: readonly string[];
  readonly kubeProxyCpus: number;
}

/** The Node that a new member will become, in the shape of the protocol's `Node` message. */
export function templateNode({ template, machine, zones, kubeProxyCpus }: TemplateInputs): object {
  const variables = Variables.of(template);
  const system = systemOf(template, machine, variables);
  const declared = declaredLabels(template, variables);
  const capacity = capacityOf(template, machine, system, variables, declared);
  const name = `${template.name.slice(0, NAME_CHARACTERS)}-template-${randomBytes(8).readBigUInt64BE() >> 1n}`;
  const labels = {
    ...Object.fromEntries(declared),
    "kubernetes.io/arch": system.arch,
    "kubernetes.io/os": system.os,
    "kubernetes.io/hostname": name,
    ...labelsOfVm({ ...template, zone: machine.zone }),
    "topology.gke.io/zone": machine.zone,
    // Naming one of several zones would promise a zone that the new member may not get.
    ...(zones.length > 1 && {
      [Label.zone]: undefined,
      [Label.betaZone]: undefined,
      "topology.gke.io/zone": undefined,
    }),
  };
  const lastTransitionTime = { seconds: Math.floor(Date.now() / 1000) - 60 };
  return {
    // No `cluster-autoscaler/gce/` annotations: a key with two slashes makes the Node invalid.
    metadata: { name, labels: definedTexts(labels) },
    spec: { taints: declaredTaints(template, variables) },
    status: {
      capacity: quantities(capacity),
      allocatable: quantities(allocatableOf(capacity, variables, kubeProxyCpus)),
      conditions: Object.entries(CONDITIONS).map(([type, status]) => ({ type, status, lastTransitionTime })),
    },
  };
}

function definedTexts(values: Readonly<Record<string, unknown>>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(values).flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]])),
  );
}

function quantities(resources: Resources): Record<string, { string: string }> {
  return Object.fromEntries([...resources].map(([name, value]) => [name, { string: formatQuantity(value) }]));
}
