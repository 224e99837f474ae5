import type { GceConfig } from "../../config/gce-config.ts";
import type { Cloud } from "../../gce/cloud.ts";
import { ComputeError, type ComputeErrorKind } from "../../gce/errors.ts";
import { readMetadataText } from "../../gce/metadata.ts";
import type { AuthHeaders } from "../../gce/tokens.ts";
import type { Expiring } from "../../runtime/expiring.ts";
import { messageOf } from "../../runtime/text.ts";
import { type Diagnosis, fault, ok, type CheckResult } from "./diagnosis.ts";
import { probe } from "./probes.ts";

const FIXES: Readonly<Partial<Record<ComputeErrorKind, string>>> = {
  unauthenticated:
    "Give the VM a service account, or set token-url = nil in gce.conf and name a valid key in GOOGLE_APPLICATION_CREDENTIALS. With a broker, check token-url and token-body.",
  denied: "Enable compute.googleapis.com in the project, and give the VM the cloud-platform access scope.",
  unresolved: "Check project-id and api-endpoint in gce.conf.",
  invalid: "Check local-zone and project-id in gce.conf.",
  rateLimited: "Raise the project's Compute read quota, or find what else uses it.",
};

export async function checkMetadata(gce: GceConfig, needsNetwork: boolean, signal: AbortSignal): Promise<Diagnosis> {
  const unset = [
    ...(gce.projectId === undefined ? ["project-id"] : []),
    ...(gce.localZone === undefined ? ["local-zone"] : []),
    ...(needsNetwork && gce.networkName === undefined ? ["network-name"] : []),
    ...(gce.tokenUrl === "nil" ? [] : ["token-url = nil"]),
  ];
  if (unset.length === 0) return ok("metadata", "This configuration does not need the metadata server");
  try {
    return ok(
      "metadata",
      `The metadata server answers, in project ${await readMetadataText("project/project-id", signal)}`,
    );
  } catch (error) {
    const fix = `Run on a GCE VM with the host's network, or set ${unset.join(", ")} in gce.conf.`;
    return fault("metadata", messageOf(error), fix);
  }
}

export async function checkToken(tokens: Expiring<AuthHeaders>, signal: AbortSignal): Promise<Diagnosis> {
  return tokens.get(signal).then(() => ok("compute", "An access token was issued"), computeFault);
}

/** Makes a real read, since IAM alone does not reveal a disabled API, a narrow access scope or a wrong zone. */
export async function checkCompute(located: Expiring<Cloud>, signal: AbortSignal): Promise<CheckResult<Cloud>> {
  try {
    const cloud = await located.get(signal);
    const probed = await probe(cloud, cloud.project, "compute.instances.get", signal);
    if (probed.kind === "failed") throw probed.error;
    const message = `The Compute API accepts the token, for project ${cloud.project} and zone ${cloud.zone}`;
    return { diagnoses: [ok("compute", message)], value: cloud };
  } catch (error) {
    return { diagnoses: [computeFault(error)] };
  }
}

function computeFault(error: unknown): Diagnosis {
  const fix =
    error instanceof ComputeError
      ? (FIXES[error.kind] ?? "Check api-endpoint, HTTPS_PROXY and the network path to the Compute API.")
      : "Set project-id and local-zone in gce.conf.";
  return fault("compute", messageOf(error), fix);
}
