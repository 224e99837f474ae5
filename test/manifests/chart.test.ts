import { beforeAll, expect, test } from "vitest";
import { GENERATED, renderChart } from "../../scripts/manifests.ts";
import { loadSettings } from "../../src/config/settings.ts";
import { computeNeedsOf, kubeNeedsOf } from "../../src/manager/permissions.ts";
import { VERSION } from "../../src/runtime/version.ts";
import { grantsOf, objectsOf, podOf, shipped, SHIPPED_PERMISSIONS, shippedText } from "../support/shipped.ts";

const render = async (...values: string[]) => objectsOf(await renderChart(...values));

async function settingsOf(objects) {
  const loaded = await loadSettings([...podOf(objects).containers[0].args, "--cloud-config="], {});
  if (loaded.kind !== "run") throw new Error(`The arguments ask for ${loaded.kind}.`);
  expect(loaded.warnings).toEqual([]);
  return loaded.settings;
}

const rights = (needs) =>
  new Set(
    needs.flatMap(({ namespace, group, resource, name, verbs }) =>
      verbs.map((verb) => `${verb} ${group}/${resource} ${namespace ?? "*"}/${name ?? "*"}`),
    ),
  );

const granted = (objects) =>
  rights(
    grantsOf(objects).flatMap(({ namespace, rules }) =>
      rules.flatMap(({ apiGroups, resources, resourceNames = [undefined], verbs }) =>
        apiGroups!.flatMap((group) =>
          resources!.flatMap((resource) => resourceNames.map((name) => ({ namespace, group, resource, name, verbs }))),
        ),
      ),
    ),
  );

// Installs Helm, under a hook's longer time limit.
beforeAll(() => render());

test.each(Object.keys(GENERATED))("manifests/%s is what `npm run manifests` writes", async (path) => {
  expect(shippedText(path)).toBe(await GENERATED[path]());
});

test("the chart has the package's version", () => {
  expect(shipped("chart/Chart.yaml")[0]).toMatchObject({ version: VERSION, appVersion: VERSION });
});

test.each([
  "dryRun=false",
  "dryRun=true",
  "outOfServiceTaint=true",
  "controllers={cloud-node-controller}",
  "controllers={cloud-node-lifecycle-controller}",
])("with %s, RBAC is what the arguments need, no more and no less", async (value) => {
  const objects = await render(value);
  expect(granted(objects)).toEqual(rights(kubeNeedsOf(await settingsOf(objects))));
});

test("the cluster's IAM role is what the DaemonSet's controllers need, no more and no less", async () => {
  const { controllers } = await settingsOf(shipped("gce-ccm.yaml"));
  expect(new Set(SHIPPED_PERMISSIONS)).toEqual(new Set(computeNeedsOf(controllers).map((need) => need.permission)));
});

test.each(Object.keys(GENERATED).filter((path) => path.startsWith("iam/")))("%s cannot change metadata", (path) => {
  const [{ includedPermissions }] = shipped(path);
  expect(includedPermissions).not.toEqual([]);
  expect(includedPermissions.join("\n")).not.toMatch(/metadata|setIamPolicy|projects\.(?!get$)/im);
});

test("the dry run may change nothing, and shares no port or name with the real one or with upstream", async () => {
  const [real, dry] = [shipped("gce-ccm.yaml"), shipped("gce-ccm-dry-run.yaml")];
  expect([...granted(dry)].filter((right: any) => !/^(get|list|watch) |^create \S+reviews /.test(right))).toEqual([]);
  expect((await settingsOf(dry)).flags).toMatchObject({ dryRun: true, securePort: 10268 });
  expect((await settingsOf(real)).flags).toMatchObject({ dryRun: false, securePort: 10258, leaderElect: true });
  expect(new Set(real.map(({ metadata }) => metadata.name))).toEqual(new Set(["gce-ccm"]));
  expect(new Set(dry.map(({ metadata }) => metadata.name))).toEqual(new Set(["gce-ccm-dry-run"]));
});

test("the Pod needs no Pod network, cluster DNS or privilege", () => {
  expect(podOf(shipped("gce-ccm.yaml"))).toMatchObject({
    hostNetwork: true,
    dnsPolicy: "Default",
    tolerations: [{ operator: "Exists" }],
    securityContext: { runAsNonRoot: true },
    containers: [
      {
        securityContext: {
          readOnlyRootFilesystem: true,
          allowPrivilegeEscalation: false,
          capabilities: { drop: ["ALL"] },
        },
      },
    ],
  });
});

test("each alert links to its troubleshooting section", async () => {
  const { rules } = (await render("metrics.alerts=true")).find(({ kind }) => kind === "PrometheusRule").spec.groups[0];
  const names = ["NoLeader", "NodesWaiting", "InventoryStale", "ComputeErrors", "CallBudgetExhausted", "MassDeletion"];
  expect(rules.map(({ alert, annotations }) => [alert, annotations.runbook_url])).toEqual(
    names.map((name) => [`GceCcm${name}`, `docs/troubleshooting.md#gceccm${name.toLowerCase()}`]),
  );
});

test.each([
  ["image=", "No image is published"],
  ["controllers={cloud-nodes}", "is unknown. Choose from cloud-node-controller"],
  ["controllers=null", "controllers must be a list"],
  ["cloudConfig.secretName=a,cloudConfig.hostPath=/b", "Set only one"],
])("%s is refused with the fix", async (value, message) => {
  await expect(render(value)).rejects.toThrow(message);
});
