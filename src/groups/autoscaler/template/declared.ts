import type { InstanceTemplate } from "../../gce/catalog-types.ts";
import { InvalidInputError } from "../../../runtime/errors.ts";
import type { Taint } from "../../../kube/nodes.ts";
import { itemsOf, pairsOf, type Variables } from "./variables.ts";

const NAME = /^[a-z\d]([-\w.]{0,61}[a-z\d])?$/i;
const PREFIX = /^[a-z\d]([-a-z\d.]{0,251}[a-z\d])?\//;
const TAINT = /^([^=:]+)(?:=([^=:]*))?:\s*(NoSchedule|PreferNoSchedule|NoExecute)$/;

/** The form of a label's key, a taint's key and a resource's name. */
export function isQualifiedName(text: string): boolean {
  return NAME.test(text.replace(PREFIX, ""));
}

export function declaredLabels(template: InstanceTemplate, variables: Variables): Map<string, string> {
  const items = itemsOf(variables.get("node_labels") ?? variables.fromKubeEnv("NODE_LABELS"));
  return new Map(
    items.map((item, index) => {
      const [[key, value] = ["", ""]] = pairsOf(item);
      if (isValid(key, value)) return [key, value];
      throw badItem(template, `label ${index + 1}`, "KEY=VALUE");
    }),
  );
}

/** An invalid taint is an error. If it were ignored, the autoscaler would add Nodes that its Pods cannot use. */
export function declaredTaints(template: InstanceTemplate, variables: Variables): Taint[] {
  const items = itemsOf(variables.get("node_taints") ?? variables.fromKubeEnv("NODE_TAINTS"));
  const taints = items.map((item, index): [string, Taint] => {
    const [, key = "", value, effect] = TAINT.exec(item)?.map((part: string | undefined) => part?.trim()) ?? [];
    if (effect && isValid(key, value)) return [`${key}:${effect}`, { key, value, effect }];
    throw badItem(template, `taint ${index + 1}`, "KEY[=VALUE]:NoSchedule, :PreferNoSchedule or :NoExecute");
  });
  return [...new Map(taints).values()];
}

function isValid(key: string, value = ""): boolean {
  return isQualifiedName(key) && (value === "" || NAME.test(value));
}

/** The error gives the item's position and not its text, since a stray quote in kube-env can pull secrets into it. */
function badItem({ name }: InstanceTemplate, item: string, form: string): Error {
  return new InvalidInputError(
    `template ${name}: ${item} is not valid. Write ${form}, with a key and value that Kubernetes allows in a label.`,
  );
}
