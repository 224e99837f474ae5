import { isDeepStrictEqual } from "node:util";
import type { ApiRequest, Route } from "../../api/route.ts";
import { invalidField, statusError } from "../../http/errors.ts";
import { type BackendService, type EndpointGroup, isEndpointGroup } from "../../state/backend-service.ts";
import { parseLink } from "../../state/links.ts";
import { newFingerprint, type Resource } from "../../state/resource.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { insertRoute, onlyFields, referenced } from "../writable.ts";
import {
  changeRoute,
  checkedInOperation,
  checkOneOf,
  checkUse,
  COMMON_FIELDS,
  guardedDeleteRoute,
  OUTPUT_FIELDS,
  refuseFields,
  userOf,
  withoutEmpty,
} from "./common.ts";
import { checkEndpointBackends } from "./endpoint-group-rules.ts";
import { checkAttachable, checkBalancedOnce } from "./group-rules.ts";

const SETTABLE = `loadBalancingScheme protocol sessionAffinity healthChecks backends timeoutSec connectionDraining
  logConfig fingerprint localityLbPolicy network subsetting`.split(/\s+/);
const SERVICES: StoredType = {
  service: "regionBackendServices",
  collection: "backendServices",
  kind: "backendService",
  scope: "regions/{region}",
  fields: `${COMMON_FIELDS},region,${SETTABLE.join()}`,
  shown: (service: BackendService) => (service.fixedNetwork ? { ...service, fixedNetwork: undefined } : service),
};
const AFFINITIES = ["NONE", "CLIENT_IP", "CLIENT_IP_PROTO", "CLIENT_IP_PORT_PROTO", "CLIENT_IP_NO_DESTINATION"];
const MAX_GROUPS = 50;
const MAX_DRAINING_SEC = 3600;

export const backendServiceRoutes: Route[] = [
  ...readRoutes(SERVICES),
  ...[
    insertRoute(SERVICES, { quota: "BACKEND_SERVICES", build }),
    changeRoute(SERVICES, "update", ["compute.regionBackendServices.update"], updated),
  ].map((route) =>
    checkedInOperation(route, (request, link) => {
      const instanceGroups = groupsIn(request).filter(({ selfLink }) => !isEndpointGroup(selfLink));
      checkBalancedOnce(request.project, link, instanceGroups);
    }),
  ),
  guardedDeleteRoute(SERVICES),
];

function groupsIn(request: ApiRequest): EndpointGroup[] {
  return ((request.body.backends ?? []) as { group: string }[]).map(({ group }) => {
    const collection = /\/networkEndpointGroups\/[^/]+$/.test(group) ? "networkEndpointGroups" : "instanceGroups";
    return referenced(request, "backends.group", group, collection);
  });
}

function updated(service: BackendService, request: ApiRequest): object {
  const { fingerprint, protocol, loadBalancingScheme = "EXTERNAL" } = request.body;
  if (fingerprint !== service.fingerprint) throw statusError(412);
  if (protocol !== service.protocol && userOf(request.project, service.selfLink)) {
    throw invalidField("resource.protocol", String(protocol), "Must match the protocol of its forwarding rules.");
  }
  if (loadBalancingScheme !== (service.loadBalancingScheme ?? loadBalancingScheme)) {
    throw invalidField("resource.loadBalancingScheme", String(loadBalancingScheme), "This field cannot be changed.");
  }
  return build(request, service);
}

function build(request: ApiRequest, before?: BackendService): object {
  const { body, project, scope } = request;
  onlyFields(body, ["name", "description", ...OUTPUT_FIELDS, ...SETTABLE]);
  const internal = body.loadBalancingScheme === "INTERNAL";
  checkSettings(body, internal);
  if (!isDeepStrictEqual(body.logConfig, before?.logConfig)) {
    checkLogConfig((body.logConfig ?? {}) as Record<string, unknown>);
  }
  // GKE turns weights off by sending MAGLEV, so leaving the field out is taken to change nothing.
  const localityLbPolicy = body.localityLbPolicy || before?.localityLbPolicy;
  const check = healthCheckOf(request, internal);
  if (localityLbPolicy === "WEIGHTED_MAGLEV" && !("httpHealthCheck" in check)) {
    throw invalidField("resource.healthChecks", check.selfLink, "Weights need an HTTP health check.");
  }
  const groups = groupsIn(request);
  checkGroups(request, groups, before);
  const fixedNetwork = internal ? networkOf(request, groups, before) : undefined;
  return withoutEmpty({
    sessionAffinity: "NONE",
    loadBalancingScheme: "EXTERNAL",
    ...body,
    ...(localityLbPolicy !== undefined && { localityLbPolicy }),
    ...(fixedNetwork && { fixedNetwork }),
    healthChecks: [check.selfLink],
    backends: groups.map((group, index) => ({ ...(body.backends as object[])[index], group: group.selfLink })),
    region: project.link(scope),
    fingerprint: newFingerprint(),
  });
}

