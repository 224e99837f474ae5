import { expect, test } from "vitest";
import { loadSettings } from "../../src/config/settings.ts";
import { configFile, example, faultsOf } from "./files.ts";

const NODES = ["cloud-node-controller", "cloud-node-lifecycle-controller"];
const [IPAM, ROUTES, SERVICES] = ["node-ipam-controller", "node-route-controller", "service-lb-controller"];
const ALL = [...NODES, IPAM, ROUTES, SERVICES];

async function run(argv, env = {}, options = {}) {
  const loaded = await loadSettings(argv, env, options);
  if (loaded.kind !== "run") throw new Error(`Got ${loaded.kind}`);
  return { ...loaded, ...loaded.settings, controllers: [...loaded.settings.controllers] };
}
const load = (line) => run(["--cloud-provider=gce", ...line.split(" ")]);

test.each([
  [
    "kOps",
    "kops",
    [...NODES, IPAM, SERVICES],
    "--allocate-node-cidrs=true --cidr-allocator-type=CloudAllocator --cluster-cidr=10.4.0.0/14 --cluster-name=shop-example-com --configure-cloud-routes=false --controllers=* --leader-elect=true --v=2 --use-service-account-credentials=true",
  ],
  [
    "Cluster API",
    "kops",
    ALL,
    "--allocate-node-cidrs=true --cidr-allocator-type=RangeAllocator --cluster-cidr=192.168.0.0/16 --cluster-name=otter --controllers=* --leader-elect=true --v=4 --use-service-account-credentials=true",
  ],
  [
    "kube-up",
    "kube-up",
    ALL,
    "--v=4 --secure-port=10258 --use-service-account-credentials --concurrent-node-syncs=10 --kubeconfig=/etc/ccm/kubeconfig --authorization-kubeconfig=/etc/ccm/kubeconfig --authentication-kubeconfig=/etc/ccm/kubeconfig --cluster-name=heron --cluster-cidr=10.64.0.0/14 --allocate-node-cidrs=true",
  ],
  [
    "OpenShift",
    "openshift",
    [...NODES, SERVICES],
    "--v=3 --controllers=*,-nodeipam --configure-cloud-routes=false --use-service-account-credentials=true --bind-address=127.0.0.1 --cluster-name=lynx-7k2pq --leader-elect=true --leader-elect-lease-duration=15s --leader-elect-renew-deadline=12s --leader-elect-retry-period=3s --leader-elect-resource-namespace=openshift-cloud-controller-manager",
  ],
  [
    "Gardener",
    "gardener",
    ALL,
    "--allocate-node-cidrs=true --cluster-cidr=100.96.0.0/11 --cluster-name=shoot--dev--wren --concurrent-service-syncs=10 --configure-cloud-routes=true --kubeconfig=/etc/ccm/kubeconfig --authentication-kubeconfig=/etc/ccm/kubeconfig --authorization-kubeconfig=/etc/ccm/kubeconfig --leader-elect=true --secure-port=10258 --tls-cert-file=/etc/ccm/tls.crt --tls-private-key-file=/etc/ccm/tls.key --tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 --use-service-account-credentials --v=2",
  ],
])("the command line of %s loads without a warning", async (_, file, controllers, line) => {
  const loaded = await run(["--cloud-provider=gce", `--cloud-config=${example(file)}`, ...line.split(" ")]);
  expect(loaded).toMatchObject({ controllers, warnings: [] });
  expect(loaded.gce.nodeTags).not.toEqual([]);
});

