import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { EnvHttpProxyAgent, fetch } from "undici";
import { messageOf } from "../../src/runtime/text.ts";
import { cachedFolder } from "./cache.ts";

export interface Archive {
  readonly url: string;
  readonly sha512: string;
}

const RELEASE = "envtest-v1.34.1";
const SHA512_BY_PLATFORM: Readonly<Record<string, string>> = {
  "linux-amd64":
    "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
  "linux-arm64":
    "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
  "darwin-amd64":
    "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
  "darwin-arm64":
    "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
};

/** Where controller-tools publishes etcd, kube-apiserver and kubectl for this machine. */
export function envtestArchive(): Archive {
  const platform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
  const sha512 = SHA512_BY_PLATFORM[platform];
  if (!sha512) throw new Error(`No envtest archive is known for ${platform}.`);
  const releases = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
  return { url: `${releases}/${RELEASE}/${RELEASE}-${platform}.tar.gz`, sha512 };
}

/** The folder of the archive's programs. Nothing is unpacked unless the checksum matches. */
export function envtestBin(archive: Archive, env: NodeJS.ProcessEnv): Promise<string> {
  return cachedFolder(`envtest-${archive.sha512.slice(0, 12)}`, env, async (folder) => {
    const bytes = await download(archive.url);
    if (createHash("sha512").update(bytes).digest("hex") !== archive.sha512) {
      throw new Error(`${archive.url} does not match its SHA-512 checksum.`);
    }
    const file = join(folder, "archive.tar.gz");
    await mkdir(folder);
    await writeFile(file, bytes);
    // The programs lie in controller-tools/envtest/.
    await promisify(execFile)("tar", ["-xzf", file, "-C", folder, "--strip-components=2"]);
    await rm(file);
  });
}

async function download(url: string): Promise<Uint8Array> {
  const dispatcher = new EnvHttpProxyAgent({ headersTimeout: 30_000, bodyTimeout: 30_000 });
  try {
    const response = await fetch(url, { dispatcher });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  } catch (error) {
    const message = messageOf((error as Error).cause ?? error);
    throw new Error(`Could not download ${url}: ${message}`, { cause: error });
  } finally {
    await dispatcher.destroy();
  }
}