function checkSettings(body: Record<string, unknown>, internal: boolean): void {
  checkOneOf("loadBalancingScheme", body.loadBalancingScheme, ["EXTERNAL", "INTERNAL"]);
  checkOneOf("protocol", body.protocol, ["TCP", "UDP", "UNSPECIFIED"]);
  checkOneOf("sessionAffinity", body.sessionAffinity, AFFINITIES);
  if (!internal) refuseFields(body, ["network", "subsetting"], "Can be set only on an internal backend service.");
  else if (body.localityLbPolicy) refuseFields(body, ["localityLbPolicy"], "Not available for internal services.");
  checkOneOf("localityLbPolicy", body.localityLbPolicy || undefined, ["MAGLEV", "WEIGHTED_MAGLEV"]);
  const seconds = (body as Partial<BackendService>).connectionDraining?.drainingTimeoutSec ?? 0;
  if (!Number.isInteger(seconds) || seconds < 0 || seconds > MAX_DRAINING_SEC) {
    const field = "resource.connectionDraining.drainingTimeoutSec";
    throw invalidField(field, String(seconds), `Must be from 0 to ${MAX_DRAINING_SEC}.`);
  }
}

function checkLogConfig(config: Record<string, unknown>): void {
  const { enable, sampleRate = 1, optionalMode } = config;
  if (!enable) refuseFields(config, ["sampleRate", "optionalMode", "optionalFields"], "Logging must be enabled.");
  if (optionalMode !== "CUSTOM") refuseFields(config, ["optionalFields"], "The optional mode must be CUSTOM.");
  if (!(Number(sampleRate) >= 0 && Number(sampleRate) <= 1)) {
    refuseFields(config, ["sampleRate"], "Must be from 0 to 1.");
  }
}

function healthCheckOf(request: ApiRequest, internal: boolean): Resource {
  const urls = (request.body.healthChecks ?? []) as string[];
  const refuse = (why: string): Error => invalidField("resource.healthChecks", urls.join(), why);
  const [check, second] = urls.map((url) => referenced(request, "healthChecks", url, "healthChecks"));
  if (!check || second) throw refuse("Exactly one health check is required.");
  const scope = parseLink(check.selfLink)?.scope;
  if (scope !== request.scope && !(internal && scope === "global")) {
    throw refuse("Must be a regional health check in the backend service's region.");
  }
  checkUse(request, scope === "global" ? "healthChecks.useReadOnly" : "regionHealthChecks.useReadOnly", check);
  return check;
}

function checkGroups(request: ApiRequest, groups: readonly EndpointGroup[], before?: BackendService): void {
  const refuse = (why: string): Error => invalidField("resource.backends", "", why);
  if (groups.length > MAX_GROUPS) throw refuse(`Too many backends specified. Maximum is ${MAX_GROUPS}.`);
  const kinds = new Set(groups.map(({ selfLink }) => isEndpointGroup(selfLink)));
  if (kinds.size > 1) throw refuse("Instance groups and network endpoint groups cannot be mixed.");
  if (kinds.size > 0 && before?.backends?.some(({ group }) => !kinds.has(isEndpointGroup(group)))) {
    throw refuse("One update cannot swap instance groups and network endpoint groups.");
  }
  if (kinds.has(true)) return checkEndpointBackends(request, groups);
  for (const [index, group] of groups.entries()) {
    checkUse(request, "instanceGroups.use", group);
    checkAttachable(request.project, group, index);
  }
}

/** The network that an internal service is bound to for good, if anything has bound it yet. */
function networkOf(request: ApiRequest, groups: readonly EndpointGroup[], before?: BackendService): string | undefined {
  const { network } = request.body;
  const named = network ? referenced(request, "network", network, "networks").selfLink : undefined;
  const ofGroups = groups.filter(({ selfLink }) => isEndpointGroup(selfLink)).map((group) => group.network);
  const [first, other] = new Set([before?.fixedNetwork, named, ...ofGroups].filter(Boolean));
  if (other) throw invalidField("resource.network", other, `The backend service is in the network '${first}'.`);
  return first;
}
