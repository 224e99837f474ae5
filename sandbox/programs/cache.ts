import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm, symlink } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";

/**
 * The per-user cache folder called `name`, which `fill` creates on first use. A link publishes it
 * once it is whole, so processes that race need no lock and never see a half-written program.
 */
export async function cachedFolder(
  name: string,
  env: NodeJS.ProcessEnv,
  fill: (folder: string) => Promise<void>,
): Promise<string> {
  const cache = resolve(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "gce-ccm");
  const link = join(cache, name);
  if (existsSync(link)) return link;

  await mkdir(cache, { recursive: true });
  const attempt = await mkdtemp(`${link}.`);
  try {
    await fill(join(attempt, "files"));
    await symlink(join(basename(attempt), "files"), link);
  } catch (error) {
    await rm(attempt, { recursive: true, force: true });
    if (existsSync(link)) return link;
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    throw new Error(`The cached programs at ${link} are damaged. Delete it and try again.`, { cause: error });
  }
  return link;
}
