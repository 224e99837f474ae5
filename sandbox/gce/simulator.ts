import type { ComputeCall } from "./api/admission.ts";
import { BATCH_PATH, serveBatch } from "./api/batch.ts";
import { ComputeApi } from "./api/compute-api.ts";
import type { Latency } from "./api/latency.ts";
import type { AppliedWrite } from "./api/operations.ts";
import type { QuotaSettings } from "./api/quotas.ts";
import type { Route } from "./api/route.ts";
import type { ComputeFault, WireFault } from "./http/faults.ts";
import { listen } from "./http/listen.ts";
import { Traffic, type TrafficControl } from "./http/traffic.ts";
import { type MetadataControl, MetadataServer } from "./metadata/server.ts";
import { metadataTree } from "./metadata/tree.ts";
import type { Packet } from "./packets/firewall.ts";
import type { Probe, ProbeAnswer, ProbeAnswers } from "./packets/health.ts";
import { reach } from "./packets/reach.ts";
import { resourceManager, type ResourceManagerCall, TEST_PERMISSIONS_PATH } from "./resource-manager.ts";
import { catalogRoutes } from "./resources/catalog.ts";
import { groupRoutes } from "./resources/groups.ts";
import { instanceRoutes } from "./resources/instances.ts";
import { addressRoutes } from "./resources/load-balancers/addresses.ts";
import { backendServiceRoutes } from "./resources/load-balancers/backend-services.ts";
import { backendRoutes, dropDeletedVm } from "./resources/load-balancers/backends.ts";
import { endpointGroupRoutes } from "./resources/load-balancers/endpoint-groups.ts";
import { endpointRoutes } from "./resources/load-balancers/endpoints.ts";
import { firewallRoutes } from "./resources/load-balancers/firewalls.ts";
import { forwardingRuleRoutes } from "./resources/load-balancers/forwarding-rules.ts";
import { healthCheckRoutes } from "./resources/load-balancers/health-checks.ts";
import { healthReportRoutes } from "./resources/load-balancers/health-reports.ts";
import { locationRoutes } from "./resources/locations.ts";
import { networkRoutes } from "./resources/networks.ts";
import { operationRoutes } from "./resources/operations.ts";
import { projectRoutes } from "./resources/projects.ts";
import { vpcRouteRoutes } from "./resources/routes.ts";
import { type GroupControl, Groups } from "./state/groups.ts";
import type { Vm, VmRef, VmSpec } from "./state/instance.ts";
import { type Project, type ProjectSpec, regionOf } from "./state/project.ts";
import { Projects } from "./state/projects.ts";
import { Tokens } from "./state/tokens.ts";
import { createVmControl, type VmControl } from "./state/vms.ts";
import { BROKER_PATH, type BrokerCall, tokenBroker } from "./token-broker.ts";

export type { AppliedWrite, ComputeCall, ComputeFault, Latency, Packet, Project, QuotaSettings, Route, WireFault };
export type { Probe, ProbeAnswer, ProbeAnswers };
export type * from "./state/group.ts";
export type * from "./state/instance.ts";

export interface GceSimulatorOptions {
  /** The main project, or just its id. The default is `rig-project`. */
  project?: string | Partial<ProjectSpec>;
  /** The VM that the metadata server speaks for: by default `control-plane`, in the first zone. */
  self?: Partial<VmSpec>;
  latency?: Partial<Latency>;
  quotas?: QuotaSettings;
  /** The clock of quota windows and token expiry, in milliseconds since the epoch. */
  now?: () => number;
}

/** `calls`, `inject`, `before` and `hold` are Compute's; the other endpoints have their own. */
export interface GceSimulator extends VmControl, TrafficControl<ComputeCall, ComputeFault> {
  /** `http://127.0.0.1:PORT/compute/v1/` */
  readonly apiEndpoint: string;
  /** `127.0.0.1:PORT` */
  readonly metadataHost: string;
  /** Points a process at this simulator. */
  readonly env: { GCE_METADATA_HOST: string; CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE: string };
  /** The main project: its id, number, zones, networks, metadata and IAM permissions. */
  readonly project: Project;
  /** The main project's first region, and its zones. */
  readonly region: string;
  readonly zones: readonly string[];
  readonly groups: GroupControl;
  readonly metadata: MetadataControl;
  readonly tokenBroker: TrafficControl<BrokerCall, WireFault> & { readonly url: string };
  /** Served at the origin of `apiEndpoint`. */
  readonly resourceManager: TrafficControl<ResourceManagerCall, WireFault>;
  readonly tokens: Tokens;
  /** A line for each request that was malformed or not implemented. Tests expect it to be empty. */
  readonly rejected: string[];
  /** The VM that the metadata server speaks for; as it last was, if it has been deleted. */
  readonly self: Vm;
  setSelf(vm: VmRef): void;
  addProject(spec: ProjectSpec): Project;
  getProject(idOrNumber: string): Project | undefined;
  deleteProject(idOrNumber: string): void;
  /** The sorted names of the VMs that a packet to a load balancer's IP can arrive at, as things are now. */
  reach(packet: Packet): string[];
  /** Says what VMs answer to the probes that their firewall admits. Without it, all are healthy and send no weight. */
  answerProbes(answers: ProbeAnswers | undefined): void;
  /**
   * The listener runs as each write takes effect, before any other can. What it throws goes to `rejected`.
   * Returns a function that unsubscribes it.
   */
  afterWrite(listener: (write: AppliedWrite) => void): () => void;
  /** Changes the times given, for calls that arrive from now on. */
  setLatency(latency: Partial<Latency>): void;
  /** Also forgets what has been used of them. */
  setQuotas(quotas: QuotaSettings): void;
  addRoutes(routes: readonly Route[]): void;
  /** Every method that is implemented, with the permissions it needs. */
  routes(): readonly Route[];
  close(): Promise<void>;
}

