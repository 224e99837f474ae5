import type { protos } from "@google-cloud/compute";
import { pathOfUrl } from "../../gce/names.ts";

export type Address = protos.google.cloud.compute.v1.IAddress;
export type ForwardingRule = protos.google.cloud.compute.v1.IForwardingRule;
export type Firewall = protos.google.cloud.compute.v1.IFirewall;
export type BackendService = protos.google.cloud.compute.v1.IBackendService;

/** A legacy HTTP check has its port and path at the top, where the newer kind nests them. */
export type HealthCheck = protos.google.cloud.compute.v1.IHealthCheck & { port?: number; requestPath?: string };

/** A target pool or an instance group. Members are `ZONE/NAME`. */
export interface MemberList {
  readonly members: ReadonlySet<string>;
  readonly sessionAffinity?: string | null;
  readonly healthChecks?: readonly string[] | null;
}

export function memberKey({ zone, name }: { zone: string; name: string }): string {
  return `${zone}/${name}`;
}

export function memberKeyOfUrl(url: string): string {
  return url.replace(/^.*zones\/([^/]+)\/instances\//, "$1/");
}

/** By scope and name, and by project where both give an id: hosts and spellings differ between replies. */
export function sameLink(a: string | null | undefined, b: string | null | undefined): boolean {
  const parts = (url: string): string[] =>
    /^(?:projects\/([^/]+)\/)?(.*)$/.exec(pathOfUrl(url).replace(/^\//, ""))?.slice(1) ?? [];
  const [[projectA = "0", restA], [projectB = "0", restB]] = [parts(a ?? ""), parts(b ?? "")];
  return restA === restB && (projectA === projectB || /^\d+$/.test(projectA) || /^\d+$/.test(projectB));
}
