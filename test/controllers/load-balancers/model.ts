import assert from "node:assert/strict";
import { resultOf } from "../../../src/controllers/load-balancers/calls.ts";
import { planLoadBalancer, planTeardown } from "../../../src/controllers/load-balancers/plan/plan.ts";
import type { Situation, Step } from "../../../src/controllers/load-balancers/plan/steps.ts";
import { Finalizer, wantsLoadBalancer } from "../../../src/controllers/load-balancers/services.ts";
import { lastSegment, linkOf, pathOfUrl } from "../../../src/gce/names.ts";
import { backendsOf, NO_HISTORY, paths, REGION, situationOf } from "./situations.ts";

const MAX_STEPS = 60;

export const RESERVED = [
  { name: "outer", address: "203.0.113.1", addressType: "EXTERNAL", networkTier: "PREMIUM" },
  { name: "inner", address: "10.9.0.1", addressType: "INTERNAL", subnetwork: linkOf(`${REGION}/subnetworks/main`) },
];

const linksOf = ({ target, backendService, healthChecks = [], backends = [] }) =>
  [target, backendService, ...healthChecks, ...backends.map(({ group }) => group)].filter(Boolean).map(pathOfUrl);

/** One Service, and a Compute that throws at whatever the real one refuses. It remembers only what a journal holds, as after a crash. */
export class Model {
  readonly resources = new Map<string, any>(RESERVED.map((each) => [`${REGION}/addresses/${each.name}`, each]));
  readonly finalizers = new Set<string>();
  statusIp: string | undefined;
  wish: any;
  /** While it is set, the planner is told that its last attempt failed. */
  failure: string | undefined;
  private previousRule: any;
  private lostIp: string | undefined;
  private issued = 0;

  get rule() {
    return this.resources.get(paths.rule);
  }

  /** Without the user's addresses. */
  get built() {
    return [...this.resources.keys()].filter((path) => !RESERVED.some(({ name }) => name === lastSegment(path))).sort();
  }

  situation(): Situation {
    const { annotations, spec: fields, nodes, tags } = this.wish;
    const service = {
      metadata: { annotations, finalizers: [...this.finalizers] },
      spec: fields,
      status: { loadBalancer: { ingress: this.statusIp ? [{ ip: this.statusIp }] : [] } },
    };
    return situationOf(service, {
      backends: backendsOf(nodes, tags),
      addresses: this.addresses(),
      history: { ...NO_HISTORY, lostIp: this.lostIp, previousRule: this.previousRule, failure: this.failure },
      existing: (path) => this.resources.get(path),
    });
  }

  plan() {
    const situation = this.situation();
    return (wantsLoadBalancer(situation.service) ? planLoadBalancer : planTeardown)(situation);
  }

  /** Carries out any one step of the first stage. False when there is none. */
  step(choice: number) {
    const { service, spec } = this.situation();
    const { steps, ips, problem } = this.plan();
    if (wantsLoadBalancer(service) && !problem) this.finalizers.add(Finalizer[spec.scheme]);
    this.statusIp = ips?.[0] ?? this.statusIp;
    const stage = steps.filter((step) => step.stage === steps[0].stage);
    if (stage.length > 0) this.apply(stage[choice % stage.length]);
    else if (!problem) this.finalizers.delete(Finalizer[spec.scheme === "internal" ? "external" : "internal"]);
    return stage.length > 0;
  }

  settle(choice = 0, afterEach = () => {}) {
    for (let count = 0; this.step(choice + count); count++) {
      if (count > MAX_STEPS) assert.fail(`It never ends: ${JSON.stringify(this.plan().steps)}`);
      afterEach();
    }
  }

  private addresses() {
    return [...this.resources].flatMap(([path, each]) => (path.includes("/addresses/") ? [each] : []));
  }

  private apply(step: Step) {
    const { path, kind } = step;
    const before = this.resources.get(path);
    assert.equal(before === undefined, kind === "create", `${kind} ${path}`);
    if (path === paths.rule) this.previousRule = wantsLoadBalancer(this.situation().service) ? before : undefined;
    if (kind === "delete") {
      assert(![...this.resources.values()].some((each) => linksOf(each).includes(path)), `${path} is in use`);
      return void this.resources.delete(path);
    }
    const result = resultOf(step, before);
    const readBack = "members" in step ? { members: new Set(step.members), subnetwork: "main" } : (step as any).body;
    const after: any = { ...(result === "unknown" ? readBack : result), name: lastSegment(path) };
    for (const link of linksOf(after)) assert(this.resources.has(link), `${path} refers to the missing ${link}`);
    assert((after.healthChecks ?? []).length <= 1, `${path} has two checks`);

    const reserved = (ip: string) => this.addresses().some(({ address }) => address === ip);
    if (paths.holds.includes(path)) {
      const internal = after.addressType === "INTERNAL";
      const prefix = !internal ? "35.0.0." : after.subnetwork.endsWith("/main") ? "10.9.1." : "10.8.1.";
      const free = internal ? after.address?.startsWith(prefix.slice(0, 5)) : this.rule?.IPAddress === after.address;
      if (after.address && (!free || reserved(after.address))) {
        assert(kind === "create" && step.lostIp, `${after.address} cannot be reserved`);
        return void (this.lostIp = step.lostIp);
      }
      after.address ??= `${prefix}${++this.issued}`;
    }
    if (path === paths.rule) assert(reserved(after.IPAddress), `${after.IPAddress} is not reserved`);
    this.resources.set(path, after);
    const backend = this.rule?.backendService && this.resources.get(pathOfUrl(this.rule.backendService));
    if (backend) assert.equal(backend.protocol, this.rule.IPProtocol);
  }
}