/** Starts a stateful Compute API, metadata server and token broker on loopback. */
export async function startGceSimulator(options: GceSimulatorOptions = {}): Promise<GceSimulator> {
  const { now = Date.now } = options;
  const rejected: string[] = [];
  const main = typeof options.project === "string" ? { id: options.project } : options.project;
  const projects = new Projects({ ...main, id: main?.id ?? "rig-project" });
  const tokens = new Tokens(now);
  const vms = createVmControl(projects);
  const groups = new Groups(projects, vms);

  let self = vms.addVm({ name: "control-plane", ...options.self });
  let selfProject = projects.require(self.project);
  vms.onVmChange(({ vm }) => {
    if (vm.providerId === self.providerId) self = vm;
  });

  const api = new ComputeApi(projects, tokens, rejected, now);
  api.router.add([...instanceRoutes, ...locationRoutes, ...networkRoutes, ...projectRoutes, ...vpcRouteRoutes]);
  api.router.add([...catalogRoutes, ...groupRoutes(groups), ...operationRoutes(api.operations)]);
  let probeAnswers: ProbeAnswers | undefined;
  const answer: ProbeAnswers = (probe) => probeAnswers?.(probe);
  api.router.add([...addressRoutes, ...forwardingRuleRoutes, ...firewallRoutes, ...healthCheckRoutes]);
  api.router.add([...backendRoutes, ...backendServiceRoutes, ...endpointGroupRoutes, ...endpointRoutes]);
  api.router.add(healthReportRoutes(projects, answer));
  vms.onVmChange((change) => dropDeletedVm(projects.find(change.vm.project), change));
  api.quotas.configure(options.quotas ?? false);
  Object.assign(api.latency, options.latency);
  const metadata = new MetadataServer(() => metadataTree(selfProject, self), tokens, rejected);
  const brokerTraffic = new Traffic<BrokerCall>(rejected);
  const broker = tokenBroker(brokerTraffic, tokens);
  const resourceManagerTraffic = new Traffic<ResourceManagerCall>(rejected);
  const testPermissions = resourceManager(resourceManagerTraffic, projects, tokens);

  const apiListener = await listen((request, response) => {
    const { method, url = "" } = request;
    if (url === BROKER_PATH) return broker(request, response);
    if (method === "POST" && url === BATCH_PATH) return serveBatch(request, response);
    if (method === "POST" && TEST_PERMISSIONS_PATH.test(url)) return testPermissions(request, response);
    return api.handle(request, response);
  }, rejected);
  const metadataListener = await listen((request, response) => metadata.handle(request, response), rejected);
  const apiEndpoint = `http://${apiListener.host}/compute/v1/`;
  const region = regionOf(projects.main.defaultZone);

  return {
    ...vms,
    ...api.control,
    apiEndpoint,
    metadataHost: metadataListener.host,
    env: { GCE_METADATA_HOST: metadataListener.host, CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE: apiEndpoint },
    project: projects.main,
    region,
    get zones() {
      const names = projects.main.collection("zones").items.map(({ name }) => name);
      return names.filter((zone) => regionOf(zone) === region);
    },
    groups: groups.control,
    metadata: metadata.control,
    tokenBroker: { ...brokerTraffic.control, url: `http://${apiListener.host}${BROKER_PATH}` },
    resourceManager: resourceManagerTraffic.control,
    tokens,
    rejected,
    get self() {
      return self;
    },
    setSelf(ref) {
      const vm = vms.getVm(ref);
      if (!vm) throw new Error("setSelf needs a VM that exists; call addVm first");
      self = vm;
      selfProject = projects.require(vm.project);
    },
    addProject: (spec) => projects.add(spec),
    getProject: (idOrNumber) => projects.find(idOrNumber),
    deleteProject: (idOrNumber) => void projects.all.delete(projects.require(idOrNumber)),
    reach: (packet) => reach(projects, answer, packet),
    answerProbes: (answers) => void (probeAnswers = answers),
    afterWrite: (listener) => api.operations.afterWrite(listener),
    setLatency: (latency) => void Object.assign(api.latency, latency),
    setQuotas: (quotas) => api.quotas.configure(quotas),
    addRoutes: (routes) => api.router.add(routes),
    routes: () => api.router.routes,
    close: async () => void (await Promise.all([apiListener.close(), metadataListener.close()])),
  };
}
