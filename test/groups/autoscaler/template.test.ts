import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { templateNode } from "../../../src/groups/autoscaler/template/node.ts";
import { formatQuantity, parseQuantity } from "../../../src/groups/autoscaler/template/quantity.ts";
import { customMachineType } from "../../../src/groups/gce/catalog.ts";
import { InvalidInputError } from "../../../src/runtime/errors.ts";

const [MIB, GIB] = [2 ** 20, 2 ** 30];
const ZONE = "us-central1-a";
const BOOT = { boot: true, kind: "PERSISTENT", type: "pd-ssd", sizeGiB: 100 };
const SSD = { boot: false, kind: "SCRATCH", type: "local-ssd" };
const [MEMORY, STORAGE] = [16797482877, 101136648372];
const plain = (resources: any) => Object.fromEntries(Object.entries<any>(resources).map(([k, v]) => [k, v.string]));
const env = (variables: string) => ({ "kube-env": `AUTOSCALER_ENV_VARS: ${variables}\n` });
const ssds = (count: number) => ({ disks: [BOOT, ...Array.from({ length: count }, () => SSD)] });

function derive(metadata: object = {}, { machine, zones = [ZONE], kubeProxyCpus = 0, ...rest }: any = {}) {
  const template = { name: "v1", machineType: "n2-custom-4-16384", disks: [BOOT], accelerators: [], metadata, ...rest };
  const node: any = templateNode({
    template,
    machine: { ...customMachineType(ZONE, template.machineType), ...machine },
    zones,
    kubeProxyCpus,
  });
  const { capacity, allocatable, conditions } = node.status;
  return { ...node.metadata, ...node.spec, conditions, capacity: plain(capacity), allocatable: plain(allocatable) };
}

function refusal(metadata: object, more?: object) {
  try {
    derive(metadata, more);
  } catch (error) {
    expect(error).toBeInstanceOf(InvalidInputError);
    expect((error as Error).cause).toBeUndefined();
    return (error as Error).message;
  }
  throw new Error("It was accepted.");
}

test("the worked example is right to the byte", () => {
  const { capacity, allocatable } = derive(env("kube_reserved=cpu=80m,memory=1Gi"));
  expect(capacity).toEqual({ cpu: "4", pods: "110", memory: "16797482877", "ephemeral-storage": "101136648372" });
  expect(allocatable).toEqual({ cpu: "3920m", pods: "110", memory: "15618883453", "ephemeral-storage": "91022983535" });
});

test("a template without kube-env gives a ready Linux Node, less the eviction amounts", () => {
  const node = derive();
  expect(node.name).toMatch(/^v1-template-\d+$/);
  expect(node.labels).toEqual({
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/os": "linux",
    "kubernetes.io/hostname": node.name,
    "node.kubernetes.io/instance-type": "n2-custom-4-16384",
    "beta.kubernetes.io/instance-type": "n2-custom-4-16384",
    "topology.kubernetes.io/region": "us-central1",
    "failure-domain.beta.kubernetes.io/region": "us-central1",
    "topology.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "topology.gke.io/zone": ZONE,
  });
  expect(node.taints).toEqual([]);
  expect(node.allocatable).toMatchObject({ memory: `${MEMORY - 100 * MIB}`, "ephemeral-storage": "91022983535" });
  expect(node.conditions.map(({ type, status }) => `${type}=${status}`).join()).toBe(
    "Ready=True,NetworkUnavailable=False,DiskPressure=False,MemoryPressure=False",
  );
});

test("a group of several zones gets no zone label, even a declared one", () => {
  const { labels } = derive(env("node_labels=topology.kubernetes.io/zone=x"), { zones: [ZONE, "us-central1-b"] });
  expect(Object.keys(labels).filter((key) => key.endsWith("/zone"))).toEqual([]);
  expect(labels["topology.kubernetes.io/region"]).toBe("us-central1");
});

