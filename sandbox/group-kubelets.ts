import type { GceSimulator } from "./gce/simulator.ts";
import type { Kubelet } from "./kube/kubelet.ts";
import type { Follow } from "./vm-followers.ts";

/** Gives each VM that a managed instance group makes a kubelet, which later VMs of its name inherit. */
export function startGroupKubelets(
  gce: GceSimulator,
  follow: Follow,
  create: (name: string) => Kubelet,
): ReadonlyMap<string, Kubelet> {
  const kubelets = new Map<string, Kubelet>();
  const seen = new Set<string>();
  gce.onVmChange(({ type, vm }) => {
    if (type !== "added" || seen.has(vm.providerId) || !gce.groups.manages(vm)) return;
    seen.add(vm.providerId);
    const kubelet = create(vm.name);
    kubelets.set(vm.name, kubelet);
    follow(vm, kubelet, { boot: true });
  });
  return kubelets;
}
