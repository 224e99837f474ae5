import { type CloudConfigKeys, writeCloudConfig } from "./cloud-config.ts";
import type { GceSimulator, GceSimulatorOptions, Vm, VmSpec } from "./gce/simulator.ts";
import { startGceSimulator } from "./gce/simulator.ts";
import { startGroupKubelets } from "./group-kubelets.ts";
import type { Admin } from "./kube/admin.ts";
import type { ControlPlane, ControlPlaneOptions } from "./kube/control-plane.ts";
import { startControlPlane } from "./kube/control-plane.ts";
import { Kubelet, type KubeletOptions } from "./kube/kubelet.ts";
import { Teardown } from "./teardown.ts";
import { vmFollowers } from "./vm-followers.ts";

export interface SandboxOptions extends ControlPlaneOptions {
  readonly gce?: GceSimulatorOptions;
  /** Changes to gce.conf, which otherwise holds `api-endpoint` and `multizone = true`. */
  readonly cloudConfig?: CloudConfigKeys;
  /** For every kubelet that gives none. */
  readonly leaseDurationSeconds?: number;
  /** False leaves the VMs of managed instance groups without kubelets. */
  readonly groupKubelets?: boolean;
}

export interface JoinOptions extends Partial<KubeletOptions> {
  /** False keeps the kubelet running whatever happens to the VM. */
  readonly followVm?: boolean;
}

export interface Sandbox {
  readonly gce: GceSimulator;
  readonly controlPlane: ControlPlane;
  readonly admin: Admin;
  /** The kubelets of managed instance groups' VMs, by name. */
  readonly groupKubelets: ReadonlyMap<string, Kubelet>;
  /** The path of gce.conf. */
  readonly cloudConfig: string;
  /** Points a child process at the simulator and at gce.conf. */
  readonly env: Readonly<Record<string, string>>;
  /** Writes another gce.conf, with these changes, and returns its path. */
  writeCloudConfig(keys: CloudConfigKeys): Promise<string>;
  /** Registers a Node. Given a VM, the kubelet runs only while that VM does. */
  startKubelet(options: KubeletOptions, vm?: Vm): Promise<Kubelet>;
  /** Creates a VM and starts its kubelet, by default under the VM's name. */
  join(vm: string | VmSpec, options?: JoinOptions): Promise<{ vm: Vm; kubelet: Kubelet }>;
  onClose(step: () => unknown): void;
  close(): Promise<void>;
}

/** A simulated Compute Engine and a real control plane, all on loopback. */
export function startSandbox(options: SandboxOptions = {}, getControlPlane = startControlPlane): Promise<Sandbox> {
  const teardown = new Teardown();
  return teardown.onFailure(async () => {
    const gce = await startGceSimulator(options.gce);
    teardown.add(gce.close);
    const controlPlane = await getControlPlane(options);
    teardown.add(controlPlane.close);
    const { admin, folder } = controlPlane;
    const follow = vmFollowers(gce, admin.signal);
    const { leaseDurationSeconds } = options;
    const groupKubelets =
      options.groupKubelets === false
        ? new Map<string, Kubelet>()
        : startGroupKubelets(gce, follow, (name) => new Kubelet(admin, { name, leaseDurationSeconds }));

    const usualKeys = { "api-endpoint": gce.apiEndpoint, multizone: true, ...options.cloudConfig };
    const cloudConfig = await writeCloudConfig(folder, usualKeys);

    async function startKubelet(kubeletOptions: KubeletOptions, vm?: Vm): Promise<Kubelet> {
      const kubelet = new Kubelet(admin, { leaseDurationSeconds, ...kubeletOptions });
      if (vm) follow(vm, kubelet);
      await kubelet.start();
      return kubelet;
    }

    return {
      gce,
      controlPlane,
      admin,
      groupKubelets,
      cloudConfig,
      env: { ...gce.env, GCE_CCM_CLOUD_CONFIG: cloudConfig },
      writeCloudConfig: (keys) => writeCloudConfig(folder, { ...usualKeys, ...keys }),
      startKubelet,
      async join(spec, { followVm = true, ...rest } = {}) {
        const vm = gce.addVm(typeof spec === "string" ? { name: spec } : spec);
        const kubelet = await startKubelet({ name: vm.name, ...rest }, followVm ? vm : undefined);
        return { vm, kubelet };
      },
      onClose: (step) => teardown.add(step),
      close: () => teardown.run(),
    };
  });
}
