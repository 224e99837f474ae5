import type { Resource } from "./resource.ts";

export interface RulePorts {
  readonly ports?: readonly string[];
  readonly portRange?: string;
  readonly allPorts?: boolean;
}

/** Every field is optional, because a test may store a rule that has only the fields it cares about. */
export interface ForwardingRule extends Resource, RulePorts {
  readonly IPAddress?: string;
  readonly IPProtocol?: string;
  readonly loadBalancingScheme?: string;
  readonly networkTier?: string;
  readonly allowGlobalAccess?: boolean;
  readonly network?: string;
  readonly subnetwork?: string;
  readonly fingerprint?: string;
  readonly target?: string;
  readonly backendService?: string;
}

export interface PortSpan {
  readonly first: number;
  readonly last: number;
}

/** Reads `80` or `80-443`. */
export function portSpan(text: string): PortSpan {
  const [first = NaN, last = first] = String(text).split("-").map(Number);
  return { first, last };
}

/** A rule that names no port forwards all of them. */
export function portSpansOf({ ports, portRange, allPorts }: RulePorts): PortSpan[] {
  if (!allPorts && ports?.length) return ports.map(portSpan);
  return [!allPorts && portRange ? portSpan(portRange) : { first: 1, last: 65_535 }];
}
