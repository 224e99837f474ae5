import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { messageOf } from "../../src/runtime/text.ts";
import { condaBin } from "./conda.ts";
import { type Archive, envtestArchive, envtestBin } from "./envtest.ts";

const CONDA_PACKAGES = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];
const PROGRAMS = ["etcd", "kube-apiserver", "kubectl"];

/**
 * A folder with etcd, kube-apiserver and kubectl: `KUBEBUILDER_ASSETS` if set, else from
 * conda-forge, else from the envtest archive. Only conda-forge brings kube-controller-manager.
 */
export async function kubernetesBin(env: NodeJS.ProcessEnv = process.env, archive?: Archive): Promise<string> {
  if (env.KUBEBUILDER_ASSETS) return checkedAssets(resolve(env.KUBEBUILDER_ASSETS));

  const failures: string[] = [];
  for (const source of [() => condaBin(CONDA_PACKAGES, env), () => envtestBin(archive ?? envtestArchive(), env)]) {
    try {
      return await source();
    } catch (error) {
      failures.push(`\n- ${messageOf(error)}`);
    }
  }
  throw new Error(
    `Could not get ${PROGRAMS.join(", ")}. Set KUBEBUILDER_ASSETS to a folder that holds them, or fix one of these:${failures.join("")}`,
  );
}

function checkedAssets(folder: string): string {
  const missing = PROGRAMS.filter((program) => !existsSync(join(folder, program)));
  if (missing.length === 0) return folder;
  throw new Error(
    `KUBEBUILDER_ASSETS names ${folder}, which lacks ${missing.join(", ")}. Correct it, or unset it to have them downloaded.`,
  );
}
