import type { InstanceTemplate } from "../../gce/catalog-types.ts";
import { InvalidInputError } from "../../../runtime/errors.ts";
import { parseSecretYaml } from "../../../runtime/yaml.ts";

const parsed = new WeakMap<InstanceTemplate, Variables>();

/** What a template says about its future Nodes. A `gce-ccm-*` metadata item wins over `kube-env`. */
export class Variables {
  private readonly kubeEnv: Readonly<Record<string, unknown>>;
  private readonly autoscalerVariables: ReadonlyMap<string, string>;

  private constructor(private readonly template: InstanceTemplate) {
    this.kubeEnv = parseKubeEnv(template);
    this.autoscalerVariables = pairsOf(this.fromKubeEnv("AUTOSCALER_ENV_VARS"), ";");
  }

  static of(template: InstanceTemplate): Variables {
    const variables = parsed.get(template) ?? new Variables(template);
    parsed.set(template, variables);
    return variables;
  }

  /** `node_labels` is the metadata item `gce-ccm-node-labels`, and `evictionHard` is `gce-ccm-eviction-hard`. */
  get(name: string): string | undefined {
    const item = `gce-ccm-${name.replace(/(?<=[a-z])(?=[A-Z])|_/g, "-").toLowerCase()}`;
    const text = this.template.metadata[item];
    return text === undefined ? this.autoscalerVariables.get(name) : unquoted(text);
  }

  /** A variable that is one of a few words, in lower case. */
  word(name: string): string | undefined {
    return this.get(name)?.toLowerCase();
  }

  fromKubeEnv(key: string): string | undefined {
    const value = this.kubeEnv[key];
    if (value === undefined || typeof value === "string") return value;
    throw new InvalidInputError(
      `${key} in the kube-env of template ${this.template.name} is a list or a map. Write it as one string.`,
    );
  }
}

/** Splits a list, by default at commas and line ends. */
export function itemsOf(text = "", separator: string | RegExp = /[,\r\n]/): string[] {
  return text.split(separator).map(unquoted).filter(Boolean);
}

/** Reads a list of `key=value` items, and skips any item without `=`. */
export function pairsOf(text: string | undefined, separator?: string): Map<string, string> {
  const pairs = itemsOf(text, separator).flatMap((item) => {
    const at = item.indexOf("=");
    return at < 0 ? [] : [[unquoted(item.slice(0, at)), unquoted(item.slice(at + 1))] as const];
  });
  return new Map(pairs);
}

function unquoted(text: string): string {
  return text.replace(/^[\s"']+/, "").replace(/(?<![\s"'])[\s"']+$/, "");
}

function parseKubeEnv({ name, metadata }: InstanceTemplate): Record<string, unknown> {
  const broken = (fault: string): Error =>
    new InvalidInputError(`the kube-env of template ${name} is ${fault}. Write one NAME: VALUE on each line.`);
  const documents = parseSecretYaml(metadata["kube-env"] ?? "", { schema: "failsafe", uniqueKeys: false }, broken);
  const [map = {}] = documents;
  // Treating such a kube-env as empty would describe the group's Nodes without their taints.
  if (documents.length > 1 || typeof map !== "object" || Array.isArray(map)) throw broken("not one YAML map");
  return { ...map };
}
