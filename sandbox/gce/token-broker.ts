import { text } from "node:stream/consumers";
import { NotImplemented, statusError } from "./http/errors.ts";
import type { Handler } from "./http/listen.ts";
import { jsonReply, type Reply } from "./http/reply.ts";
import type { LoggedCall, Traffic } from "./http/traffic.ts";
import type { Tokens, TokenSource } from "./state/tokens.ts";

export interface BrokerCall extends LoggedCall {
  body: string;
  contentType?: string;
  /** Absent unless the call had a valid token. */
  tokenSource?: TokenSource;
}

export const BROKER_PATH = "/token-broker";

/** The service behind gce.conf's `token-url`: it trades the VM's own token for another. */
export function tokenBroker(traffic: Traffic<BrokerCall>, tokens: Tokens): Handler {
  return async (request, response) => {
    const call: BrokerCall = {
      time: Date.now(),
      contentType: request.headers["content-type"],
      tokenSource: tokens.authenticate(request.headers.authorization),
      body: await text(request),
    };
    const answer = (): Reply => {
      if (request.method !== "POST") throw new NotImplemented(`${request.method} on the token broker`);
      if (call.tokenSource !== "metadata") throw statusError(401);
      const { value, expiresAt } = tokens.issue("broker");
      return jsonReply(JSON.stringify({ accessToken: value, expireTime: new Date(expiresAt).toISOString() }));
    };
    await traffic.serve({ call, response, answer });
  };
}
