import { type ApiError, invalidField, statusError } from "../../http/errors.ts";
import { type ForwardingRule, portSpansOf, type RulePorts } from "../../state/forwarding-rule.ts";

export const SHARED_PURPOSE = "SHARED_LOADBALANCER_VIP";
const MAX_RULES_ON_INTERNAL_IP = 10;

export interface NewRule extends RulePorts {
  readonly IPAddress?: string;
  readonly IPProtocol?: string;
  readonly loadBalancingScheme?: string;
  readonly backendService?: string;
}

/** Refuses a rule that cannot stand beside the `others` on its IP. `address` is that IP's reservation, if it has one. */
export function checkSharing(
  rule: NewRule,
  others: readonly ForwardingRule[],
  address: { readonly purpose?: string } | undefined,
): void {
  if (others.length === 0) return;
  const ip = String(rule.IPAddress);
  if (rule.loadBalancingScheme === "INTERNAL") {
    if (address?.purpose !== SHARED_PURPOSE) throw internalIpInUse(ip);
    if (others.length >= MAX_RULES_ON_INTERNAL_IP) {
      throw invalidField("resource.IPAddress", ip, `At most ${MAX_RULES_ON_INTERNAL_IP} rules can share an IP.`);
    }
  } else if (!address || others.some((other) => !other.backendService !== !rule.backendService)) {
    // Nothing says that a target pool's rule can share an IP with a backend service's, so that is refused too.
    throw invalidField("resource.IPAddress", ip, "Specified IP address is in-use and would result in a conflict.");
  }
  const rival = others.find((other) => overlap(rule, other));
  if (rival) {
    throw statusError(
      400,
      "invalidResourceUsage",
      `Invalid resource usage: 'Forwarding rule's port range is conflicting with forwarding rule: ${rival.name}'.`,
    );
  }
}

/** This is a 409 that does not mean that the resource's name is taken. */
export function internalIpInUse(ip: string): ApiError {
  return statusError(
    409,
    "ipInUseByAnotherResource",
    `IP_IN_USE_BY_ANOTHER_RESOURCE - IP '${ip}' is already being used by another resource.`,
  );
}

function overlap(a: NewRule, b: NewRule): boolean {
  if ((a.IPProtocol ?? "TCP") !== (b.IPProtocol ?? "TCP")) return false;
  return portSpansOf(a).some((one) => portSpansOf(b).some(({ first, last }) => first <= one.last && one.first <= last));
}
