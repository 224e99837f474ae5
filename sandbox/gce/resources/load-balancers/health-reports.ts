import type { Listed } from "../../api/paging.ts";
import type { ApiRequest, GetRoute, Route } from "../../api/route.ts";
import { invalidField } from "../../http/errors.ts";
import { type Health, healthFor, type ProbeAnswers } from "../../packets/health.ts";
import { type Backend, type Member, membersOfGroup } from "../../packets/members.ts";
import { type EndpointGroup, servicesUsing } from "../../state/backend-service.ts";
import type { ForwardingRule } from "../../state/forwarding-rule.ts";
import { isIpv6 } from "../../state/ip.ts";
import { parseLink, resourceAt } from "../../state/links.ts";
import type { Project } from "../../state/project.ts";
import type { ProjectFinder } from "../../state/projects.ts";
import { unlessEmpty } from "../../state/resource.ts";
import { collectionOf, onlyFields, referenced } from "../writable.ts";
import { checkOneOf, pathOf } from "./common.ts";
import { ENDPOINT_GROUPS } from "./endpoint-groups.ts";

interface Prober {
  readonly projects: ProjectFinder;
  readonly answers: ProbeAnswers;
}

/** The calls that list a backend's members with what the probes found. */
export function healthReportRoutes(projects: ProjectFinder, answers: ProbeAnswers): Route[] {
  const prober = { projects, answers };
  return [
    getHealthRoute(prober, "regionBackendServices", "backendServices", "backendServiceGroupHealth", groupMembers),
    getHealthRoute(prober, "targetPools", "targetPools", "targetPoolInstanceHealth", poolMember),
    {
      kind: "list",
      method: "networkEndpointGroups.listNetworkEndpoints",
      verb: "POST",
      path: "zones/{zone}/networkEndpointGroups/{name}/listNetworkEndpoints",
      permissions: ["compute.networkEndpointGroups.get"],
      replyKind: "compute#networkEndpointGroupsListNetworkEndpoints",
      fields: "networkEndpoint(instance,ipAddress,ipv6Address,port,annotations),healths",
      // Pages are cut by name, which Compute's items do not have.
      shown: (item) => ({ ...item, name: undefined }),
      handle: (request) => listEndpoints(prober, request),
    },
  ];
}

function getHealthRoute(
  prober: Prober,
  service: string,
  collection: string,
  kind: string,
  membersAsked: (request: ApiRequest, backend: Backend) => Member[],
): GetRoute {
  return {
    kind: "get",
    method: `${service}.getHealth`,
    verb: "POST",
    path: `regions/{region}/${collection}/{name}/getHealth`,
    permissions: [`compute.${service}.get`],
    fields: "kind,annotations,healthStatus",
    handle(request) {
      const backend = request.project.collection<Backend>(`${request.scope}/${collection}`).require(request.name);
      const statusOf = statusFor(prober, request.project, backend);
      const statuses = membersAsked(request, backend).flatMap((member) =>
        statusOf ? { instance: member.vm.selfLink, ...statusOf(member) } : [],
      );
      return { kind: `compute#${kind}`, healthStatus: unlessEmpty(statuses) };
    },
  };
}

function groupMembers(request: ApiRequest, service: Backend): Member[] {
  const projects = { find: request.findProject };
  const url = String(request.body.group ?? "");
  const link = /(^|\/)projects\//.test(url) ? url : request.project.link(url);
  const group = resourceAt<EndpointGroup>(projects, link);
  if (!group || !service.backends?.some((backend) => pathOf(backend.group) === pathOf(group.selfLink))) {
    throw invalidField("resource.group", url, "Must be one of the backend service's groups.");
  }
  return membersOfGroup(projects, group);
}

function poolMember(request: ApiRequest, pool: Backend): Member[] {
  const { selfLink } = referenced(request, "instance", request.body.instance, "instances");
  if (!pool.instances?.includes(selfLink)) {
    throw invalidField("resource.instance", pathOf(selfLink), "Must be one of the target pool's instances.");
  }
  return membersOfGroup({ find: request.findProject }, { ...pool, instances: [selfLink] });
}

/** Probes are addressed to a rule's IP, so a backend that no rule points at has no health to report. */
function statusFor(prober: Prober, project: Project, backend: Backend): ((member: Member) => object) | undefined {
  const probes = project
    .collection<ForwardingRule>(`${parseLink(backend.selfLink)?.scope}/forwardingRules`)
    .items.filter((rule) => (rule.backendService ?? rule.target) === backend.selfLink)
    .map((rule) => ({ ipv6: isIpv6(rule.IPAddress), of: healthFor(prober.projects, prober.answers, rule, backend) }));
  if (probes.length === 0) return undefined;
  return (member) => {
    const found = (ipv6: boolean): Health[] =>
      probes.filter((probe) => probe.ipv6 === ipv6).map((probe) => probe.of(member));
    const [ipv4, ipv6] = [found(false), found(true)];
    const main = ipv4.length > 0 ? ipv4 : ipv6;
    return {
      healthState: stateOf(main),
      ipv6HealthState: ipv6.length > 0 ? stateOf(ipv6) : undefined,
      // The API gives the weight as text.
      weight: main[0]?.weight?.toString(),
      weightError: main[0]?.weightError,
    };
  };
}

function stateOf(results: readonly Health[]): string {
  return results.every(({ healthy }) => healthy) ? "HEALTHY" : "UNHEALTHY";
}

function listEndpoints(prober: Prober, request: ApiRequest): Listed[] {
  const { body, project } = request;
  onlyFields(body, ["healthStatus"]);
  checkOneOf("healthStatus", body.healthStatus, ["SHOW", "SKIP"]);
  const group = collectionOf<EndpointGroup>(ENDPOINT_GROUPS, request).require(request.name);
  const draining = new Set(group.draining?.map(({ instance }) => instance));
  const reports = (body.healthStatus === "SHOW" ? servicesUsing(project, group) : []).flatMap((service) => {
    const statusOf = statusFor(prober, project, service);
    return statusOf ? { backendService: { backendService: service.selfLink }, statusOf } : [];
  });
  const instances = [...(group.instances ?? []), ...draining].toSorted();
  return membersOfGroup(prober.projects, { ...group, instances }).map((member) => ({
    name: member.vm.name,
    networkEndpoint: { instance: member.vm.name, ipAddress: member.nic?.networkIP },
    healths: unlessEmpty(
      reports.map(({ backendService, statusOf }) => ({
        backendService,
        ...(draining.has(member.vm.selfLink)
          ? { healthState: "DRAINING" }
          : { ...statusOf(member), weight: undefined, weightError: undefined }),
      })),
    ),
  }));
}
