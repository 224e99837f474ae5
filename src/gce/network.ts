import type { GceConfig } from "../config/gce-config.ts";
import { messageOf } from "../runtime/text.ts";
import { MetadataError, readMetadataText } from "./metadata.ts";
import { lastSegment, projectPath } from "./names.ts";
import type { ProjectIds } from "./projects.ts";

/** The cluster's VPC network. Its routes and firewall rules live in its project. */
export interface Network {
  readonly project: string;
  readonly name: string;
  readonly path: string;
}

export async function locateNetwork(
  config: GceConfig,
  clusterProject: string,
  projectIds: ProjectIds,
  signal: AbortSignal,
): Promise<Network> {
  const inUrl = /(?:^|\/)projects\/([^/]+)\//.exec(config.networkName ?? "")?.[1];
  const project = await projectIds.resolve(inUrl ?? config.networkProjectId ?? clusterProject, signal);
  const given =
    config.networkName ??
    (await readMetadataText("instance/network-interfaces/0/network", signal).catch((error: unknown) => {
      throw new MetadataError(`${messageOf(error)}. Set network-name in gce.conf`);
    }));
  const name = lastSegment(given);
  return { project, name, path: projectPath(project, "global", "networks", name) };
}
