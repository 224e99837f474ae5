import { existsSync } from "node:fs";
import { join } from "node:path";
import { Child } from "../child.ts";
import { freePort } from "../free-port.ts";
import { kubernetesBin } from "../programs/kubernetes.ts";
import { Teardown } from "../teardown.ts";
import { temporaryFolder } from "../temporary-folder.ts";
import { Admin } from "./admin.ts";
import { apiServerArguments } from "./api-server.ts";
import { type ApiRequest, AuditLog } from "./audit.ts";
import { clientCertificate, createAuthority, type KeyPair } from "./certificates.ts";
import { startEtcd } from "./etcd.ts";
import { type Identity, writeKubeconfig } from "./kubeconfig.ts";

export interface ControlPlaneOptions {
  /** Records requests for `requests()`. It costs the API server time, so it is off by default. */
  readonly audit?: boolean;
  /** Also runs kube-controller-manager's node lifecycle controller, which marks silent Nodes. */
  readonly nodeLifecycle?: boolean;
  readonly apiServerArgs?: readonly string[];
  /** The API server's `GOGC`. The default of 400 spends memory to start it a quarter faster. */
  readonly goGcPercent?: number;
}

export interface ControlPlane {
  readonly url: string;
  /** Holds kubectl. */
  readonly bin: string;
  /** Private, and removed on close. */
  readonly folder: string;
  /** Signs the API server's certificate and those of its clients. */
  readonly authority: KeyPair;
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  readonly admin: Admin;
  /** Writes a kubeconfig and returns its path. `server` may name a proxy. */
  kubeconfigFor(identity: Identity, server?: string): Promise<string>;
  /** Every request answered so far, except an administrator's. Needs `audit`. */
  requests(): Promise<ApiRequest[]>;
  /** Kills it, as a crash would. */
  stopApiServer(): Promise<void>;
  startApiServer(): Promise<void>;
  restartApiServer(): Promise<void>;
  compactEtcd(): Promise<void>;
  /** Returns a function that puts every object back as it is now, and empties `requests()`, without a restart. */
  checkpoint(): Promise<() => Promise<void>>;
  /** Returns the function that restores this backup, once. The API server restarts with it, as Kubernetes requires. */
  backUpEtcd(): Promise<() => Promise<void>>;
  close(): Promise<void>;
}

/** Starts a real etcd and kube-apiserver on loopback. */
export async function startControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const { audit = false, nodeLifecycle = false, apiServerArgs = [], goGcPercent = 400 } = options;
  const bin = await kubernetesBin();
  const controllerManager = join(bin, "kube-controller-manager");
  if (nodeLifecycle && !existsSync(controllerManager)) {
    throw new Error(
      `${bin} lacks kube-controller-manager. Install micromamba, or set KUBEBUILDER_ASSETS to a folder that has it.`,
    );
  }

  const teardown = new Teardown();
  return teardown.onFailure(async () => {
    const { path: folder, remove } = await temporaryFolder();
    teardown.add(remove);
    const etcd = await startEtcd(bin, folder);
    teardown.add(() => etcd.stop());

    const port = await freePort();
    const url = `https://127.0.0.1:${port}`;
    const authority = await createAuthority();
    const kubeconfigFor: ControlPlane["kubeconfigFor"] = (identity, server = url) =>
      writeKubeconfig(folder, { server, ca: authority.cert }, identity);
    const kubeconfig = await kubeconfigFor(await clientCertificate(authority, "admin", ["system:masters"]));
    const admin = await Admin.connect(kubeconfig);
    teardown.add(() => admin.close());

    const auditLog = audit ? join(folder, "audit.log") : undefined;
    const audited = auditLog === undefined ? undefined : new AuditLog(auditLog);
    const setup = { folder, port, etcdUrl: etcd.url, authority, auditLog, nodeLifecycle };
    const args = [...(await apiServerArguments(setup)), ...apiServerArgs];
    const env = { ...process.env, GOGC: String(goGcPercent) };
    let apiServer: Child | undefined;
    async function stopApiServer(): Promise<void> {
      await apiServer?.stop();
    }
    async function startApiServer(): Promise<void> {
      if (apiServer && !apiServer.exit) return;
      apiServer = new Child(join(bin, "kube-apiserver"), args, { env });
      await apiServer.ready(() => admin.isServing());
    }
    teardown.add(stopApiServer);
    await startApiServer();

    if (nodeLifecycle) {
      const child = new Child(controllerManager, [
        `--kubeconfig=${kubeconfig}`,
        "--controllers=node-lifecycle-controller",
        "--leader-elect=false",
        "--secure-port=0",
      ]);
      teardown.add(() => child.stop());
      await child.printed("Starting node controller");
    }

    return {
      url,
      bin,
      folder,
      authority,
      kubeconfig,
      admin,
      kubeconfigFor,
      async requests() {
        if (!audited) throw new Error("Requests are recorded only with the option `audit`.");
        return audited.requests();
      },
      stopApiServer,
      startApiServer,
      restartApiServer: () => stopApiServer().then(startApiServer),
      compactEtcd: etcd.compact,
      async checkpoint() {
        const rewind = await etcd.checkpoint();
        return async () => {
          await rewind();
          audited?.clear();
        };
      },
      async backUpEtcd() {
        const backup = await etcd.backUp();
        return async () => {
          await stopApiServer();
          await etcd.restore(backup);
          await startApiServer();
        };
      },
      close: () => teardown.run(),
    };
  });
}