describe("capacity", () => {
  test.each([
    ["custom-1-3072", "1", 3072 * MIB - (48 + 16 + 8) * MIB - 5637144],
    ["e2-custom-micro-1024", "2", 1024 * MIB - (16 + 16 + 8) * MIB - 1879048],
    ["e2-custom-medium-8192", "2", 8192 * MIB - (128 + 16 + 64 + 8) * MIB - 15032385],
    ["n2-custom-8-262144-ext", "8", 262144 * MIB - (4096 + 16 + 64 + 248) * MIB],
  ])("%s has %s CPUs, and its memory less the kernel's", (machineType, cpu, memory) => {
    expect(derive({}, { machineType }).capacity).toMatchObject({ cpu, memory: `${memory}` });
  });

  test.each([
    ["os_distribution=cos_containerd", MEMORY, STORAGE],
    ["os_distribution=plan9;arch=sparc", MEMORY, STORAGE],
    ["os_distribution=ubuntu", MEMORY - 4 * MIB, 100 * GIB - 3310346044 - 183609852 - 100 * MIB],
    ["os_distribution=Ubuntu_containerd", MEMORY - 4 * MIB, 100 * GIB - 3310346044 - 183609852 - 100 * MIB],
    ["arch=ARM64", 16 * GIB - 381277387, STORAGE - 64 * MIB],
    ["os=Windows;os_distribution=windows_ltsc", 16 * GIB, 100 * GIB - 121654949 - 10737419],
  ])("%s has its own overheads", (variables, memory, storage) => {
    expect(derive(env(variables)).capacity).toMatchObject({ memory: `${memory}`, "ephemeral-storage": `${storage}` });
  });

  test("Windows is labelled, and an unknown system is refused", () => {
    expect(derive(env("os=windows")).labels["kubernetes.io/os"]).toBe("windows");
    expect(refusal(env("os=plan9"))).toContain("linux or windows");
  });

  test.each([
    ["ARM64", "amd64", "arm64"],
    ["X86_64", "arm64", "amd64"],
    ["ARCHITECTURE_UNSPECIFIED", "arm64", "arm64"],
  ])("a machine of %s with arch=%s is %s", (architecture, arch, wanted) => {
    expect(derive(env(`arch=${arch}`), { machine: { architecture } }).labels["kubernetes.io/arch"]).toBe(wanted);
  });

  test("GPUs come from the template, or else from the machine type", () => {
    const machine = { accelerators: [{ type: "nvidia-l4", count: 8 }] };
    const accelerators = ["nvidia-tesla-t4", "nvidia-tesla-p4", "other"].map((type) => ({ type, count: 2 }));
    expect(derive({}, { machine, accelerators }).allocatable["nvidia.com/gpu"]).toBe("4");
    expect(derive({}, { machine }).allocatable["nvidia.com/gpu"]).toBe("8");
  });

  test.each([
    ["os=linux", 1, 7289472],
    ["os=linux", 8, 51556096],
    ["os=linux", 9, 52837800],
    ["os=linux", 16, 52837800],
    ["os=linux", 24, 78686620],
    ["os_distribution=ubuntu", 2, 13651496],
    ["os=windows", 2, 0],
  ])("with %s, %i local SSDs lose %i KiB", (system, count, overhead) => {
    const node = derive(env(`${system};ephemeral_storage_local_ssd_count=${count}`), ssds(count));
    expect(node.capacity["ephemeral-storage"]).toBe(`${count * 375 * GIB - overhead * 1024}`);
  });

  test("local SSDs count only when declared, and must be attached", () => {
    expect(derive({}, ssds(2)).capacity["ephemeral-storage"]).toBe(`${STORAGE}`);
    expect(refusal({ "gce-ccm-ephemeral-storage-local-ssd-count": "3" }, ssds(2))).toContain("attaches 2");
  });

  test("a boot disk that is blocked or has no size gives no storage, and a tiny one gives 0", () => {
    const blocked = derive({ "gce-ccm-block-eph-storage-boot-disk": "True" });
    for (const node of [blocked, derive(env("BLOCK_EPH_STORAGE_BOOT_DISK=true")), derive({}, { disks: [] })]) {
      expect({ ...node.capacity, ...node.allocatable }).not.toHaveProperty("ephemeral-storage");
    }
    expect(derive({}, { disks: [{ ...BOOT, sizeGiB: 2 }] }).capacity["ephemeral-storage"]).toBe("0");
  });

  test("extended resources override what is computed, labels override them, and bad ones are ignored", () => {
    const { capacity } = derive({
      "gce-ccm-extended-resources": `pods=32,a.io/x=1,bad=-1,=2,huge=${"9".repeat(400)}`,
      "gce-ccm-node-labels": "clusterautoscaler-nodetemplate-resources.a.io/x=2k",
    });
    expect(capacity).toEqual({ ...derive().capacity, pods: "32", "a.io/x": "2000" });
  });
});

