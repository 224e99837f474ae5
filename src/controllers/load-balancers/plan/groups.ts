import { lastSegment, parseResourcePath } from "../../../gce/names.ts";
import { counted, grouped } from "../../../runtime/collections.ts";
import type { ExternalGroup } from "../external-groups.ts";
import type { MemberRefusal } from "../refusals.ts";
import { type BackendService, type MemberList, sameLink, zoneOfMember } from "../resources.ts";
import { memberSteps } from "./members.ts";
import type { Situation, Step } from "./steps.ts";

/** Upstream's limit, so that it leaves the members as they are after a hand-back. */
const MAX_GROUP_MEMBERS = 1000;

/** The instance groups that internal load balancers need, and the steps to get them. */
export interface GroupsPlan {
  readonly steps: Step[];
  /** Our groups that are to exist. */
  readonly wanted: string[];
  /** The groups to make backends, which Compute allows only once they have had a member. */
  readonly attachable: string[];
  /** Members that are left out because their zone's group is in another subnetwork. */
  readonly inOtherSubnets: string[];
  /** Whether a group that is a backend already may remain one. */
  mayStay(group: string): boolean;
}

export function planGroups(situation: Situation): GroupsPlan {
  const { backends, paths } = situation;
  const external = usableExternalGroups(situation);
  const servedElsewhere = new Set(external.flatMap(({ members }) => members));
  const byZone = grouped(
    [...backends.members.keys()]
      .filter((member) => !backends.otherSubnet.has(member) && !servedElsewhere.has(member))
      .map((member) => [zoneOfMember(member), member] as const),
  );
  const zones = [...paths.groups].flatMap(
    ([zone, path]) => planGroup(situation, path, byZone.get(zone) ?? [], servedElsewhere) ?? [],
  );
  const attachable = [
    ...zones.filter(({ hasMembers }) => hasMembers).map(({ path }) => path),
    ...external.map(({ path }) => path),
  ];
  return {
    steps: zones.flatMap(({ steps }) => steps),
    wanted: zones.map(({ path }) => path),
    attachable,
    inOtherSubnets: zones.flatMap(({ inOtherSubnets }) => inOtherSubnets),
    mayStay(group) {
      if (attachable.some((path) => sameLink(path, group))) return true;
      const { zone = "" } = parseResourcePath(group);
      const ours = zones.find(({ path }) => path === paths.groups.get(zone));
      // A VM can be in one load-balanced group, so someone else's may be the only way to reach it.
      return ours !== undefined && (sameLink(ours.path, group) || ours.hasRefused);
    },
  };
}

interface ZonePlan {
  readonly path: string;
  readonly steps: readonly Step[];
  readonly hasMembers: boolean;
  readonly hasRefused: boolean;
  readonly inOtherSubnets: readonly string[];
}

/** Undefined when the zone needs no group. */
function planGroup(
  situation: Situation,
  path: string,
  candidates: readonly string[],
  servedElsewhere: ReadonlySet<string>,
): ZonePlan | undefined {
  const { backends } = situation;
  const found = situation.existing<MemberList>(path);
  const staying = [...(found?.members ?? [])].filter(
    (member) => backends.members.size === 0 || backends.leftAlone.has(lastSegment(member)),
  );
  // A VM must leave our group before the group that it also belongs to can be a backend.
  const mustLeave = [...(found?.members ?? [])].some((member) => servedElsewhere.has(member));
  const hasLastBackends = found !== undefined && backends.members.size === 0;
  const needsGroup = candidates.length > 0 || staying.length > 0 || mustLeave || hasLastBackends;
  if (!needsGroup) return undefined;

  const fixed = found?.subnetwork ? lastSegment(found.subnetwork) : undefined;
  const best = bestSubnet(situation, path, candidates, fixed, staying.length);
  const replaced = fixed !== undefined && fixed !== best && !situation.isIrreplaceable(path);
  const subnet = replaced ? best : (fixed ?? best);
  const group = replaced ? undefined : found;
  const actual = group?.members ?? new Set<string>();
  const wanted = candidates.filter((member) => backends.subnets.get(member) === subnet).slice(0, MAX_GROUP_MEMBERS);
  const isRefused = (member: string): boolean => currentRefusal(situation, path, member) !== undefined;
  const evicted = (member: string): boolean => isRefused(member) || servedElsewhere.has(member);
  const { additions, removals } = memberSteps(situation, path, actual, new Set(wanted), "build", evicted);
  const [added = 0, removed = 0] = [additions, removals].map((steps) => steps.flatMap(({ members }) => members).length);
  const why = replaced ? `it is fixed to subnetwork ${fixed}, and the Nodes are in ${best}` : "it is missing";
  return {
    path,
    steps: [
      ...(replaced ? replacementSteps(situation, path, why) : []),
      ...(group ? [] : [{ kind: "create", stage: "prepare", path, body: {}, why } as const]),
      ...(actual.size + added <= MAX_GROUP_MEMBERS ? [...additions, ...removals] : [...removals, ...additions]),
    ],
    hasMembers: actual.size + added - removed > 0,
    hasRefused: candidates.some((member) => isRefused(member)),
    inOtherSubnets: candidates.filter((member) => backends.subnets.get(member) !== subnet),
  };
}

