import type { Admin } from "../../sandbox/kube/admin.ts";
import { WatchCache } from "../../src/kube/watch-cache.ts";
import { createRuntime } from "../../src/runtime/runtime.ts";

/**
 * Gives a collection's objects as a watch last saw them. Unlike a list, it costs the API server
 * nothing to poll, but it lags: it can show that something has happened, never that nothing has.
 */
export function mirror(admin: Admin, path: string) {
  let cache: WatchCache<any, any> | undefined;
  return async (): Promise<any[]> => {
    if (!cache) {
      const project = (raw) => ({ uid: raw.metadata.uid, resourceVersion: raw.metadata.resourceVersion, raw });
      cache = new WatchCache(admin.client, { path, keyOf: (raw) => raw.metadata.uid, project }, createRuntime());
      // It ends by throwing when the sandbox closes.
      cache.run(admin.signal).catch(() => {});
    }
    await cache.synced(admin.signal);
    return [...cache.values()].map(({ raw }) => raw);
  };
}
