import { regionOf } from "../gce/names.ts";
import { Label, type LabelKey } from "../kube/well-known.ts";
import type { Vm } from "./vm.ts";

/** The labels that a Node gets from its VM. A label whose value is undefined must be absent from the Node. */
export function labelsOfVm({
  machineType,
  zone,
  provisioningModel,
}: Pick<Vm, "machineType" | "zone" | "provisioningModel">): Partial<Record<LabelKey, string | undefined>> {
  return {
    [Label.instanceType]: machineType,
    [Label.betaInstanceType]: machineType,
    [Label.zone]: zone,
    [Label.betaZone]: zone,
    [Label.region]: regionOf(zone),
    [Label.betaRegion]: regionOf(zone),
    [Label.provisioningModel]: provisioningModel,
  };
}
