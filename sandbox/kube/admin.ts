import { KubeClient, type KubeRequest } from "../../src/kube/client.ts";
import { loadKubeCredentials } from "../../src/kube/credentials.ts";
import { isKubeError, type KubeErrorKind } from "../../src/kube/errors.ts";
import type { Query } from "../../src/runtime/http.ts";
import { createRuntime } from "../../src/runtime/runtime.ts";

export const NODES = "/api/v1/nodes";
export const NODE_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/** The sandbox's own requests to its API server. Closing it cancels them all. */
export class Admin {
  readonly #closed = new AbortController();
  readonly signal: AbortSignal = this.#closed.signal;

  private constructor(readonly client: KubeClient) {}

  static async connect(kubeconfig: string): Promise<Admin> {
    return new Admin(new KubeClient(await loadKubeCredentials({ kubeconfig }), createRuntime()));
  }

  /** Undefined if it does not exist. */
  get<T>(path: string): Promise<T | undefined> {
    return this.client.get(path, this.signal);
  }

  list<T>(path: string, query: Query = {}): Promise<T[]> {
    return this.client.list(path, query, this.signal);
  }

  create<T>(path: string, body: object): Promise<T> {
    return this.#request({ method: "POST", path, body });
  }

  /** Undefined if it exists already. */
  createIfAbsent<T>(path: string, body: object): Promise<T | undefined> {
    return unless("conflict", this.create<T>(path, body));
  }

  replace<T>(path: string, body: object): Promise<T> {
    return this.#request({ method: "PUT", path, body });
  }

  /** A JSON merge patch, which replaces lists. */
  merge<T>(path: string, body: object): Promise<T> {
    return this.#request({ method: "PATCH", path, body });
  }

  /** A strategic merge patch, which merges conditions by type. Undefined if the object is gone. */
  patch<T>(path: string, body: object): Promise<T | undefined> {
    const patchType = "strategic-merge";
    return unless("notFound", this.#request<T>({ method: "PATCH", path, body, patchType }));
  }

  async delete(path: string): Promise<void> {
    await this.#request({ method: "DELETE", path });
  }

  /** Whether the API server is ready and has made the namespaces that the sandbox writes to. */
  async isServing(): Promise<boolean> {
    const handlers = { onOpen: () => {}, onLine: () => {} };
    // The reply is plain text, which `request` refuses.
    await this.client.stream({ path: "/readyz", query: {}, timeoutMs: 5000 }, handlers, this.signal);
    const namespaces = ["default", "kube-system", "kube-node-lease"];
    const found = await Promise.all(namespaces.map((name) => this.get(`/api/v1/namespaces/${name}`)));
    return found.every(Boolean);
  }

  close(): Promise<void> {
    this.#closed.abort(new Error("The sandbox is closed."));
    return this.client.close();
  }

  #request<T>(request: KubeRequest): Promise<T> {
    return this.client.request(request, this.signal);
  }
}

async function unless<T>(expected: KubeErrorKind, request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (isKubeError(error, expected)) return undefined;
    throw error;
  }
}
