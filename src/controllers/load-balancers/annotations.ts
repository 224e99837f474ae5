import { distance } from "fastest-levenshtein";

export const ServiceAnnotation = {
  type: "networking.gke.io/load-balancer-type",
  oldType: "cloud.google.com/load-balancer-type",
  tier: "cloud.google.com/network-tier",
  globalAccess: "networking.gke.io/internal-load-balancer-allow-global-access",
  subnet: "networking.gke.io/load-balancer-subnet",
  internalSubnet: "networking.gke.io/internal-load-balancer-subnet",
  share: "cloud.google.com/load-balancer-backend-share",
  alphaShare: "alpha.cloud.google.com/load-balancer-backend-share",
  sourceRanges: "service.beta.kubernetes.io/load-balancer-source-ranges",
  rbs: "cloud.google.com/l4-rbs",
  addresses: "networking.gke.io/load-balancer-ip-addresses",
  weighted: "networking.gke.io/weighted-load-balancing",
  design: "gce-ccm.io/load-balancer-design",
  paused: "gce-ccm.io/paused",
} as const;

export type ServiceAnnotationKey = (typeof ServiceAnnotation)[keyof typeof ServiceAnnotation];

/** An unknown annotation key that looks like a misspelling of a key that restricts who can reach the Service. */
export interface MisspeltKey {
  readonly key: string;
  readonly meant: ServiceAnnotationKey;
}

const KNOWN_KEYS: ReadonlySet<string> = new Set(Object.values(ServiceAnnotation));
const MAX_TYPOS = 2;

/** The names that people give each restricting key, without prefix or punctuation. */
const NAMES: readonly (readonly [meant: ServiceAnnotationKey, names: readonly string[]])[] = [
  [
    ServiceAnnotation.type,
    [
      "loadbalancertype",
      "loadbalancerscheme",
      "loadbalancingscheme",
      "loadbalancerinternal",
      "internalloadbalancer",
      "internalloadbalancertype",
    ],
  ],
  [ServiceAnnotation.sourceRanges, ["loadbalancersourceranges", "sourceranges"]],
  [
    ServiceAnnotation.globalAccess,
    ["internalloadbalancerallowglobalaccess", "loadbalancerallowglobalaccess", "internalloadbalancerglobalaccess"],
  ],
  [ServiceAnnotation.internalSubnet, ["internalloadbalancersubnet"]],
];

/** Google's keys about load balancers. Any such key with the value "internal" is taken to mean the type key. */
const GOOGLES_PREFIX = /^(networking\.gke\.io|cloud\.google\.com)\/(?!weighted-|.*neg$).*(balanc|lb)/;
const OUR_PREFIXES = ["networking.gke.io", "cloud.google.com", "service.beta.kubernetes.io"];

/** An annotation's value with case and surrounding spaces forgiven. */
export function normalized(value: string | undefined): string {
  return (value ?? "").trim().toLowerCase();
}

/** A key whose value restricts nothing, such as `false`, is not reported. */
export function misspeltKeysIn(annotations: Readonly<Record<string, string>> = {}): MisspeltKey[] {
  return Object.entries(annotations).flatMap(([key, value]) => {
    const meant = KNOWN_KEYS.has(key) || /^(|false|external)$/.test(normalized(value)) ? undefined : meaningOf(key);
    const saysInternal = !KNOWN_KEYS.has(key) && GOOGLES_PREFIX.test(key) && normalized(value) === "internal";
    return meant || saysInternal ? { key, meant: meant ?? ServiceAnnotation.type } : [];
  });
}

function meaningOf(key: string): ServiceAnnotationKey | undefined {
  const { type, oldType, sourceRanges } = ServiceAnnotation;
  const nearest = [type, oldType, sourceRanges].find((known) => distance(key.toLowerCase(), known) <= MAX_TYPOS);
  if (nearest) return nearest === oldType ? type : nearest;

  const [, prefix = "", given = ""] = /^(?:(.*)\/|.*\.(?:io|com)[.-])?(.*)$/.exec(key.toLowerCase()) ?? [];
  const couldBeOurs =
    prefix === "" ||
    /google|gke|gcp|gce|(^|\.)(kubernetes|k8s)\.io$/.test(prefix) ||
    OUR_PREFIXES.some((ours) => distance(prefix, ours) <= MAX_TYPOS);
  const name = given.replace(/^(gcp|gce|gke|google)[-_.]/, "").replace(/(^|-)lb(?=-|$)/, "$1load-balancer");
  // Other clouds put their own name first, as in do-loadbalancer-type, which is only two letters from ours.
  const ofAnotherCloud = /^(?!inte)[a-z0-9]+-load-?balanc/.test(name);
  if (!couldBeOurs || ofAnotherCloud) return undefined;
  const letters = name.replace(/[^a-z0-9]/g, "");
  return NAMES.find(([, names]) => names.some((known) => distance(letters, known) <= MAX_TYPOS))?.[0];
}
