import { messageOf } from "../../runtime/text.ts";
import type { InspectorParts } from "../definition.ts";
import type { Finding, Findings, Inspector } from "../inspector.ts";
import { backendsOf } from "./backends.ts";
import { describeStep } from "./calls.ts";
import { ClusterId, clusterIdChange } from "./cluster-id.ts";
import { unconfirmedPaths } from "./confirmation.ts";
import type { Design } from "./design.ts";
import { parseJournal } from "./journal.ts";
import { loadBalancerName } from "./names.ts";
import { Observer, type ServiceObservation } from "./observer.ts";
import { planLoadBalancer, planTeardown } from "./plan/plan.ts";
import type { Plan } from "./plan/steps.ts";
import type { MemberList } from "./resources.ts";
import { patchFor, stepChange, updateAfter, updateAfterTeardown, updateBefore } from "./service-updates.ts";
import { createServiceCache, isPaused, needsTeardown, type ServiceView, wantsLoadBalancer } from "./services.ts";

const topic = "Load balancer";
/** A get can show a resource that a list left out, and the next plan may then rest on others. */
const CONFIRMATIONS = 3;

/** The `details` of a Service's finding. */
export interface ServiceExplanation {
  readonly service: string;
  /** The name of its forwarding rule, and of most of its other resources. */
  readonly loadBalancer: string;
  readonly scheme: string;
  readonly design: Design;
  readonly statusIp: string | undefined;
  /** With that of the second family, if it has one. */
  readonly statusIps: readonly string[];
  readonly state: keyof typeof STATES;
  readonly problem: string | undefined;
  readonly backends: number;
  /** The paths of those that exist. */
  readonly resources: readonly string[];
  /** For a paused Service, what would be done if it were not. */
  readonly steps: readonly { readonly stage: string; readonly action: string; readonly why: string }[];
  readonly warnings: readonly string[];
}

const STATES = {
  settled: "Its load balancer is as the Service asks.",
  pending: "Its load balancer, or its status, will be changed.",
  blocked: "It cannot have what it asks for. Its backends are kept current, and its firewall rule is only narrowed.",
  tearingDown: "Its load balancer will be deleted, and then its finalizers removed.",
  paused: "It is left alone while it has the annotation gce-ccm.io/paused. These steps are waiting.",
  handedOff: "Its annotations, finalizers or forwarding rule give it to another controller.",
  notOurs: "It is not of type LoadBalancer, or it has another controller's loadBalancerClass.",
} as const;

export function loadBalancerInspector({
  settings,
  fleet,
  client,
  runtime,
  subject,
  require,
}: InspectorParts): Inspector {
  const services = require("Services", createServiceCache);
  const clusterId = new ClusterId(client, fleet.cloud, services, runtime.log);
  const observer = new Observer({ fleet, services, client, flags: settings.flags, runtime }, (signal) =>
    clusterId.find(signal),
  );
  const isChosen = (service: ServiceView): boolean =>
    subject?.name === undefined ? isLookedAfter(service) : subject.name === nameOf(service);

  async function findingOf(service: ServiceView, signal: AbortSignal): Promise<Finding> {
    const startedAt = runtime.clock.now();
    const observation = await observer.observe(service, true, "foreground", signal);
    const { previousRule, previousRules } = parseJournal(service.journal);
    const history = { previousRule, previousRules, mayCreate: false, mayDelete: () => false };
    const pass = { cause: "edit", startedAt, wasSettled: false } as const;
    for (let round = 0; ; round++) {
      const situation = observation.situation(history);
      const plan = plannerOf(service)?.(situation);
      const unconfirmed = plan ? unconfirmedPaths(plan, situation, observation.resources, observer.store, pass) : [];
      if (unconfirmed.length === 0 || round === CONFIRMATIONS) return describe(service, observation, plan, observer);
      await observer.store.confirm(unconfirmed, "foreground", signal);
    }
  }

  return {
    async inspect(_, signal) {
      observer.backends = backendsOf(fleet);
      const chosen = [...services.values()].filter(isChosen);
      const findings: Findings = new Map();
      // All at once, so that they share one list of each collection.
      const inspected = chosen.map(async (service) => {
        const finding = await findingOf(service, signal).catch((error: unknown): Finding => {
          return { topic, why: "Its load balancer could not be read.", failure: messageOf(error) };
        });
        findings.set(`service/${nameOf(service)}`, finding);
      });
      await Promise.all(inspected);
      for (const { uid } of chosen) observer.forget(uid);
      const change = clusterId.unrecorded === undefined ? undefined : clusterIdChange(clusterId.unrecorded);
      if (change) findings.set(change.object, { topic, why: "The cluster has no ID yet.", changes: [change] });
      return findings;
    },
  };
}

function describe(
  service: ServiceView,
  { spec, resources, endpointGroups }: ServiceObservation,
  plan: Plan | undefined,
  { backends, store }: Observer,
): Finding {
  const state = stateOf(service, plan);
  const members = endpointGroups.reduce((sum, path) => sum + (store.peek<MemberList>(path)?.members.size ?? 0), 0);
  const details: ServiceExplanation = {
    service: nameOf(service),
    loadBalancer: loadBalancerName(service.uid),
    scheme: spec.scheme,
    design: spec.design,
    statusIp: service.statusIps[0],
    statusIps: service.statusIps,
    state,
    problem: plan?.problem?.message,
    backends: spec.design === "endpoints" ? members : backends.members.size,
    resources: plan ? resources.filter((path) => store.peek(path) !== undefined) : [],
    steps: plan?.steps.map((step) => ({ stage: step.stage, action: describeStep(step), why: step.why })) ?? [],
    warnings: plan?.warnings().map(({ message }) => message) ?? [],
  };
  if (plan === undefined) return { topic, why: STATES[state], details };

  const updates = wantsLoadBalancer(service)
    ? [updateBefore(plan, spec, service), ...(plan.handedOff ? [] : [updateAfter(plan, spec)])]
    : [updateAfterTeardown(plan, service)];
  const changes = [
    ...plan.steps.map((step) => stepChange(service, step)),
    ...updates.flatMap((update) => patchFor(service, update)?.change ?? []),
  ];
  const fallsShort = state === "settled" && details.warnings.length > 0;
  const why = [
    fallsShort ? "Nothing is pending, but its load balancer falls short of the Service." : STATES[state],
    ...(plan.problem ? [plan.problem.message] : []),
    ...details.warnings.map((warning) => `Warning: ${warning}`),
  ];
  const blockedBy = plan.problem ? "SyncLoadBalancerFailed" : plan.warnings()[0]?.reason;
  return { topic, blockedBy, why: why.join("\n"), details, changes };
}

function isLookedAfter(service: ServiceView): boolean {
  return plannerOf(service) !== undefined && !isPaused(service);
}

function plannerOf(service: ServiceView): typeof planLoadBalancer | undefined {
  return wantsLoadBalancer(service) ? planLoadBalancer : needsTeardown(service) ? planTeardown : undefined;
}

function stateOf(service: ServiceView, plan: Plan | undefined): ServiceExplanation["state"] {
  if (plan === undefined) return "notOurs";
  if (isPaused(service)) return "paused";
  if (plan.handedOff) return "handedOff";
  if (plan.problem !== undefined) return "blocked";
  if (!wantsLoadBalancer(service)) return "tearingDown";
  return plan.steps.length === 0 && plan.ips?.join() === service.statusIps.join() ? "settled" : "pending";
}

function nameOf({ namespace, name }: ServiceView): string {
  return `${namespace}/${name}`;
}