test.each([
  ["--controllers=*,-nodeipam --allocate-node-cidrs=false", [...NODES, SERVICES], [/no --cluster-cidr/]],
  ["--cluster-cidr=10.4.0.0/14", [...NODES, ROUTES, SERVICES], []],
  ["--controllers=cloud-node,cloud-node-lifecycle-controller", NODES, []],
  ["--controllers=service,-service-lb-controller,-cloud-node,cloud-node", [], [/both/, /both/, /nothing to run/]],
  [
    "--controllers=service,cloud-node-controller --controllers -cloud-node",
    [SERVICES],
    [/cloud-node-controller.*both/],
  ],
  ["--controllers=-cloud-node --controllers=service,cloud-node", [SERVICES], [/both on and off/]],
  ["--controllers=service,route,-route", [SERVICES], [/both/]],
  ["--controllers=service,gke-service,-gke-service", [SERVICES], [/both/]],
  ["--controllers=service,-node-csr-approval", [SERVICES], [/"-node-csr-approval" is ignored/]],
  ["--controllers=service,-services", [SERVICES], [/turns nothing off.*Did you mean -service\?/]],
  ["--controllers=service --enable-discrete-port-forwarding", [SERVICES], [/forwarding is ignored/]],
  ["--controllers=-route,*,-gke-service,-gkenetworkparamset", [...NODES, SERVICES], []],
  ["--controllers=-route", [], [/nothing to run/]],
  ["--controllers=service,nodeipam", [SERVICES], [/needs --allocate-node-cidrs/]],
  ["--controllers=service,route --configure-cloud-routes=false", [SERVICES], [/is false/]],
  ["--controllers=service --service-cluster-ip-range=nope", [SERVICES], [/not a CIDR/]],
  ["--controllers=service --leader-elect=false --leader-elect-renew-deadline=1m", [SERVICES], []],
])("%s runs %j", async (line, controllers, warnings) => {
  expect(await load(line)).toMatchObject({
    controllers,
    warnings: warnings.map((warning) => expect.stringMatching(warning)),
  });
});

test.each([
  ["/cloud-controller-manager", /"\/cloud-controller-manager"/],
  ["/usr/local/bin/gce-ccm", /gce-ccm/],
  ["./gcp-cloud-controller-manager", /gcp-cloud/],
  ["/go-runner --redirect-stderr=true /cloud-controller-manager", /go-runner.*--redirect-stderr/],
  ["/go-runner -log-file /var/log/ccm -also-stdout /bin/anything", /-log-file.*standard error/],
  ["/kube-log-runner --flush-interval 5s -- /cloud-controller-manager", /kube-log-runner/],
  ["--log-file=/var/log/ccm.log --also-stdout=false /cloud-controller-manager", /--log-file/],
])("%s before the flags is ignored with a warning, by subcommands too", async (start, warning) => {
  for (const subcommand of [false, true]) {
    const argv = [...start.split(" "), "--cloud-provider=gce", "--controllers=service"];
    expect(await run(argv, {}, { subcommand })).toMatchObject({
      controllers: [SERVICES],
      positionals: [],
      warnings: [expect.stringMatching(warning)],
    });
  }
});

test.each([
  ["/etc/gce.conf", /Unexpected argument/],
  ["/go-runner --dry-run /cloud-controller-manager", /Unexpected argument/],
  ["--dry-run /cloud-controller-manager", /Unexpected argument/],
  ["--log-file=/var/log/ccm.log", /Unknown flag/],
])("%s is not taken for a launcher", async (start, fault) => {
  await expect(run([...start.split(" "), "--cloud-provider=gce"])).rejects.toThrow(fault);
});

test("a Node that is named like the program stays a subcommand's argument", async () => {
  expect((await run(["gce-ccm"], {}, { subcommand: true })).positionals).toEqual(["gce-ccm"]);
});

test("ranges keep their order, and each family has its mask size", async () => {
  const { podNetwork } = await load(
    "--allocate-node-cidrs --cluster-cidr=fd00::/56,10.4.0.1/14 --service-cluster-ip-range=10.96.0.0/12 --node-cidr-mask-size-ipv4=26",
  );
  expect(podNetwork).toMatchObject({
    allocator: "RangeAllocator",
    clusterCidrs: [{ text: "fd00::/56" }, { text: "10.4.0.0/14" }],
    serviceCidrs: [{ text: "10.96.0.0/12" }],
    nodeMaskSizes: { 4: 26, 6: 64 },
  });
});

const ALLOCATE = "--allocate-node-cidrs --cluster-cidr";

