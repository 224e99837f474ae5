import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { ApiError, NotImplemented } from "../gce/http/errors.ts";
import type { WireFault } from "../gce/http/faults.ts";
import { listen, requestTarget } from "../gce/http/listen.ts";
import { jsonReply, type Reply } from "../gce/http/reply.ts";
import { Traffic, type TrafficControl } from "../gce/http/traffic.ts";
import { refusal, type SpotinstCall } from "./request.ts";
import { route } from "./routes.ts";
import { Account, type Flavour } from "./state.ts";

export type { Flavour, Member, MemberChange, Resource } from "./state.ts";

/** `lostWrite` carries the call out, and then replies with this status (503 by default). */
export type SpotinstFault = WireFault | { kind: "lostWrite"; status?: number };

export interface SpotinstSimulatorOptions {
  flavour: Flavour;
  /** Of new members. */
  zone?: string;
  /** The clock of `createdAt` and `updatedAt`, in milliseconds since the epoch. */
  now?: () => number;
}

export interface SpotinstSimulator extends TrafficControl<SpotinstCall, SpotinstFault> {
  /** Points a process at this simulator, with its credentials. */
  readonly env: { GCE_CCM_SPOTINST_ENDPOINT: string; SPOTINST_TOKEN: string; SPOTINST_ACCOUNT: string };
  /** The groups and members, live, and `onMemberChange`. */
  readonly account: Account;
  /** A line for each request that was malformed or not implemented. Tests expect it to be empty. */
  readonly rejected: string[];
  close(): Promise<void>;
}

const ACCOUNT_ID = "act-12345678";
const ZONES = { aws: "us-east-1a", gcp: "us-central1-a" };

/** Starts a stateful Spotinst API of one flavour on loopback. */
export async function startSpotinstSimulator(options: SpotinstSimulatorOptions): Promise<SpotinstSimulator> {
  const { flavour, zone = ZONES[flavour], now = Date.now } = options;
  const account = new Account(flavour, zone, now);
  const token = randomUUID();
  const rejected: string[] = [];
  const traffic = new Traffic<SpotinstCall, SpotinstFault>(rejected);

  function answer(request: IncomingMessage, call: SpotinstCall, fault: SpotinstFault | undefined): Reply {
    try {
      if (request.headers.authorization !== `Bearer ${token}`) throw new ApiError(401, "UNAUTHORIZED", "Bad token");
      if (call.query.accountId !== ACCOUNT_ID) throw refusal("VALIDATION_ERROR", "accountId is missing or unknown");
      if (call.body !== undefined && !request.headers["content-type"]?.startsWith("application/json")) {
        throw new NotImplemented("a body that is not application/json", 400);
      }
      const items = route(account, call);
      if (fault?.kind === "lostWrite") throw new ApiError(fault.status ?? 503, "GENERAL_ERROR", "Try again later");
      return envelope(call, 200, { items, count: items.length });
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (error instanceof NotImplemented) rejected.push(`${call.method} ${request.url}: ${error.message}`);
      return envelope(call, error.status, { errors: [{ code: error.reason, message: error.message }] });
    }
  }

  const listener = await listen(async (request, response) => {
    const { path, query } = requestTarget(request);
    const body = await text(request);
    const call: SpotinstCall = {
      time: Date.now(),
      method: request.method ?? "",
      path,
      query: Object.fromEntries(query),
      body: body === "" ? undefined : JSON.parse(body),
    };
    await traffic.serve({
      call,
      response,
      accepts: ({ kind }) => kind !== "lostWrite" || call.method !== "GET",
      complete: (fault) => {
        if (fault.kind !== "error") return fault;
        const errors = [{ code: fault.reason ?? "GENERAL_ERROR", message: fault.message ?? "Injected fault" }];
        return { ...fault, kind: "body", body: envelope(call, fault.status, { errors }).body };
      },
      answer: (fault) => answer(request, call, fault),
    });
  }, rejected);

  return {
    ...traffic.control,
    env: { GCE_CCM_SPOTINST_ENDPOINT: `http://${listener.host}`, SPOTINST_TOKEN: token, SPOTINST_ACCOUNT: ACCOUNT_ID },
    account,
    rejected,
    close: listener.close,
  };
}

function envelope({ method, path, time }: SpotinstCall, code: number, content: object): Reply {
  const request = { id: randomUUID(), url: path, method, timestamp: new Date(time).toISOString() };
  const status = { code, message: code === 200 ? "OK" : "Error" };
  return jsonReply(JSON.stringify({ request, response: { status, ...content } }), code);
}
