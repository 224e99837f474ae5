import { isLoopbackHost } from "../../runtime/cidr.ts";
import { ConfigError } from "../../config/errors.ts";
import { quoted } from "../../config/messages.ts";
import { MAX_SIZE } from "../checks.ts";
import { groupIdOf, parseGroupUrl } from "../gce/names.ts";
import { parseQuantity } from "./template/quantity.ts";

export interface Limits {
  readonly minSize: number;
  readonly maxSize: number;
}

export interface AutoscalerFlags {
  readonly listen: string;
  readonly nodes?: readonly string[];
  readonly nodeGroupAutoDiscovery?: readonly string[];
  readonly regional?: boolean;
  readonly grpcCertFile?: string;
  readonly grpcKeyFile?: string;
  readonly grpcClientCaFile?: string;
  readonly kubeProxyCpu?: string;
}

export interface AutoscalerSettings {
  /** Undefined for every address. */
  readonly host: string | undefined;
  readonly port: number;
  readonly tls: { readonly certFile: string; readonly keyFile: string; readonly clientCaFile: string } | undefined;
  /** By group ID. */
  readonly named: ReadonlyMap<string, Limits>;
  readonly discovered: readonly (Limits & { readonly namePrefix: string })[];
  readonly regional: boolean;
  readonly kubeProxyCpus: number;
}

/** @throws {ConfigError} with every fault. */
export function autoscalerSettingsOf(flags: AutoscalerFlags): AutoscalerSettings {
  const faults: string[] = [];
  const { nodes = [], nodeGroupAutoDiscovery = [], regional = false, kubeProxyCpu = "0" } = flags;
  const named = new Map<string, Limits>();
  for (const text of nodes) {
    const group = parseNodes(text);
    if (group === undefined) {
      faults.push(
        `--nodes ${quoted(text)} is not valid. Give MIN:MAX:GROUP, with 0 <= MIN <= MAX <= ${MAX_SIZE} and a group's URL or Spotinst ID.`,
      );
    } else if (named.has(group.id)) faults.push(`--nodes names ${group.id} twice. Remove one.`);
    else named.set(group.id, group.limits);
  }
  const discovered = nodeGroupAutoDiscovery.flatMap((text) => {
    const rule = parseDiscovery(text);
    if (!rule) {
      faults.push(
        `--node-group-auto-discovery ${quoted(text)} is not valid. Give mig:namePrefix=PREFIX,min=N,max=N, with max at least 1 and at least min.`,
      );
    }
    return rule ?? [];
  });
  if (nodes.length + nodeGroupAutoDiscovery.length === 0) {
    faults.push("No group is named. Pass --nodes or --node-group-auto-discovery.");
  }
  const kubeProxyCpus = parseQuantity(kubeProxyCpu);
  if (kubeProxyCpus === undefined) {
    faults.push(`--kube-proxy-cpu cannot be ${quoted(kubeProxyCpu)}. Give a quantity such as 100m.`);
  }
  const listener = parseListener(flags, faults);
  if (faults.length > 0) throw new ConfigError(faults);
  return { ...listener, named, discovered, regional, kubeProxyCpus: kubeProxyCpus ?? 0 };
}

function parseListener(flags: AutoscalerFlags, faults: string[]): Pick<AutoscalerSettings, "host" | "port" | "tls"> {
  const { listen, grpcCertFile: certFile, grpcKeyFile: keyFile, grpcClientCaFile: clientCaFile } = flags;
  const [, host = "", port] = /^(\[[\da-f:.]+\]|[-\w.]*):(\d{1,5})$/i.exec(listen) ?? [];
  const tls = certFile && keyFile && clientCaFile ? { certFile, keyFile, clientCaFile } : undefined;
  const files = "--grpc-cert-file, --grpc-key-file and --grpc-client-ca-file";
  if (!(Number(port) <= 65535)) {
    faults.push(`--listen cannot be ${quoted(listen)}. Give HOST:PORT, such as 127.0.0.1:8086.`);
  } else if (!tls && (certFile || keyFile || clientCaFile)) faults.push(`${files} go together. Give all three.`);
  else if (!tls && !isLoopbackHost(host)) {
    faults.push(`Anyone who reaches ${listen} could delete VMs. Give ${files}, or listen on 127.0.0.1.`);
  }
  return { host: host.replace(/^\[|\]$/g, "") || undefined, port: Number(port), tls };
}

function parseNodes(text: string): { id: string; limits: Limits } | undefined {
  const [, min, max, reference = ""] = /^([^:]*):([^:]*):(.+)$/.exec(text.trim()) ?? [];
  const ref = parseGroupUrl(reference);
  const id = ref ? groupIdOf(ref) : /^(sig|o|ols)-[0-9a-f]+$/.exec(reference)?.[0];
  const limits = parseLimits(min, max);
  return id && limits ? { id, limits } : undefined;
}

function parseDiscovery(text: string): AutoscalerSettings["discovered"][number] | undefined {
  const pairs =
    /^mig:([^:]+)$/
      .exec(text.trim())?.[1]
      ?.split(",")
      .map((pair) => pair.trim().split("=")) ?? [];
  const values = Object.fromEntries(pairs) as Record<string, string | undefined>;
  const { namePrefix = "", min = "0", max, ...others } = values;
  const limits = parseLimits(min, max);
  const wellFormed =
    pairs.every((pair) => pair.length === 2) &&
    pairs.length === Object.keys(values).length &&
    Object.keys(others).length === 0;
  // The prefix is plain text. A regular expression would match no group, so it is refused.
  return wellFormed && limits?.maxSize && /^[a-z][-a-z0-9]*$/.test(namePrefix) ? { namePrefix, ...limits } : undefined;
}

function parseLimits(min = "", max = ""): Limits | undefined {
  const [minSize, maxSize] = [Number(min), Number(max)];
  return /^\d+:\d+$/.test(`${min}:${max}`) && minSize <= maxSize && maxSize <= MAX_SIZE
    ? { minSize, maxSize }
    : undefined;
}
