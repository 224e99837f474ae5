import type { ServerResponse } from "node:http";
import { gzipSync } from "node:zlib";
import { ApiError, NotImplemented, statusError } from "./errors.ts";
import type { ComputeFault, WireFault } from "./faults.ts";
import { pause } from "./listen.ts";
import { errorReply, htmlReply, jsonReply, type Reply } from "./reply.ts";

/** Most replies are shorter, and setting up zlib at both ends would be a large part of their cost. */
const LEAST_GZIPPED_LENGTH = 1500;

export interface LoggedCall {
  /** Arrival, in milliseconds since the epoch. */
  time: number;
  /** Absent until a reply is sent, so for ever after a hang or a reset. */
  status?: number;
  fault?: ComputeFault["kind"];
}

/** A predicate, or fields that must equal the call's. An array means any of its values. */
export type Match<Call> = ((call: Call) => boolean) | { [Key in keyof Call]?: Call[Key] | readonly Call[Key][] };

export interface Rule<Call> {
  /** Every call, by default. */
  match?: Match<Call>;
  /** Until removed, by default. */
  times?: number;
}

export interface HookRule<Call> extends Rule<Call> {
  /** `request` (the default) is before the state is read; `reply` is after, but before sending. */
  at?: "request" | "reply";
}

export type Remover = () => void;

/** What a test can see of, and do to, the calls of one endpoint. */
export interface TrafficControl<Call, Fault> {
  /** In order of arrival. */
  readonly calls: readonly Call[];
  countCalls(match?: Match<Call>): number;
  clearCalls(): void;
  /** A call meets the earliest matching fault, and every matching delay. */
  inject(rule: Rule<Call> & { fault: Fault }): Remover;
  /** A matching call is not answered until `run` has finished. */
  before(rule: HookRule<Call> & { run(call: Call): unknown }): Remover;
  /** Keeps matching calls waiting until `release`. `reached` gives the first of them. */
  hold(rule?: HookRule<Call>): { reached: Promise<Call>; release: Remover };
}

export interface Exchange<Call, Fault> {
  call: Call;
  response: ServerResponse;
  gzip?: boolean;
  /** A fault that makes no sense for this call is kept for one where it does. */
  accepts?(fault: Fault): boolean;
  /** Fills in the details of a fault that depend on the call. */
  complete?(fault: Fault): Fault;
  /** May throw an ApiError. */
  answer(fault: Fault | undefined): Reply | Promise<Reply>;
}

/** Logs an endpoint's calls, runs their hooks, plays their faults and sends their replies. */
export class Traffic<Call extends LoggedCall, Fault extends ComputeFault = WireFault> {
  readonly #calls: Call[] = [];
  readonly #faults = new Set<Rule<Call> & { fault: Fault }>();
  readonly #hooks = new Set<HookRule<Call> & { run(call: Call): unknown }>();
  readonly #rejected: string[];

  constructor(rejected: string[]) {
    this.#rejected = rejected;
  }

  readonly control: TrafficControl<Call, Fault> = {
    calls: this.#calls,
    countCalls: (match) => this.#calls.filter((call) => matches(call, match)).length,
    clearCalls: () => void this.#calls.splice(0),
    inject: (rule) => register(this.#faults, rule),
    before: (rule) => register(this.#hooks, rule),
    hold: (rule) => {
      let open: Remover;
      let remove: Remover;
      const released = new Promise<void>((resolve) => (open = resolve));
      const reached = new Promise<Call>((resolve) => {
        remove = register(this.#hooks, { ...rule, run: (call) => (resolve(call), released) });
      });
      return { reached, release: () => (remove(), open()) };
    },
  };

  async serve(exchange: Exchange<Call, Fault>): Promise<void> {
    const { call, response } = exchange;
    this.#calls.push(call);
    await this.#runHooks("request", call);
    const { fault, delayMs } = this.#takeFault(exchange);
    if (fault) call.fault = fault.kind;
    await pause(delayMs);
    if (fault?.kind === "hang") return;
    if (fault?.kind === "reset") return void response.socket?.resetAndDestroy();
    const reply = (fault && cannedReply(exchange.complete?.(fault) ?? fault)) ?? (await this.#answer(exchange, fault));
    await this.#runHooks("reply", call);
    call.status = reply.status;
    send(response, reply, exchange.gzip ?? false, fault);
  }

  async #answer(exchange: Exchange<Call, Fault>, fault: Fault | undefined): Promise<Reply> {
    try {
      return await exchange.answer(fault);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const { method, url } = exchange.response.req;
      if (error instanceof NotImplemented) this.#rejected.push(`${method} ${url}: ${error.message}`);
      return errorReply(error);
    }
  }

  async #runHooks(at: "request" | "reply", call: Call): Promise<void> {
    for (const hook of Array.from(this.#hooks)) {
      if ((hook.at ?? "request") === at && take(hook, call)) await hook.run(call);
    }
  }

  #takeFault({ call, accepts }: Exchange<Call, Fault>): { fault?: Fault; delayMs: number } {
    let fault: Fault | undefined;
    let delayMs = 0;
    for (const rule of this.#faults) {
      if (rule.fault.kind === "delay") delayMs += take(rule, call) ? rule.fault.ms : 0;
      else if (!fault && (accepts?.(rule.fault) ?? true) && take(rule, call)) fault = rule.fault;
    }
    return { fault, delayMs };
  }
}

function register<Entry extends object>(rules: Set<Entry>, rule: Entry): Remover {
  const own = { ...rule };
  rules.add(own);
  return () => void rules.delete(own);
}

function matches<Call>(call: Call, match: Match<Call> = {}): boolean {
  if (typeof match === "function") return match(call);
  return Object.entries(match).every(([key, wanted]) => [wanted].flat().includes(call[key as keyof Call]));
}

/** Uses up one of the rule's times if it matches. */
function take<Call>(rule: Rule<Call>, call: Call): boolean {
  if (rule.times === 0 || !matches(call, rule.match)) return false;
  if (rule.times !== undefined) rule.times--;
  return true;
}

function cannedReply(fault: ComputeFault): Reply | undefined {
  if (fault.kind === "htmlNotFound") return htmlReply(404, "Not Found");
  if (fault.kind !== "error" && fault.kind !== "body") return undefined;
  const reply =
    fault.kind === "error"
      ? errorReply(statusError(fault.status, fault.reason, fault.message))
      : jsonReply(typeof fault.body === "string" ? fault.body : JSON.stringify(fault.body), fault.status);
  return { ...reply, headers: { ...reply.headers, ...fault.headers } };
}

function send(response: ServerResponse, reply: Reply, acceptsGzip: boolean, fault?: ComputeFault): void {
  const text = fault?.kind === "malformedJson" ? reply.body.slice(0, reply.body.length / 2) : reply.body;
  const gzip = acceptsGzip && text.length >= LEAST_GZIPPED_LENGTH;
  const bytes = gzip ? gzipSync(text, { level: 1 }) : Buffer.from(text);
  response.writeHead(reply.status, {
    ...reply.headers,
    ...(gzip && { "content-encoding": "gzip" }),
    "content-length": bytes.length,
  });
  if (fault?.kind === "cutOff") response.write(bytes.subarray(0, bytes.length / 2), () => response.destroy());
  else response.end(bytes);
}
