import type { Account, Flavour, Member } from "./state.ts";

/** An item of an Elastigroup's `status`, or of an AWS Ocean's `instances`. */
export function statusItem(flavour: Flavour, { id, zone, status, createdAt }: Member): object {
  return flavour === "aws"
    ? { instanceId: id, instanceType: "m5.large", availabilityZone: zone, status: status ?? "fulfilled", createdAt }
    : { instanceName: id, machineType: "e2-standard-2", zone, statusName: status ?? "RUNNING", createdAt };
}

/** An item of an Ocean's `nodes`. */
export function nodeItem(account: Account, { id, zone, status, launchSpecId, createdAt }: Member): object {
  return {
    ...(account.flavour === "aws"
      ? { instanceId: id, instanceType: "m5.large" }
      : { instanceName: id, instanceType: "e2-standard-2" }),
    availabilityZone: zone,
    launchSpecId,
    launchSpecName: launchSpecId && account.get(launchSpecId)?.name,
    nodeName: id,
    registrationStatus: status ?? "Registered",
    createdAt,
  };
}
