import { join } from "node:path";
import { Child } from "../child.ts";
import { cachedFolder } from "./cache.ts";

/**
 * The `bin` folder of these conda-forge packages (`etcd`, `kubernetes-client=1.34`), which
 * micromamba installs into the cache on first use.
 */
export async function condaBin(packages: readonly string[], env: NodeJS.ProcessEnv = process.env): Promise<string> {
  const name = packages.join("+").replace(/[^\w.+-]/g, "-");
  const prefix = await cachedFolder(name, env, async (folder) => {
    const args = ["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"];
    const micromamba = new Child("micromamba", [...args, "--prefix", folder, ...packages], { env });
    if ((await micromamba.exited).code === 0) return;
    throw new Error(`micromamba could not install ${packages.join(", ")} from conda-forge: ${micromamba.lastOutput}`);
  });
  return join(prefix, "bin");
}

/** The path of one package's program: `condaProgram("kubernetes-helm", "helm")`. */
export async function condaProgram(condaPackage: string, program: string): Promise<string> {
  return join(await condaBin([condaPackage]), program);
}
