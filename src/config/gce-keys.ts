import type { CamelCase } from "./camel-case.ts";
import { isLoopbackHost } from "../runtime/cidr.ts";
import { matching, oneOf, parseHttpUrl, text, type ValueType } from "./value-types.ts";

export interface GceKey {
  /** For a list, the type of one item. */
  readonly type: ValueType<unknown>;
  readonly list?: true;
  /** As it would be typed. */
  readonly default?: string;
  readonly help: string;
}

export const yesOrNo: ValueType<boolean> = {
  label: "boolean",
  expected: "true or false",
  parse(raw) {
    if (/^(true|yes|on|1)$/i.test(raw)) return true;
    return /^(false|no|off|0)$/i.test(raw) ? false : undefined;
  },
};

const NAME = String.raw`[a-z](?:[-a-z\d]{0,61}[a-z\d])?`;
const NAME_RULE = "lower-case letters, digits and -, with a letter first";

const project = matching(
  new RegExp(String.raw`^(\d{1,20}|([a-z\d][-a-z\d.]{0,252}:)?${NAME})$`),
  "a project's ID in lower case (my-project, example.com:my-project) or its number",
);
const zone = matching(/^[a-z][-a-z\d]{0,50}\d-[a-z][a-z\d]{0,9}$/, "a zone in lower case, such as us-central1-b");
const name = matching(new RegExp(`^${NAME}$`), `a name of at most 63 ${NAME_RULE}`);
const namePrefix = matching(/^[a-z][-a-z\d]{0,62}$/, `the start of a name: ${NAME_RULE}`);
const featureName = matching(/^[\w-]+$/, "the names of features, with commas between");
const nameOrUrl = matching(
  new RegExp(String.raw`^([-\w.:/]*/)?${NAME}$`),
  `a name (${NAME_RULE}) or the resource's URL`,
);

/** Tokens are sent to these URLs, so they leave the machine only over TLS. */
export function parseSecureUrl(raw: string): URL | undefined {
  const url = parseHttpUrl(raw);
  return url && (url.protocol === "https:" || isLoopbackHost(url.hostname)) ? url : undefined;
}

export const SECURE_URL = "an https URL (plain http only to loopback) with no user name or password";

const tokenUrl: ValueType<string> = {
  label: "url",
  expected: `nil, or ${SECURE_URL}`,
  parse: (raw) => (raw.toLowerCase() === "nil" ? "nil" : parseSecureUrl(raw)?.href),
};

const apiEndpoint: ValueType<string> = {
  label: "url",
  expected: `${SECURE_URL} that ends in the API version, such as https://compute.googleapis.com/compute/v1/`,
  parse(raw) {
    const url = parseSecureUrl(raw);
    if (!url || /[?#]/.test(raw) || !/(v\d+|alpha|beta)\/?$/.test(url.pathname)) return undefined;
    return url.href.replace(/\/?$/, "/");
  },
};

/** The keys of `[global]`. */
export const GCE_KEYS = {
  "project-id": { type: project, help: "The project of the VMs, by ID or number. Unset: the project of this VM." },
  "local-zone": { type: zone, help: "A zone of the cluster, which gives its region. Unset: the zone of this VM." },
  "network-project-id": { type: project, help: "The host project of a Shared VPC. Unset: `project-id`." },
  "network-name": { type: nameOrUrl, help: "The VPC network, by name or URL. Unset: the network of this VM." },
  "subnetwork-name": { type: nameOrUrl, help: "The subnetwork of internal load balancers, by name or URL." },
  multizone: { type: yesOrNo, default: "false", help: "Manage every zone of the region." },
  regional: { type: yesOrNo, default: "false", help: "The same as `multizone`." },
  "node-tags": { type: name, list: true, help: "The network tags that firewall rules target." },
  "node-instance-prefix": {
    type: namePrefix,
    help: "What the names of the cluster's VMs start with. It narrows lists of VMs.",
  },
  "stack-type": {
    type: oneOf("IPV4", "IPV4_IPV6", "IPV6"),
    help: "`IPV4`, `IPV4_IPV6` or `IPV6`. With `IPV6`, a Node's IPv6 addresses come first.",
  },
  "token-url": {
    type: tokenUrl,
    help: "`nil` for Application Default Credentials, or the URL of a token broker. Unset: the service account of this VM.",
  },
  "token-body": { type: text, help: "The body of the request to the token broker. It is never logged." },
  "api-endpoint": {
    type: apiEndpoint,
    default: "https://compute.googleapis.com/compute/v1/",
    help: "The Compute API, with its version.",
  },
  "secondary-range-name": { type: name, help: "The subnetwork's secondary range that holds the Pods' alias ranges." },
  "firewall-rules-management": {
    type: oneOf("Enabled", "Disabled"),
    default: "Enabled",
    help: "`Disabled` leaves firewall rules to someone else.",
  },
  "alpha-features": { type: featureName, list: true, help: "Ignored with a warning: no alpha feature is supported." },
  "external-instance-groups-prefix": {
    type: namePrefix,
    help: "Instance groups with this prefix whose VMs are all Nodes back internal load balancers as they are.",
  },
  "container-api-endpoint": { type: text, help: "No effect. It is used only on GKE." },
} as const satisfies Record<string, GceKey>;

type Keys = typeof GCE_KEYS;
type AlwaysSet = { [N in keyof Keys]: Keys[N] extends { default: string } | { list: true } ? N : never }[keyof Keys];
type Value<Key> = Key extends { type: ValueType<infer T> } ? (Key extends { list: true } ? readonly T[] : T) : never;

/** gce.conf by camelCase key. What the metadata server supplies is left unset here. */
export type GceConfig = { readonly [N in AlwaysSet as CamelCase<N>]: Value<Keys[N]> } & {
  readonly [N in Exclude<keyof Keys, AlwaysSet> as CamelCase<N>]?: Value<Keys[N]>;
};
