import type { V1Node, V1Service } from "@kubernetes/client-node";
import type { Vm } from "../sandbox/gce/simulator.ts";
import type { Resource } from "../sandbox/gce/state/resource.ts";
import { NODES } from "../sandbox/kube/admin.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Bystanders } from "./bystanders.ts";
import { type Machines, NODE_TAG } from "./machines.ts";
import { SERVICES } from "./services.ts";

const COLLECTIONS =
  /\/(routes|forwardingRules|addresses|targetPools|backendServices|firewalls|httpHealthChecks|healthChecks|instanceGroups)$/;

interface Stored extends Resource {
  readonly destRange?: string;
  readonly nextHopInstance?: string;
  readonly IPAddress?: string;
  readonly IPProtocol?: string;
  readonly portRange?: string;
  readonly ports?: readonly string[];
  readonly target?: string;
  readonly backendService?: string;
  readonly sessionAffinity?: string;
  readonly instances?: readonly string[];
  readonly healthChecks?: readonly string[];
  readonly backends?: readonly { group: string }[];
  readonly port?: number;
  readonly httpHealthCheck?: { port: number };
  readonly sourceRanges?: readonly string[];
  readonly destinationRanges?: readonly string[];
  readonly targetTags?: readonly string[];
}

/** Compares the cluster and the cloud with what they should be, by following references as traffic would. */
class Audit {
  readonly gaps: string[] = [];
  /** What is left at the end has leaked. */
  readonly unclaimed: Set<Stored>;

  constructor(private readonly resources: readonly Stored[]) {
    this.unclaimed = new Set(resources);
  }

  node(vm: Vm, node: V1Node | undefined): void {
    if (node === undefined) return void this.gaps.push(`VM ${vm.name} (${vm.status}) has no Node`);
    const { metadata, spec, status } = node;
    const taints = vm.status === "RUNNING" ? [] : ["node.cloudprovider.kubernetes.io/shutdown"];
    this.expect(`${vm.name}'s taints`, spec?.taints?.map(({ key }) => key) ?? [], taints);
    this.expect(`${vm.name}'s id`, metadata?.annotations?.["gce-ccm.io/instance-id"], vm.id);
    this.expect(
      `${vm.name}'s addresses`,
      status?.addresses?.map(({ address }) => address),
      [vm.internalIp, vm.externalIp, vm.name].filter(Boolean),
    );
    this.expect(
      `${vm.name}'s network`,
      status?.conditions?.find(({ type }) => type === "NetworkUnavailable")?.status,
      "False",
    );
    this.claim(
      `${vm.name}'s route`,
      ({ destRange, nextHopInstance }) => destRange === spec?.podCIDR && nextHopInstance === vm.instance.selfLink,
    );
  }

  service({ metadata = {}, spec = {}, status }: V1Service, vms: readonly Vm[]): void {
    const what = `Service ${metadata.name}'s`;
    if (metadata.deletionTimestamp) return void this.gaps.push(`${what} deletion is not finished`);
    const name = `a${metadata.uid?.replaceAll("-", "")}`.slice(0, 32);
    const ip = status?.loadBalancer?.ingress?.[0]?.ip;
    const ports = spec.ports?.map(({ port }) => port) ?? [];
    const at = (link: string | undefined): Stored | undefined =>
      this.claim(`${what} ${link?.split("/").at(-2) ?? "reference"}`, ({ selfLink }) => selfLink === link);

    const rule = this.claim(`${what} rule`, ({ selfLink }) => selfLink.endsWith(`/forwardingRules/${name}`));
    this.expect(`${what} rule`, [rule?.IPAddress, rule?.IPProtocol], [ip, spec.ports?.[0]?.protocol]);
    this.expect(
      `${what} ports`,
      rule?.ports ?? rule?.portRange,
      rule?.ports ? ports : `${Math.min(...ports)}-${Math.max(...ports)}`,
    );
    const backend = at(rule?.target ?? rule?.backendService);
    this.expect(
      `${what} affinity`,
      backend?.sessionAffinity,
      spec.sessionAffinity === "ClientIP" ? "CLIENT_IP" : "NONE",
    );
    const members =
      backend?.backends?.flatMap(({ group }) => at(group)?.instances ?? "an empty group") ?? backend?.instances;
    this.expect(
      `${what} backends`,
      members,
      vms.map(({ instance }) => instance.selfLink),
    );
    const check = at(backend?.healthChecks?.[0]);
    this.expect(`${what} health port`, check?.port ?? check?.httpHealthCheck?.port, spec.healthCheckNodePort ?? 10256);
    const suffix = rule?.target ? "-http-hc" : "-hc";
    this.claim(`${what} health firewall`, (each) => each.name.endsWith(`${check?.name}${suffix}`));
    const firewall = this.claim(`${what} firewall`, (each) => each.name === `k8s-fw-${name}`);
    this.expect(
      `${what} firewall`,
      [firewall?.sourceRanges, firewall?.destinationRanges, firewall?.targetTags],
      [spec.loadBalancerSourceRanges, ip, NODE_TAG],
    );
  }

  private claim(what: string, test: (resource: Stored) => boolean): Stored | undefined {
    const found = this.resources.find(test);
    if (found) this.unclaimed.delete(found);
    else this.gaps.push(`${what} is missing`);
    return found;
  }

  private expect(what: string, actual: unknown, wanted: unknown): void {
    const [is, should] = [actual, wanted].map((value) =>
      [value]
        .flat(2)
        .map((each) => String(each).replace(/^https:.*\/zones\//, ""))
        .sort()
        .join(),
    );
    if (is !== should) this.gaps.push(`${what}: ${is}, not ${should}`);
  }
}

/** Empty once everything has converged and nothing has leaked. */
export async function gapsOf({ admin, gce }: Sandbox, machines: Machines, bystanders: Bystanders): Promise<string[]> {
  const [nodes, services] = await Promise.all([admin.list<V1Node>(NODES), admin.list<V1Service>(SERVICES)]);
  const resources = [...gce.project.collections].flatMap(([path, { items }]) => (COLLECTIONS.test(path) ? items : []));
  const audit = new Audit(resources.filter((resource) => !bystanders.resources.has(resource)));
  const vms = machines.all.flatMap((machine) => machines.vmOf(machine) ?? []);
  for (const machine of machines.all) {
    const [vm, node] = [machines.vmOf(machine), nodes.find(({ metadata }) => metadata?.name === machine.name)];
    if (vm) audit.node(vm, node);
    else if (node) audit.gaps.push(`Node ${machine.name} has outlived its VM`);
  }
  for (const service of services) if (service.spec?.type === "LoadBalancer") audit.service(service, vms);
  return [
    ...audit.gaps,
    ...[...audit.unclaimed].map(({ selfLink }) => `${selfLink.split("/").slice(-2).join("/")} has leaked`),
  ];
}
