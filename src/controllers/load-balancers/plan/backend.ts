import { lastSegment, linkOf, pathOfUrl } from "../../../gce/names.ts";
import { describeService } from "../names.ts";
import { type BackendService, type MemberList, sameLink } from "../resources.ts";
import { hasRefusedMembers, poolMemberSteps } from "./members.ts";
import { differences, serviceName, type Situation, type Step } from "./steps.ts";

export interface BackendPlan {
  readonly steps: readonly Step[];
  /** Set for a change that cannot be made while a forwarding rule points here. */
  readonly needsDetaching?: string | undefined;
}

export function planPool(situation: Situation, check: string): BackendPlan {
  const { spec, paths } = situation;
  const path = paths.pool;
  const pool = situation.existing<MemberList>(path);
  // Members are added apart, so that one that Compute refuses cannot keep the pool from being made.
  const body = {
    description: describeService(serviceName(situation)),
    sessionAffinity: spec.affinity,
    healthChecks: [linkOf(check)],
  };
  if (pool === undefined) {
    return {
      steps: [
        { kind: "create", stage: "build", path, body, why: "it is missing" },
        ...poolMemberSteps(situation, undefined, "rebuildBackend"),
      ],
    };
  }
  const why = differences({ sessionAffinity: [pool.sessionAffinity || spec.affinity, spec.affinity] });
  if (why !== undefined) {
    const replace: Step[] = [
      { kind: "delete", stage: "detachBackend", path, why },
      { kind: "create", stage: "rebuildBackend", path, body, why },
    ];
    return {
      steps: [...replace, ...poolMemberSteps(situation, undefined, "rebuildBackend")],
      needsDetaching: `its target pool is replaced for ${why}`,
    };
  }
  // A pool takes one check, so the old one goes first. The new one waits for its firewall rule.
  const checks = pool.healthChecks ?? [];
  const swap = `healthChecks: ${checks.map(lastSegment).join() || "none"} -> ${lastSegment(check)}`;
  const removals = checks
    .filter((other) => !sameLink(other, check))
    .map((other): Step => ({
      kind: "removeHealthCheck",
      stage: "detachBackend",
      path,
      check: pathOfUrl(other),
      why: swap,
    }));
  const additions: Step[] = checks.some((other) => sameLink(other, check))
    ? []
    : [{ kind: "addHealthCheck", stage: "rebuildBackend", path, check, why: swap }];
  return { steps: [...poolMemberSteps(situation, pool, "build"), ...removals, ...additions] };
}

export function planBackendService(
  situation: Situation,
  path: string,
  check: string,
  ourGroups: readonly string[],
): BackendPlan {
  const { spec } = situation;
  const actual = situation.existing<BackendService>(path);
  // A VM can be in one load-balanced group, so another's group may be the only way to reach it.
  const theirs = (actual?.backends ?? [])
    .map(({ group }) => pathOfUrl(group ?? ""))
    .filter((group) => !ourGroups.some((ours) => sameLink(ours, group)) && hasRefusedMembers(situation, group));
  const groups = [...ourGroups, ...theirs];
  const wanted: BackendService = {
    description: spec.sharesBackend ? undefined : describeService(serviceName(situation)),
    loadBalancingScheme: "INTERNAL",
    protocol: spec.protocol,
    sessionAffinity: spec.affinity,
    healthChecks: [linkOf(check)],
    // A backend that stays keeps whatever an operator has set on it.
    backends: groups.map(
      (group) => actual?.backends?.find((backend) => sameLink(backend.group, group)) ?? { group: linkOf(group) },
    ),
  };
  if (actual === undefined) {
    return { steps: [{ kind: "create", stage: "build", path, body: wanted, why: "it is missing" }] };
  }

  const tails = (links: readonly (string | null | undefined)[] | null | undefined): string[] =>
    (links ?? []).map((link) =>
      pathOfUrl(link ?? "")
        .split("/")
        .slice(2)
        .join("/"),
    );
  const protocol = differences({ protocol: [actual.protocol, wanted.protocol] });
  const why = differences({
    description: [actual.description, wanted.description],
    protocol: [actual.protocol, wanted.protocol],
    sessionAffinity: [actual.sessionAffinity ?? "NONE", wanted.sessionAffinity],
    healthChecks: [tails(actual.healthChecks), tails(wanted.healthChecks)],
    backends: [tails(actual.backends?.map(({ group }) => group)), tails(groups)],
  });
  // After the firewall rules, so that a new check's probes get through.
  const steps: Step[] =
    why === undefined ? [] : [{ kind: "update", stage: "rebuildBackend", path, body: { ...actual, ...wanted }, why }];
  return { steps, needsDetaching: protocol && `its backend service changes ${protocol}` };
}
