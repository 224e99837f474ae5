import { onTestFinished } from "vitest";
import { type GceSimulatorOptions, startGceSimulator } from "../../sandbox/gce/simulator.ts";

export const ZONE = "zones/us-central1-a";
export const INSTANCES = `${ZONE}/instances`;

/** A simulator that closes with the test, and a bare HTTP client for it. */
export async function start(options?: GceSimulatorOptions) {
  const gce = await startGceSimulator(options);
  onTestFinished(gce.close);
  const authorization = `Bearer ${gce.tokens.mint()}`;

  /** A path with a leading slash starts at the project's id. */
  function send(path: string, query: Record<string, string> = {}, init: RequestInit = {}) {
    const tail = path.startsWith("/") ? path : `/${gce.project.id}/${path}`;
    const url = `${gce.apiEndpoint}projects${tail}?${new URLSearchParams(query)}`;
    return fetch(url, { ...init, headers: { authorization, ...init.headers } });
  }
  async function get(...request: Parameters<typeof send>): Promise<any> {
    return (await send(...request)).json();
  }
  function post(path: string, body: unknown = {}, query = {}) {
    return get(path, query, { method: "POST", body: JSON.stringify(body) });
  }
  async function pages(path: string, query: Record<string, string> = {}) {
    const all = [await get(path, query)];
    while (all.at(-1).nextPageToken) all.push(await get(path, { ...query, pageToken: all.at(-1).nextPageToken }));
    return all;
  }
  return { gce, authorization, send, get, post, pages };
}

export const names = (page: any): string[] => page.items?.map((item: any) => item.name) ?? [];
export const failure = ({ error }: any) => `${error?.code} ${error?.errors[0].reason}`;
