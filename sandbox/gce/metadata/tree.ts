import type { NetworkInterface, Vm } from "../state/instance.ts";
import type { Project } from "../state/project.ts";
import { lastSegment, metadataValues } from "../state/resource.ts";

/** A value whose form in recursive JSON is not just its text in quotes. */
export class Value {
  readonly text: string;
  /** Absent if recursive replies leave it out. */
  readonly json: string | undefined;

  constructor(text: string, json?: string) {
    this.text = text;
    this.json = json;
  }
}

export type Directory = readonly Entry[] | { readonly [name: string]: Entry | undefined };
export type Entry = string | Value | Directory;

export function isDirectory(entry: Entry): entry is Directory {
  return typeof entry === "object" && !(entry instanceof Value);
}

/** What the metadata server knows, as seen from `vm`. */
export function metadataTree(project: Project, vm: Vm): Directory {
  const { scheduling, tags, metadata, networkInterfaces = [] } = vm.instance;
  const prefix = `projects/${project.number}`;
  const tagsJson = JSON.stringify(tags.items ?? []);
  const email = `${project.number}-compute@developer.gserviceaccount.com`;
  const account = {
    email,
    scopes: lines(["https://www.googleapis.com/auth/cloud-platform"]),
    // Listed here; the server makes its value on request.
    token: new Value(""),
  };
  return {
    instance: {
      attributes: metadataValues(metadata),
      hostname: vm.hostname,
      id: new Value(vm.id, vm.id),
      "machine-type": `${prefix}/machineTypes/${vm.machineType}`,
      "maintenance-event": "NONE",
      name: vm.name,
      "network-interfaces": networkInterfaces
        .toSorted((a, b) => (a.name ?? "").localeCompare(b.name ?? "", "en", { numeric: true }))
        .map((nic) => nicDirectory(prefix, nic)),
      preempted: "FALSE",
      scheduling: {
        "automatic-restart": scheduling.automaticRestart ? "TRUE" : "FALSE",
        "on-host-maintenance": scheduling.onHostMaintenance,
        preemptible: scheduling.preemptible ? "TRUE" : "FALSE",
      },
      "service-accounts": { [email]: account, default: account },
      tags: new Value(tagsJson, tagsJson),
      zone: `${prefix}/zones/${vm.zone}`,
    },
    project: {
      attributes: project.getMetadata(),
      "numeric-project-id": new Value(project.number, project.number),
      "project-id": project.id,
    },
  };
}

function nicDirectory(prefix: string, nic: NetworkInterface): Directory {
  const externalIpv6s = nic.ipv6AccessConfigs?.map((config) => config.externalIpv6) ?? [];
  const ipv6s = [nic.ipv6Address, ...externalIpv6s].filter((address): address is string => !!address);
  // A NIC without an external address still shows an access config.
  const externalIps = nic.accessConfigs?.map((config) => config.natIP ?? "") ?? [""];
  return {
    "access-configs": externalIps.map((address) => ({ "external-ip": address, type: "ONE_TO_ONE_NAT" })),
    "forwarded-ips": [],
    ip: nic.networkIP,
    "ip-aliases": nic.aliasIpRanges?.map((range) => range.ipCidrRange) ?? [],
    ipv6s: ipv6s.length > 0 ? lines(ipv6s) : undefined,
    mtu: new Value("1460", "1460"),
    network: `${prefix}/networks/${lastSegment(nic.network ?? "")}`,
  };
}

function lines(values: readonly string[]): Value {
  return new Value(values.map((value) => `${value}\n`).join(""), JSON.stringify(values));
}

function children(directory: Directory): [string, Entry][] {
  return Object.entries(directory).filter((pair): pair is [string, Entry] => pair[1] !== undefined);
}

export function lookUp(root: Entry | undefined, names: readonly string[]): Entry | undefined {
  return names.reduce(
    (entry, name) => (entry && isDirectory(entry) ? new Map(children(entry)).get(name) : undefined),
    root,
  );
}

export function plainText(entry: Entry): string {
  if (!isDirectory(entry)) return typeof entry === "string" ? entry : entry.text;
  return children(entry)
    .map(([name, child]) => `${name}${isDirectory(child) ? "/" : ""}\n`)
    .join("");
}

/** Built as text, because `id` is a bare number that JavaScript cannot hold. */
export function recursiveJson(entry: Entry, name: string): string | undefined {
  if (!isDirectory(entry)) return typeof entry === "string" ? JSON.stringify(entry) : entry.json;
  if (Array.isArray(entry)) return `[${entry.map((child: Entry) => recursiveJson(child, "")).join(",")}]`;
  const keepsKeys = name === "attributes" || name === "service-accounts";
  const members = children(entry).flatMap(([key, child]) => {
    const json = recursiveJson(child, key);
    const camelCase = key.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
    return json === undefined ? [] : [`${JSON.stringify(keepsKeys ? key : camelCase)}:${json}`];
  });
  return `{${members.join(",")}}`;
}
