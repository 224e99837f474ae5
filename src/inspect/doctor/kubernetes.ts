import type { V1SelfSubjectReview } from "@kubernetes/client-node";
import type { Flags } from "../../config/flags.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isKubeError } from "../../kube/errors.ts";
import { connectKube } from "../../kube/connect.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { messageOf } from "../../runtime/text.ts";
import { fault, ok, type CheckResult } from "./diagnosis.ts";

export interface Caller {
  readonly client: KubeClient;
  readonly user: string;
}

/** A review is a POST that stores nothing, so it alone passes the guard against writes. */
export function review<T>(client: KubeClient, path: string, body: object, signal: AbortSignal): Promise<T> {
  return client.request<T>({ method: "POST", path, body, guardWrite: () => {} }, signal);
}

export async function checkKubernetes(
  flags: Flags,
  runtime: Runtime,
  signal: AbortSignal,
): Promise<CheckResult<Caller>> {
  try {
    const client = await connectKube(flags, runtime);
    const user = await userOf(client, signal);
    return { diagnoses: [ok("kubernetes", `The API server accepts ${user}`)], value: { client, user } };
  } catch (error) {
    const fix = "Pass a --kubeconfig whose server can be reached and whose credentials are valid, or run in a Pod.";
    return { diagnoses: [fault("kubernetes", messageOf(error), fix)] };
  }
}

async function userOf(client: KubeClient, signal: AbortSignal): Promise<string> {
  const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
  const reply = await review<V1SelfSubjectReview>(client, path, {}, signal).catch((error: unknown) => {
    // Kubernetes serves this from 1.28.
    if (!isKubeError(error, "notFound")) throw error;
  });
  return reply?.status?.userInfo?.username ?? "the current user";
}
