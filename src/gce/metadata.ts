import { instance as gaxios } from "gaxios";
import { HOST_ADDRESS, instance, project } from "gcp-metadata";
import { abortable, withDeadline } from "../runtime/abort.ts";
import { excerpt, messageOf } from "../runtime/text.ts";
import { addressFallback } from "./metadata-address.ts";

/** gcp-metadata sets no time-out on GCE. This one is long enough for its retries. */
export const METADATA_DEADLINE_MS = 5000;
/** Where an IPv6-only VM finds the server. The library knows only the IPv4 address. */
const IPV6_ADDRESS = "http://[fd20:ce::254]";

// The library would send these requests, and so the VM's token, through HTTPS_PROXY. The bundle
// holds a private copy of gaxios, so no other program's defaults are changed.
gaxios.defaults.noProxy = [/\/computeMetadata\/v1\//];
gaxios.interceptors.request.add({ resolved: addressFallback(HOST_ADDRESS, IPV6_ADDRESS) });

export class MetadataError extends Error {
  override readonly name = "MetadataError";
}

/** A key's value, parsed when it is JSON. Undefined when the key is not defined. */
export async function readMetadata<T>(
  path: `${"instance" | "project"}/${string}`,
  signal: AbortSignal,
  params?: Record<string, string>,
): Promise<T | undefined> {
  const slash = path.indexOf("/");
  const read = path.startsWith("instance/") ? instance : project;
  try {
    return await withDeadline(METADATA_DEADLINE_MS, signal, (deadline) =>
      abortable(read<T>({ property: path.slice(slash + 1), params: params ?? {} }), deadline),
    );
  } catch (error) {
    signal.throwIfAborted();
    if ((error as { status?: number }).status === 404) return undefined;
    throw new MetadataError(`metadata server, ${path}: ${excerpt(messageOf(error))}`);
  }
}

/** Reads a key that must be defined. It returns text, whereas the library parses an id as a number. */
export async function readMetadataText(path: Parameters<typeof readMetadata>[0], signal: AbortSignal): Promise<string> {
  const text = String((await readMetadata(path, signal)) ?? "").trim();
  if (text === "") throw new MetadataError(`metadata server, ${path}: not defined`);
  return text;
}