describe("allocatable", () => {
  test("kube_reserved falls back to the kubelet's arguments", () => {
    const kubelet = "KUBELET_TEST_ARGS: --v=2 --kube-reserved=cpu=1,ephemeral-storage=1Gi,pods=9,memory=-1 --x\n";
    expect(derive({ "kube-env": kubelet }).allocatable).toEqual({
      ...derive().allocatable,
      cpu: "3",
      "ephemeral-storage": `${91022983535 - GIB}`,
    });
    expect(derive({ "kube-env": kubelet, "gce-ccm-kube-reserved": "cpu=9" }).allocatable.cpu).toBe("0");
  });

  test("eviction amounts are subtracted, and bad ones take the default", () => {
    expect(derive({ "gce-ccm-eviction-hard": "memory.available=1Gi,nodefs.available=50%" }).allocatable).toMatchObject({
      memory: `${MEMORY - GIB}`,
      "ephemeral-storage": `${STORAGE / 2}`,
    });
    const bad = env("evictionHard=memory.available=5%,nodefs.available=101%");
    expect(derive(bad).allocatable).toEqual(derive().allocatable);
  });

  test("a static kube-proxy's CPU is held back", () => {
    expect(derive(env("kube_reserved=cpu=80m"), { kubeProxyCpus: 0.1 }).allocatable.cpu).toBe("3820m");
  });
});

describe("labels and taints", () => {
  test("a metadata item wins over AUTOSCALER_ENV_VARS, which wins over NODE_LABELS and NODE_TAINTS", () => {
    const old = "NODE_LABELS: from=old\nNODE_TAINTS: old:NoSchedule\n";
    const both = `${old}AUTOSCALER_ENV_VARS: node_labels=from=vars;node_taints='vars:NoSchedule';\n`;
    const items = { "gce-ccm-node-labels": "from=item", "gce-ccm-node-taints": "item:NoSchedule" };
    const nodes = [{ "kube-env": old }, { "kube-env": both }, { "kube-env": both, ...items }].map((m) => derive(m));
    expect(nodes.map(({ labels }) => labels.from)).toEqual(["old", "vars", "item"]);
    expect(nodes.map(({ taints }) => taints.map(({ key }) => key).join())).toEqual(["old", "vars", "item"]);
  });

  test("short taints are accepted, and a repeated key keeps each effect once", () => {
    expect(derive(env("node_taints=a:NoSchedule,b=1:NoSchedule,b=1:NoExecute,b = 2 :NoSchedule")).taints).toEqual([
      { key: "a", effect: "NoSchedule" },
      { key: "b", value: "2", effect: "NoSchedule" },
      { key: "b", value: "1", effect: "NoExecute" },
    ]);
  });

  test.each(["a", "a=b", "a=b:Never", ":NoSchedule", "a/b/c:NoSchedule"])("the taint %s is refused", (taint) => {
    expect(refusal({ "gce-ccm-node-taints": `ok:NoExecute,${taint}` })).toContain("template v1: taint 2 is not valid");
  });

  test.each(["a", "a: b", "=b", "a=b c=d", "a=b;c=d"])("the label %s is refused", (label) => {
    expect(refusal({ "gce-ccm-node-labels": `ok=,${label}` })).toContain("template v1: label 2 is not valid");
  });

  test("any valid labels come back, however they are separated", () => {
    const word = fc.stringMatching(/^[a-z]([-\w.]{0,8}[a-z\d])?$/);
    const pairs = fc.uniqueArray(fc.tuple(word, word), { selector: ([key]) => key });
    fc.assert(
      fc.property(pairs, fc.constantFrom(",", " , ", "\n", "\r\n", "\r", ",\n\n"), (given, separator) => {
        const text = given.map(([key, value]) => `x.io/${key}=${value}`).join(separator);
        const found = Object.entries(derive({ "gce-ccm-node-labels": text }).labels);
        expect(found.filter(([key]) => key.startsWith("x.io/"))).toEqual(given.map(([k, v]) => [`x.io/${k}`, v]));
      }),
    );
  });
});

