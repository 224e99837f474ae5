import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { V1PolicyRule } from "@kubernetes/client-node";
import { parseAllDocuments } from "yaml";
import { CONTROLLER_ALIASES } from "../../src/config/controllers.ts";
import { grouped } from "../../src/runtime/collections.ts";
import { memoize } from "../../sandbox/gce/memoize.ts";
import type { Grant } from "../../sandbox/kube/service-account.ts";
import { flagValue } from "../../sandbox/manager.ts";

const LEASE = "cloud-controller-manager";

export const shippedText = (path: string) => readFileSync(join(import.meta.dirname, "../../manifests", path), "utf8");
export const objectsOf = (text: string): any[] => parseAllDocuments(text).map((document) => document.toJS());
const parsed = memoize((path: string) => objectsOf(shippedText(path)));
export const shipped = (path: string) => structuredClone(parsed(path));
export const podOf = (objects: any[]) => objects.find(({ kind }) => kind === "DaemonSet").spec.template.spec;
export const grantsOf = (objects: any[]): Grant[] =>
  objects.filter(({ rules }) => rules).map(({ metadata, rules }) => ({ namespace: metadata.namespace, rules }));

export const permissionsOf = (role: string): string[] => shipped(`iam/${role}.yaml`)[0].includedPermissions;

/** What the simulator allows, in every project that a test gives no permissions of its own. */
export const SHIPPED_PERMISSIONS: string[] = ["cluster", "network", "load-balancers"].flatMap(permissionsOf);

/** The main identity's rights under kOps: it may neither delete a Node nor review access. */
export const KOPS_RULES: V1PolicyRule[] = [
  { apiGroups: ["*"], resources: ["*"], verbs: ["list", "watch"] },
  { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["get", "create", "update"] },
  { apiGroups: [""], resources: ["events"], verbs: ["create", "patch", "update"] },
  { apiGroups: [""], resources: ["serviceaccounts"], verbs: ["get", "create"] },
  { apiGroups: [""], resources: ["serviceaccounts/token"], verbs: ["create"] },
  { apiGroups: [""], resources: ["namespaces"], verbs: ["get"] },
  { apiGroups: ["authentication.k8s.io"], resources: ["tokenreviews"], verbs: ["create"] },
];

/**
 * The DaemonSet's arguments, and the chart's roles for the controllers that `args` name; with `--dry-run`,
 * the dry run's. Unless `args` speak of election, it contends with no other manager: it has a Lease of
 * its own or, under the test's own `rules`, none.
 */
export function installationFor(args: readonly string[], rules?: readonly V1PolicyRule[]) {
  const isOn = (flag: string) => args.includes(`--${flag}`) || args.includes(`--${flag}=true`);
  const objects = shipped(isOn("dry-run") ? "gce-ccm-dry-run.yaml" : "gce-ccm.yaml");
  const flags: string[] = podOf(objects).containers[0].args;
  const alone = !isOn("dry-run") && !args.some((arg) => arg.startsWith("--leader-elect"));
  if (alone) flags.push(rules ? "--leader-elect=false" : `--leader-elect-resource-name=alone-${randomUUID()}`);

  // The shipped roles cannot ask for other accounts' tokens.
  const ownRules = rules ?? (isOn("use-service-account-credentials") && !isOn("dry-run") ? KOPS_RULES : undefined);
  const all = [...flags, ...args];
  const chosen = controllersIn(args) ?? controllersIn(flags)!;
  const grants = ownRules ? [{ rules: ownRules }] : forLease(chartGrants(chosen, isOn("dry-run")), all);
  return { flags, grants, hasPrivateLease: alone && !rules };
}

/** The entries of every `--controllers`, since a repeated list adds to the first. */
function controllersIn(args: readonly string[]): string[] | undefined {
  const lists = args.flatMap((arg, index) =>
    arg === "--controllers" ? args[index + 1]! : (/^--controllers=(.*)/.exec(arg)?.[1] ?? []),
  );
  return lists.length > 0 ? lists.flatMap((list) => list.split(",").map((entry) => entry.trim())) : undefined;
}

/** From the table that the chart reads, for a list in the form of `--controllers`. */
function chartGrants(entries: string[], dryRun: boolean): Grant[] {
  const { always, controllers } = shipped("chart/needs.yaml")[0][dryRun ? "dryRun" : "acting"];
  const added = Object.entries(CONTROLLER_ALIASES).flatMap(([name, alias]) => {
    const listed = (...wanted: string[]) => wanted.some((entry) => entries.includes(entry));
    return listed("*", name, alias) && !listed(`-${name}`, `-${alias}`) ? controllers[name] : [];
  });
  const rules = [...always, ...added].map(({ namespace, group, resource, name, verbs }): [string, V1PolicyRule] => [
    namespace,
    { apiGroups: [group], resources: [resource], resourceNames: name && [name], verbs },
  ]);
  return [...grouped(rules)].map(([namespace, each]) => ({ namespace, rules: each }));
}

/** The same rights, over the Lease that the arguments name. */
function forLease(grants: Grant[], args: string[]): Grant[] {
  const lease = flagValue(args, "leader-elect-resource-name") ?? LEASE;
  const namespace = flagValue(args, "leader-elect-resource-namespace") ?? "kube-system";
  return grants.flatMap((grant) => {
    if (grant.namespace !== "kube-system") return grant;
    const rules = grant.rules.map((rule) =>
      rule.resourceNames?.includes(LEASE) ? { ...rule, resourceNames: [lease] } : rule,
    );
    return [...new Set([grant.namespace, namespace])].map((each) => ({ namespace: each, rules }));
  });
}
