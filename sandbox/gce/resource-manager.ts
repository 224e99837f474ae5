import { text } from "node:stream/consumers";
import { parseBody } from "./api/admission.ts";
import { statusError } from "./http/errors.ts";
import { type Handler, requestTarget } from "./http/listen.ts";
import { jsonReply } from "./http/reply.ts";
import type { LoggedCall, Traffic } from "./http/traffic.ts";
import type { Projects } from "./state/projects.ts";
import type { Tokens } from "./state/tokens.ts";

export const TEST_PERMISSIONS_PATH = /^\/v1\/projects\/([^/?]+):testIamPermissions(?:\?|$)/;

export interface ResourceManagerCall extends LoggedCall {
  /** As sent: an id or a number. */
  project: string;
  body: string;
}

/** Cloud Resource Manager's `projects.testIamPermissions`, which itself needs no permission. */
export function resourceManager(traffic: Traffic<ResourceManagerCall>, projects: Projects, tokens: Tokens): Handler {
  return async (request, response) => {
    const name = decodeURIComponent(TEST_PERMISSIONS_PATH.exec(requestTarget(request).path)?.[1] ?? "");
    const call = { time: Date.now(), project: name, body: await text(request) };
    await traffic.serve({
      call,
      response,
      answer() {
        if (!tokens.authenticate(request.headers.authorization)) throw statusError(401);
        const project = projects.find(name);
        if (!project) throw statusError(403, "forbidden", "The caller does not have permission");
        const { permissions = [] } = parseBody(call.body);
        if (!Array.isArray(permissions) || permissions.some((one) => !/^\w+\.\w+\.\w+$/.test(one))) {
          throw statusError(400, "badRequest", "A permission is not valid.");
        }
        const held = permissions.filter((permission) => project.allows(permission));
        // Google's JSON leaves out an empty list.
        return jsonReply(JSON.stringify(held.length > 0 ? { permissions: held } : {}));
      },
    });
  };
}