describe("kube-env", () => {
  test.each([
    "TOKEN: [hunter2\n",
    "TOKEN=hunter2\nNODE_TAINTS=a:NoSchedule\n",
    "- TOKEN: hunter2\n",
    "A: b\n---\nTOKEN: hunter2\n",
    "NODE_TAINTS:\n  - hunter2\n",
    "NODE_TAINTS: 'a:NoSchedule\n  TOKEN: hunter2'\n",
    "NODE_LABELS: 'a=b\n  TOKEN: hunter2'\n",
  ])("the broken %j is refused, and never quoted", (text) => {
    expect(refusal({ "kube-env": text })).toMatch(/template v1/);
    expect(refusal({ "kube-env": text })).not.toContain("hunter2");
  });

  test.each(["", " \n", "# nothing\n", "---\n", "NODE_TAINTS:\n"])("%j declares nothing", (text) => {
    expect(derive({ "kube-env": text }).taints).toEqual([]);
  });

  test("a BOM, CRLF and a folded value change nothing", () => {
    const text = "\ufeffAUTOSCALER_ENV_VARS: >\r\n  os=linux;\r\n  node_labels=a=b;\r\n\r\nX: 1\r\n";
    expect(derive({ "kube-env": text }).labels.a).toBe("b");
  });

  test("any value of any variable gives a Node with sound quantities, or a clear refusal", () => {
    const name = fc.constantFrom("node-labels", "node-taints", "kube-reserved", "eviction-hard", "extended-resources");
    const piece = fc.constantFrom("cpu=", "memory=", "nodefs.available=", ",", "1", ".", "e99", "Ei", "m", "%", "-");
    fc.assert(
      fc.property(name, fc.oneof(fc.string(), fc.string({ unit: piece })), (item, text) => {
        let node;
        try {
          node = derive({ [`gce-ccm-${item}`]: text });
        } catch (error) {
          return void expect(error).toBeInstanceOf(InvalidInputError);
        }
        for (const value of Object.values(node.allocatable)) expect(value).toMatch(/^\d+m?$/);
      }),
      { numRuns: 500 },
    );
  });
});

describe("quantities", () => {
  test("every suffix is read, and anything else is not", () => {
    const good = ["250m", "1.5Gi", "+2k", "1e3", ".5", "1E", "1Ei"];
    expect(good.map(parseQuantity)).toEqual([0.25, 1.5 * GIB, 2000, 1000, 0.5, 1e18, 2 ** 60]);
    for (const bad of ["", "-1", "1K", "1gi", "1 Gi", "1e3k", "1e99", `${"1".repeat(250_000)}x`]) {
      expect(parseQuantity(bad)).toBeUndefined();
    }
  });

  test("whole numbers and thousandths are written back exactly", () => {
    fc.assert(
      fc.property(fc.maxSafeNat(), fc.nat(), (whole, millis) => {
        expect(formatQuantity(parseQuantity(`${whole}`)!)).toBe(`${whole}`);
        expect(formatQuantity(parseQuantity(`${millis}m`)!)).toBe(millis % 1000 ? `${millis}m` : `${millis / 1000}`);
      }),
    );
  });
});
