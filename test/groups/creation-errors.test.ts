import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { classifyCreationError } from "../../src/groups/creation-errors.ts";

const GUIDE = readFileSync(new URL("../../docs/instance-groups.md", import.meta.url), "utf8");
const NO_EXTERNAL_IP = "Constraint constraints/compute.vmExternalIpAccess violated for project 12.";
const OUT_OF_RESOURCES = ["RESOURCE_POOL_EXHAUSTED", "INSUFFICIENT_CAPACITY", "QUOTA_EXCEEDED"];
/** In order of precedence: Compute's code, its message, and the code reported. */
const KNOWN = [
  ["RESOURCE_POOL_EXHAUSTED", "", "RESOURCE_POOL_EXHAUSTED"],
  ["ZONE_RESOURCE_POOL_EXHAUSTED", "", "RESOURCE_POOL_EXHAUSTED"],
  ["ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "", "RESOURCE_POOL_EXHAUSTED"],
  ["INSUFFICIENT_CAPACITY", "", "INSUFFICIENT_CAPACITY"],
  ["CPUS_QUOTA_REACHED", "", "QUOTA_EXCEEDED"],
  ["IP_SPACE_EXHAUSTED_WITH_DETAILS", "", "IP_SPACE_EXHAUSTED"],
  ["IMAGE_PERMISSIONS_ERROR", "", "PERMISSIONS_ERROR"],
  ["CONDITION_NOT_MET", NO_EXTERNAL_IP, "VM_EXTERNAL_IP_ACCESS_POLICY_CONSTRAINT"],
  ["X", "Cannot use r, it requires reservation to be in READY state", "RESERVATION_NOT_READY"],
  ...[
    "Incompatible AggregateReservation VMFamily",
    "Could not find the given reservation with the following name r",
    "VMs must use ReservationAffinity of ANY",
    "The reservation must exist in the same project as the instance",
    "It is only compatible with Aggregate Reservations",
    "Please target a reservation with workload_type = SERVING",
    "AggregateReservation VMFamily: should be a TPU VM Family for instance with ct5 machine type",
    "VM Family: f is not supported for aggregate reservations. It must be one of g",
    "Reservation r is incorrect for the requested resources",
    "Zone does not currently have sufficient capacity for the requested resources",
  ].map((message) => ["X", message, "INVALID_RESERVATION"]),
  ["X", "Specified reservation r does not exist", "RESERVATION_NOT_FOUND"],
  ["X", "Specified reservations [r, s] do not exist", "RESERVATION_NOT_FOUND"],
  ["X", "Specified reservation r does not have available resources for the request.", "RESERVATION_CAPACITY_EXCEEDED"],
  ["X", "No available resources in specified reservations", "RESERVATION_INCOMPATIBLE"],
  ["CONDITION_NOT_MET", "Unsupported TPU configuration", "UNSUPPORTED_TPU_CONFIGURATION"],
  [
    "X",
    "There is no automatic reservation matching the instance in your project",
    "AUTOMATIC_RESERVATIONS_NOT_AVAILABLE",
  ],
  [
    "X",
    "All automatic reservations in your project, or shared with your project, are fully consumed",
    "AUTOMATIC_RESERVATIONS_NO_CAPACITY",
  ],
];

test.each(KNOWN)("%s %j is reported as %s, which the guide explains", (code, message, reported) => {
  expect(classifyCreationError([{ code, message }], "RUNNING")).toEqual({
    code: reported,
    class: OUT_OF_RESOURCES.includes(reported) ? "outOfResources" : "other",
    message,
    advice: expect.stringMatching(/\w\W?\.$/),
  });
  expect(GUIDE).toContain(`\`${reported}\``);
});

test.each([
  ["quotaExceeded", ""],
  ["REGION_RESOURCE_POOL_EXHAUSTED", ""],
  ["X", NO_EXTERNAL_IP],
  ["X", "Unsupported TPU configuration"],
  ["CONDITION_NOT_MET", "Another policy"],
])("%s %j is OTHER until the VM has started, and then is ignored", (code, message) => {
  for (const status of ["", "PROVISIONING", "STAGING"]) {
    expect(classifyCreationError([{ code, message }], status)).toMatchObject({ code: "OTHER", class: "other" });
  }
  expect(classifyCreationError([{ code, message }], "RUNNING")).toBeUndefined();
});

test("of two rules that fit one fault, the earlier decides", () => {
  for (const [index, [code, message, reported]] of KNOWN.entries()) {
    for (const [, later] of KNOWN.slice(index)) {
      expect(classifyCreationError([{ code, message: `${later}\n${message}` }])?.code).toBe(reported);
    }
  }
});

test("the last known fault decides, and the messages of those not ignored are joined", () => {
  const unknown = fc.tuple(fc.stringMatching(/^[a-z]*$/), fc.stringMatching(/^[a-z]*$/));
  const entries = fc.array(fc.oneof(fc.constantFrom(...KNOWN), unknown));
  fc.assert(
    fc.property(entries, fc.constantFrom("", "STAGING", "RUNNING"), (all: string[][], status) => {
      const counted = all.filter((entry) => status !== "RUNNING" || entry[2]);
      const result = classifyCreationError(
        all.map(([code, message]) => ({ code, message })),
        status,
      );
      if (counted.length === 0) return void expect(result).toBeUndefined();
      expect(result?.code).toBe(counted.findLast((entry) => entry[2])?.[2] ?? "OTHER");
      expect(result?.message).toBe(counted.flatMap(([, message]) => message || []).join("; "));
    }),
  );
});
