import { isLoopbackHost } from "../../runtime/cidr.ts";
import type { Environment } from "../../config/gce-config.ts";
import { parseSecureUrl, SECURE_URL } from "../../config/gce-keys.ts";
import { projectPath } from "../../gce/names.ts";
import type { ComputeTransport } from "../../gce/transport.ts";
import { fault, type CheckResult } from "./diagnosis.ts";

const VARIABLE = "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER";

/** Cloud Resource Manager's base URL. If Compute is on loopback then so is this, so that a token stays local. */
export function resourceManagerEndpoint(apiEndpoint: string, env: Environment): CheckResult<string> {
  const override = env[VARIABLE];
  if (!override) {
    const { hostname, origin } = new URL(apiEndpoint);
    return {
      diagnoses: [],
      value: `${isLoopbackHost(hostname) ? origin : "https://cloudresourcemanager.googleapis.com"}/v1/`,
    };
  }
  const url = parseSecureUrl(override);
  // gcloud takes this variable without the version.
  if (url) return { diagnoses: [], value: `${url.origin}${url.pathname.replace(/(\/v1)?\/?$/, "")}/v1/` };
  return { diagnoses: [fault("configuration", `${VARIABLE} is not valid`, `Give ${SECURE_URL}, or unset it.`)] };
}

/** Those of `permissions` that the caller holds on the project. Asking needs no permission. */
export async function testIamPermissions(
  transport: ComputeTransport,
  project: string,
  permissions: readonly string[],
  signal: AbortSignal,
): Promise<Set<string>> {
  const call = { method: "POST", path: `${projectPath(project)}:testIamPermissions`, body: { permissions } } as const;
  const { body } = await transport.send<{ permissions?: string[] }>(call, signal);
  return new Set(body.permissions);
}
