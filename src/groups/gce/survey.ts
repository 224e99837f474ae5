import { parseResourcePath } from "../../gce/names.ts";
import { grouped } from "../../runtime/collections.ts";
import { escapeRegExp } from "../../runtime/text.ts";
import { Semaphore } from "../../runtime/wait-line.ts";
import type { Group, Member } from "../groups.ts";
import type { GceCatalog, GroupInstance } from "./catalog-types.ts";
import { updateOf } from "./parse.ts";

const PAGE_SIZE = 500;
const MAX_FILTER_CHARACTERS = 3500;
/** Each page brings its VMs' whole metadata, so this also bounds memory. */
const PAGES_AT_ONCE = 12;

interface Query {
  readonly project: string;
  readonly zone: string;
  readonly prefixes: string[];
  vms: number;
}

/**
 * The members of settled groups, from lists of VMs. Pages of one list come one after another, so the
 * lists are cut by base name into about a page each and read together. A group whose VMs do not add
 * up is left out: only its own listing shows members that are failing, renamed or abandoned.
 */
export async function surveyMembers(
  catalog: GceCatalog,
  groups: readonly Group[],
  signal: AbortSignal,
): Promise<Map<string, Member[]>> {
  const settled = groups.filter((group) => group.stable && !group.standbySize);
  const queries = queriesFor(settled.filter(({ targetSize }) => targetSize > 0));
  const slots = new Semaphore(PAGES_AT_ONCE);
  const read = ({ project, zone, prefixes }: Query): Promise<GroupInstance[]> =>
    slots.run(signal, () =>
      catalog.instances(zone, { project, filter: `name eq "(${prefixes.join("|")}).*"`, signal }),
    );
  const lists = queries.length < settled.length ? await Promise.allSettled(queries.map(read)) : [];
  // Prefixes can overlap, so a VM can come twice.
  const vms = new Map(
    lists.flatMap((list) => (list.status === "fulfilled" ? list.value : [])).map((vm) => [vm.providerID, vm]),
  );
  const byGroup = grouped([...vms.values()].map((vm) => [vm.groupId, vm] as const));

  const members = new Map<string, Member[]>();
  for (const group of settled) {
    const own = group.targetSize === 0 ? [] : (byGroup.get(group.id) ?? []);
    if (
      own.length !== group.targetSize ||
      own.some(({ state, template }) => state !== "running" || template === undefined)
    ) {
      continue;
    }
    members.set(
      group.id,
      own.map(({ groupId: _groupId, ...vm }) => ({ ...vm, update: updateOf(group, vm.template) })),
    );
  }
  return members;
}

function queriesFor(groups: readonly Group[]): Query[] {
  const queries: Query[] = [];
  const open = new Map<string, Query>();
  for (const group of groups) {
    const { project } = parseResourcePath(group.id);
    const prefix = escapeRegExp((group.baseInstanceName ?? "").replace(/#.*/, ""));
    const vms = Math.ceil(group.targetSize / group.zones.length);
    for (const zone of group.zones) {
      let query = open.get(`${project}/${zone}`);
      if (
        query === undefined ||
        query.vms + vms > PAGE_SIZE ||
        query.prefixes.join("|").length > MAX_FILTER_CHARACTERS
      ) {
        query = { project, zone, prefixes: [], vms: 0 };
        open.set(`${project}/${zone}`, query);
        queries.push(query);
      }
      query.prefixes.push(prefix);
      query.vms += vms;
    }
  }
  return queries;
}