test("the plain mask size serves a single stack, and CloudAllocator needs none that fits", async () => {
  expect((await load(`${ALLOCATE}=10.4.0.0/14 --node-cidr-mask-size=25`)).podNetwork.nodeMaskSizes[4]).toBe(25);
  expect((await load(`${ALLOCATE}=fd00::/32 --cidr-allocator-type=CloudAllocator`)).podNetwork.allocator).toBe(
    "CloudAllocator",
  );
});

test.each([
  ["--cloud-provider=", /--cloud-provider is missing/],
  ["--cloud-provider=external", /Pass --cloud-provider=gce/],
  ["--leader-elect false", /as in --leader-elect=false/],
  ["--controllers=*,routes", /"routes" is not in the list of known controllers. Did you mean route\?/],
  ["--controllers=*,gke-service", /only on GKE/],
  ["--controllers=route", /needs --cluster-cidr/],
  ["--configure-cloud-routes", /needs --cluster-cidr/],
  ["--allocate-node-cidrs", /needs --cluster-cidr/],
  ["--cluster-cidr=10.4.0.0", /not a CIDR/],
  ["--cluster-cidr=10.4.0.0/14,10.8.0.0/14", /one of each family/],
  ["--cluster-cidr=10.4.0.0/14 --cluster-name=shop.example.com", /name of a route/],
  [`${ALLOCATE}=10.4.0.0/14 --service-cluster-ip-range=nope`, /not a CIDR/],
  [`${ALLOCATE}=10.4.0.0/14 --cidr-allocator-type=IPAMFromCloud`, /legacy/],
  [`${ALLOCATE}=10.4.0.0/25`, /--node-cidr-mask-size-ipv4 from 25 to 32/],
  [`${ALLOCATE}=10.4.0.0/14 --node-cidr-mask-size=64`, /--node-cidr-mask-size from 14 to 32/],
  [`${ALLOCATE}=fd00::/47`, /--node-cidr-mask-size-ipv6 from 47 to 63/],
  [`${ALLOCATE}=10.4.0.0/14,fd00::/56 --node-cidr-mask-size=24`, /two IP families/],
  [`${ALLOCATE}=10.4.0.0/14 --node-cidr-mask-size=24 --node-cidr-mask-size-ipv4=24`, /Remove one/],
  ["--leader-elect-lease-duration=10s", /longer than --leader-elect-renew-deadline \(10s\)/],
  ["--leader-elect-lease-duration=10.9s", /whole seconds/],
  ["--leader-elect-renew-deadline=2.4s", /1.2 times/],
  ["--leader-elect-lease-duration=60 --leader-elect-renew-deadline=40s", /with a unit/],
  ["--tls-cert-file=tls.crt", /go together/],
])("%s is one fault", async (line, fault) => {
  expect(await faultsOf(load(line))).toEqual([expect.stringMatching(fault)]);
});

test("the faults of the flags and of the file come together", async () => {
  const path = await configFile("[global]\nproject_id = shop\nlocal-zone = europe\n");
  expect(await faultsOf(run(["--secure-port=x", `--cloud-config=${path}`]))).toEqual(
    ["--secure-port", "--cloud-provider", `${path}:2: `, `${path}:3: `].map((text) => expect.stringContaining(text)),
  );
});

test("help and version answer whatever else is wrong", async () => {
  expect(await loadSettings(["--nope", "--help"], {})).toEqual({ kind: "help" });
  expect(await loadSettings(["--version", "--cloud-config=missing"], {})).toEqual({ kind: "version" });
});

test("a subcommand takes positionals and its file from the environment, with no provider", async () => {
  const env = { GCE_CCM_CLOUD_CONFIG: example("gardener") };
  const subcommand = (...argv) => run(argv, env, { subcommand: true });
  expect(await subcommand("a", "--v=2", "b")).toMatchObject({
    positionals: ["a", "b"],
    gce: { projectId: "wren-dev-prj" },
    warnings: [],
  });
  expect((await subcommand("--cloud-config", example("openshift"))).gce.projectId).toBe("lynx-service-prj");
  expect(await faultsOf(subcommand("--cloud-provider=aws"))).toHaveLength(1);
  expect((await run(["--cloud-provider=gce"], env)).gce.projectId).toBeUndefined();
});
