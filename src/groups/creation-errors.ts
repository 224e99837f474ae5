import type { ComputeFault } from "../gce/errors.ts";
import type { CreationError } from "./groups.ts";

interface Rule extends Pick<CreationError, "code" | "advice"> {
  /** The default is "other". */
  readonly class?: CreationError["class"];
  readonly whenCode?: RegExp;
  readonly whenMessage?: RegExp;
}

const ELSEWHERE = "Wait, or use another zone or machine type.";
const CHECK_RESERVATION = "Compare the template's reservationAffinity with `gce-ccm groups reservations`.";

const INVALID_RESERVATION = [
  "Incompatible AggregateReservation VMFamily",
  "Could not find the given reservation with the following name",
  "must use ReservationAffinity of",
  "The reservation must exist in the same project as the instance",
  "only compatible with Aggregate Reservations",
  "Please target a reservation with workload_type =",
  "AggregateReservation VMFamily: should be a .* VM Family for instance with .* machine type",
  "VM Family: .* is not supported for aggregate reservations. It must be one of",
  "Reservation .* is incorrect for the requested resources",
  "Zone does not currently have sufficient capacity for the requested resources",
];

/** The first rule that fits decides. The codes are Cluster Autoscaler's, which dashboards rely on. */
const RULES: readonly Rule[] = [
  {
    whenCode: /^(RESOURCE_POOL_EXHAUSTED|ZONE_RESOURCE_POOL_EXHAUSTED(_WITH_DETAILS)?)$/,
    code: "RESOURCE_POOL_EXHAUSTED",
    class: "outOfResources",
    advice: `The zone is out of stock. ${ELSEWHERE}`,
  },
  {
    whenCode: /^INSUFFICIENT_CAPACITY$/,
    code: "INSUFFICIENT_CAPACITY",
    class: "outOfResources",
    advice: `The zone lacks the capacity. ${ELSEWHERE}`,
  },
  {
    whenCode: /QUOTA/,
    code: "QUOTA_EXCEEDED",
    class: "outOfResources",
    advice: "Raise the quota, or free what uses it.",
  },
  {
    whenCode: /IP_SPACE_EXHAUSTED/,
    code: "IP_SPACE_EXHAUSTED",
    advice: "Widen the subnetwork or its secondary range.",
  },
  {
    whenCode: /PERMISSIONS_ERROR/,
    code: "PERMISSIONS_ERROR",
    advice: "Let the project's Google APIs service agent use the template's image, subnetwork and service account.",
  },
  {
    whenCode: /CONDITION_NOT_MET/,
    whenMessage: /Constraint constraints\/compute.vmExternalIpAccess violated for project/,
    code: "VM_EXTERNAL_IP_ACCESS_POLICY_CONSTRAINT",
    advice: "Remove the external IP from the template, or have the organisation's policy changed.",
  },
  {
    whenMessage: /it requires reservation to be in READY state/,
    code: "RESERVATION_NOT_READY",
    advice: "Wait until the reservation is ready.",
  },
  {
    whenMessage: new RegExp(INVALID_RESERVATION.join("|")),
    code: "INVALID_RESERVATION",
    advice: CHECK_RESERVATION,
  },
  {
    whenMessage: /Specified reservations? .* do(es)? not exist/,
    code: "RESERVATION_NOT_FOUND",
    advice: CHECK_RESERVATION,
  },
  {
    whenMessage: /Specified reservation .* does not have available resources for the request./,
    code: "RESERVATION_CAPACITY_EXCEEDED",
    advice: "Enlarge the reservation, or shrink the group.",
  },
  {
    whenMessage: /No available resources in specified reservations/,
    code: "RESERVATION_INCOMPATIBLE",
    advice: CHECK_RESERVATION,
  },
  {
    whenCode: /CONDITION_NOT_MET/,
    whenMessage: /Unsupported TPU configuration/,
    code: "UNSUPPORTED_TPU_CONFIGURATION",
    advice: "Use a TPU type and topology that the zone offers.",
  },
  {
    whenMessage: /There is no automatic reservation matching the instance in your project/,
    code: "AUTOMATIC_RESERVATIONS_NOT_AVAILABLE",
    advice: CHECK_RESERVATION,
  },
  {
    whenMessage: /All automatic reservations in your project, or shared with your project, are fully consumed/,
    code: "AUTOMATIC_RESERVATIONS_NO_CAPACITY",
    advice: "Enlarge a reservation, or let the template run without one.",
  },
];

export const UNCLASSIFIED = "OTHER";
const OTHER: Rule = { code: UNCLASSIFIED, advice: "See the message, and the group's errors in the console." };
const NOT_STARTED = new Set(["", "PROVISIONING", "STAGING"]);

/** Undefined when no fault matters. A fault that no rule knows is ignored once the VM has started. */
export function classifyCreationError(faults: readonly ComputeFault[], instanceStatus = ""): CreationError | undefined {
  let decisive: Rule | undefined;
  const messages: string[] = [];
  for (const { code, message } of faults) {
    const rule = RULES.find(
      ({ whenCode, whenMessage }) => (whenCode?.test(code) ?? true) && (whenMessage?.test(message) ?? true),
    );
    if (rule === undefined && !NOT_STARTED.has(instanceStatus)) continue;
    decisive = rule ?? decisive ?? OTHER;
    if (message !== "") messages.push(message);
  }
  if (decisive === undefined) return undefined;
  const { code, class: errorClass = "other", advice } = decisive;
  return { code, class: errorClass, message: messages.join("; "), advice };
}

export function describeCreationError({ code, message, advice }: CreationError): string {
  return `${code}: ${message} ${advice}`;
}
