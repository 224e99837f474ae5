import type { IncomingMessage, ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { NotImplemented, statusError } from "../http/errors.ts";
import type { ComputeFault } from "../http/faults.ts";
import { pause, requestTarget } from "../http/listen.ts";
import { errorReply, htmlReply, jsonReply, type Reply } from "../http/reply.ts";
import { Traffic, type TrafficControl } from "../http/traffic.ts";
import { type Project, regionOf } from "../state/project.ts";
import type { Projects } from "../state/projects.ts";
import type { Tokens } from "../state/tokens.ts";
import { admit, checkParameters, type ComputeCall, parseBody, requireBody, withUsualText } from "./admission.ts";
import { checkMask, type Mask, parseMask, renderMasked } from "./field-mask.ts";
import { type Latency, NO_LATENCY } from "./latency.ts";
import { listFields, Lists } from "./lists.ts";
import { OPERATION_FIELDS, Operations } from "./operations.ts";
import { Quotas } from "./quotas.ts";
import type { ApiRequest, Route } from "./route.ts";
import { parsePath, Router } from "./router.ts";

const LIST_FAULTS = ["omit", "staleList", "shortPages", "emptyPages", "unreachable"];
const WRITE_FAULTS = ["lostWrite", "operationFails", "slowOperation"];

/** Everything that Compute's methods have in common. A resource adds only its routes. */
export class ComputeApi {
  readonly router = new Router();
  readonly latency: Latency = { ...NO_LATENCY };
  readonly quotas: Quotas;
  readonly operations: Operations;
  readonly control: TrafficControl<ComputeCall, ComputeFault>;
  readonly #lists = new Lists();
  readonly #traffic: Traffic<ComputeCall, ComputeFault>;
  readonly #projects: Projects;
  readonly #tokens: Tokens;
  readonly #rejected: string[];

  constructor(projects: Projects, tokens: Tokens, rejected: string[], now: () => number) {
    this.#projects = projects;
    this.#tokens = tokens;
    this.#rejected = rejected;
    this.#traffic = new Traffic(rejected);
    this.quotas = new Quotas(now);
    this.operations = new Operations(this.latency, rejected);
    this.control = {
      ...this.#traffic.control,
      inject: (rule) => {
        const fault = { ...rule.fault };
        if (fault.kind === "staleList") this.#lists.snapshot(fault, projects);
        return this.#traffic.control.inject({ ...rule, fault });
      },
    };
  }

  async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { path, query } = requestTarget(request);
    const target = parsePath(path);
    const match = target && this.router.match(request.method, target.segments);
    if (!match) {
      this.#rejected.push(`${request.method} ${request.url}: ${target ? "no such route" : "malformed path"}`);
      const reply = target ? errorReply(new NotImplemented(`${request.method} ${path}`)) : htmlReply(404, "Not Found");
      return void response.writeHead(reply.status, reply.headers).end(reply.body);
    }
    const { route, zone, region, name } = match;
    const { headers } = request;
    const call: ComputeCall = {
      method: route.method,
      project: this.#projects.find(target.project)?.id ?? target.project,
      scope: zone ? `zones/${zone}` : region ? `regions/${region}` : "global",
      zone,
      region: zone ? regionOf(zone) : region,
      name,
      write: route.kind === "write",
      path,
      query: Object.fromEntries(query),
      time: Date.now(),
      tokenSource: this.#tokens.authenticate(headers.authorization),
      body: route.verb === "GET" ? "" : await text(request),
    };
    await this.#traffic.serve({
      call,
      response,
      gzip: [headers["accept-encoding"], headers["user-agent"]].every((value) => value?.includes("gzip")),
      accepts: (fault) => suits(fault, route),
      complete: (fault) => withUsualText(fault, route, call),
      answer: (fault) => this.#answer(route, call, query, fault),
    });
  }

  async #answer(route: Route, call: ComputeCall, query: URLSearchParams, fault?: ComputeFault): Promise<Reply> {
    const { getMs, listMs, listPerItemMs, writeMs } = this.latency;
    const baseMs = { get: getMs, list: listMs, aggregatedList: listMs, write: writeMs }[route.kind];
    let dueAt = performance.now() + baseMs;
    await pause(baseMs / 2);
    try {
      checkParameters(route, query);
      const project = admit(route, call, this.#projects.find(call.project), fault);
      requireBody(route, call);
      const mask = requestedMask(route, query);
      if (call.region) this.quotas.charge(project, call.region, call.write ? "writesPerRegion" : "readsPerRegion");
      else this.quotas.charge(project, undefined, call.write ? "globalWrites" : "globalReads");
      if (route.extraQuota) this.quotas.charge(project, call.region, route.extraQuota);
      const findProject = (idOrNumber: string): Project | undefined => this.#projects.find(idOrNumber);
      const request = {
        project,
        findProject,
        scope: call.scope,
        name: call.name ?? "",
        query,
        body: parseBody(call.body),
        fault,
      };
      const { body, items } = await this.#execute(route, request, call.region);
      dueAt += items * listPerItemMs;
      const json = renderMasked(body, mask);
      return jsonReply(
        query.get("prettyPrint")?.toLowerCase() === "false" ? json : `${JSON.stringify(JSON.parse(json), null, 2)}\n`,
      );
    } finally {
      await pause(dueAt - performance.now());
    }
  }

  async #execute(route: Route, request: ApiRequest, region?: string): Promise<{ body: object; items: number }> {
    if (route.kind === "get") return { body: await route.handle(request), items: 0 };
    if (route.kind === "write") {
      const body = this.operations.start(route.method, request, () => route.handle(request));
      if (request.fault?.kind === "lostWrite") throw statusError(request.fault.status ?? 503);
      return { body, items: 0 };
    }
    const { body, page } =
      route.kind === "list" ? this.#lists.list(route, request) : this.#lists.aggregatedList(route, request);
    this.quotas.chargeFiltering(request.project, region, page.filteredOut);
    return { body, items: page.count };
  }
}

function suits(fault: ComputeFault, route: Route): boolean {
  if (LIST_FAULTS.includes(fault.kind)) return route.kind === "list" || route.kind === "aggregatedList";
  if (WRITE_FAULTS.includes(fault.kind)) return route.kind === "write";
  return fault.kind !== "waitReturnsEarly" || route.method.endsWith("Operations.wait");
}

function requestedMask(route: Route, query: URLSearchParams): Mask {
  const selector = query.get("fields");
  if (!selector) return {};
  const mask = parseMask(selector);
  const known = route.kind === "get" ? route.fields : route.kind === "write" ? OPERATION_FIELDS : listFields(route);
  checkMask(mask, parseMask(known));
  return mask;
}
