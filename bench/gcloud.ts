import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";
import type { GceSimulator } from "../sandbox/gce/simulator.ts";

export function hasGcloud(): boolean {
  return (process.env.PATH ?? "").split(delimiter).some((folder) => {
    try {
      accessSync(join(folder, "gcloud"), constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}

/** Keeps gcloud on the simulator, and away from the user's own configuration and Google's servers. */
export function gcloudEnv(gce: GceSimulator, folder: string): Record<string, string> {
  return {
    ...gce.env,
    GCE_METADATA_ROOT: gce.metadataHost,
    GCE_METADATA_IP: gce.metadataHost,
    CLOUDSDK_CONFIG: join(folder, "gcloud"),
    CLOUDSDK_AUTH_ACCESS_TOKEN: gce.tokens.mint(),
    CLOUDSDK_CORE_PROJECT: gce.project.id,
    CLOUDSDK_CORE_DISABLE_PROMPTS: "true",
    CLOUDSDK_CORE_DISABLE_USAGE_REPORTING: "true",
    CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK: "true",
    CLOUDSDK_SURVEY_DISABLE_PROMPTS: "true",
  };
}
