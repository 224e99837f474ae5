import type { Cloud } from "../../gce/cloud.ts";
import { isComputeError } from "../../gce/errors.ts";
import { messageOf } from "../../runtime/text.ts";
import { type Diagnosis, fault, ok, unchecked } from "./diagnosis.ts";

const FIX = "Check network-name and network-project-id in gce.conf.";

/** A list of routes succeeds for a network that does not exist, so only this shows a wrong name. */
export async function checkNetwork(cloud: Cloud, signal: AbortSignal): Promise<Diagnosis> {
  try {
    const { name, project, path } = await cloud.network.get(signal);
    return (await cloud.compute.get(path, { fields: "name" }, signal))
      ? ok("network", `Network ${name} exists in ${project}`)
      : fault("network", `Network ${name} does not exist in ${project}`, FIX);
  } catch (error) {
    return isComputeError(error, "denied")
      ? unchecked("network", messageOf(error), "Grant compute.networks.get in the network's project.")
      : fault("network", messageOf(error), FIX);
  }
}