/** The configured subnetwork if the zone has a Node there, and otherwise the one that would serve the most. */
function bestSubnet(
  { backends, configuredSubnet, existing, refusalOf }: Situation,
  path: string,
  candidates: readonly string[],
  fixed: string | undefined,
  staying: number,
): string | undefined {
  const members = existing<MemberList>(path)?.members;
  // A refused VM is left out even when its retry is due, or each retry would replace a group that works.
  const usable = candidates.filter((member) => members?.has(member) || refusalOf(path, member)?.kind !== "refused");
  const counts = counted(usable.map((member) => backends.subnets.get(member)));
  if (fixed !== undefined && staying > 0) counts.set(fixed, (counts.get(fixed) ?? 0) + staying);
  if (counts.has(configuredSubnet)) return configuredSubnet;
  const most = Math.max(...counts.values());
  const tied = [...counts.keys()].filter((subnet) => counts.get(subnet) === most).sort();
  const preferred = [backends.usualSubnet, fixed].find((subnet) => tied.includes(subnet));
  return preferred ?? tied[0] ?? fixed ?? backends.subnets.get(candidates[0] ?? "");
}

/** A group's subnetwork can never change, so the group is taken out of every backend service and deleted. */
function replacementSteps(situation: Situation, group: string, why: string): Step[] {
  const detachments = situation.backendServices().flatMap((path): Step[] => {
    const actual = situation.existing<BackendService>(path);
    const backends = actual?.backends?.filter((backend) => !sameLink(backend.group, group));
    if (backends?.length === actual?.backends?.length) return [];
    const body = { ...actual, backends };
    return [{ kind: "update", stage: "detachGroup", path, body, why: `a group is replaced: ${why}`, replaces: group }];
  });
  return [...detachments, { kind: "delete", stage: "deleteGroup", path: group, why, replaces: group }];
}

/** The external groups whose VMs are all Nodes that should get traffic. No VM may be in two of the chosen groups. */
function usableExternalGroups(situation: Situation): ExternalGroup[] {
  const { backends, paths, externalGroups } = situation;
  const taken = new Set<string>();
  const ours = new Set(paths.groups.values());
  return externalGroups.filter(({ path, members }) => {
    const isUsable = (member: string): boolean =>
      (backends.members.has(member) || backends.leftAlone.has(lastSegment(member))) && !taken.has(member);
    if (ours.has(path) || members.length === 0 || !members.every(isUsable)) return false;
    if (members.some((member) => currentRefusal(situation, path, member))) return false;
    for (const member of members) taken.add(member);
    return true;
  });
}

/** Compute's refusal of this VM as a member, for as long as it is too early to try the VM again. */
export function currentRefusal({ refusalOf }: Situation, path: string, member: string): MemberRefusal | undefined {
  const refusal = refusalOf(path, member);
  return refusal?.kind === "refused" && !refusal.due ? refusal : undefined;
}
