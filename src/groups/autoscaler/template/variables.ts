import { FAILSAFE_SCHEMA, loadAll } from "js-yaml";
import type { InstanceTemplate } from "../../gce/catalog-types.ts";
import { InvalidInputError } from "../../../runtime/errors.ts";

const parsed = new WeakMap<InstanceTemplate, Variables>();

/** What a template says about its future Nodes: in metadata items of ours, or else in `kube-env`. */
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

/** Items with commas or line ends between them. */
export function itemsOf(text = "", separator: string | RegExp = /[,\r\n]/): string[] {
  return text.split(separator).map(unquoted).filter(Boolean);
}

/** An item without `=` is passed over. */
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
  let documents: unknown[];
  try {
    documents = loadAll(metadata["kube-env"] ?? "", { schema: FAILSAFE_SCHEMA, json: true }).filter(Boolean);
  } catch {
    // The parser's message quotes the text, which holds keys and tokens.
    throw broken("not valid YAML");
  }
  const [map = {}] = documents;
  // Read as empty, it would lose its taints.
  if (documents.length > 1 || typeof map !== "object" || Array.isArray(map)) throw broken("not one YAML map");
  return { ...map };
}
