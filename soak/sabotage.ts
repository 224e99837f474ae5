import { readFile } from "node:fs/promises";
import type { Plugin } from "esbuild";
import type { Rule } from "./checker.ts";

interface Edit {
  /** Below src/. */
  readonly file: string;
  readonly guard: string;
  readonly broken: string;
}

const BALANCERS = "controllers/load-balancers";

/** For each rule of the checker, the edits to the product that must make it fail. No two of one rule share a file. */
export const SABOTAGES: Readonly<Record<Exclude<Rule, "crash">, Edit | readonly Edit[]>> = {
  underKubelet: [
    {
      file: "controllers/lifecycle/plan.ts",
      guard: "const outlivedVm =",
      broken: 'if (vmSeen) return { action: "delete", reason: "vmGone", why: "" }; const outlivedVm =',
    },
    {
      file: "controllers/lifecycle/deleter.ts",
      guard: "!(await this.heartbeats.confirmSilent(",
      broken: "false && (await this.heartbeats.confirmSilent(",
    },
  ],
  madePublic: { file: `${BALANCERS}/annotations.ts`, guard: "meant || saysInternal ?", broken: "false ?" },
  leftOpen: { file: `${BALANCERS}/plan/closing.ts`, guard: "kept.length < present.length", broken: "false" },
  takenApart: { file: `${BALANCERS}/quotas.ts`, guard: "short === undefined", broken: "true" },
  neighbourHurt: { file: `${BALANCERS}/cluster-id.ts`, guard: "randomBytes(8)", broken: "Buffer.alloc(8)" },
  outlived: {
    file: `${BALANCERS}/journal.ts`,
    guard: 'write.kind === "create" && now - since',
    broken: "false && now",
  },
  delayed: {
    file: `${BALANCERS}/compute-writer.ts`,
    guard: "`${options.lane} ${isGlobal(path)}`, () => new Semaphore(OPERATIONS_AT_ONCE)",
    broken: '"serving", () => new Semaphore(1)',
  },
  conditionLies: {
    file: `${BALANCERS}/readiness.ts`,
    guard: 'status: "False", reason,',
    broken: 'status: reason.endsWith("Failed") ? "True" : "False", reason,',
  },
  doctorLies: { file: "inspect/doctor/services.ts", guard: 'case "blocked":', broken: 'case "never":' },
  wrongDeletion: { file: "gce/errors.ts", guard: '? "notFound" : "unresolved"', broken: '? "notFound" : "notFound"' },
  halfInitialised: {
    file: "controllers/node/controller.ts",
    guard: "if (addresses)",
    broken: "if (addresses && !patch.spec)",
  },
  sharedPodCidr: {
    file: "controllers/pod-cidrs/blocks.ts",
    guard: "while (this.holders.has(this.next))",
    broken: "while (false)",
  },
  ipChanged: {
    file: `${BALANCERS}/plan/frontend.ts`,
    guard: "rule && fits(rule) ?",
    broken: "rule && fits(rule) && rule.IPProtocol === arguments[0].spec.protocol ?",
  },
  ipLost: { file: `${BALANCERS}/journal.ts`, guard: 'write.kind === "delete" && write.path === path', broken: "false" },
  exposed: {
    file: `${BALANCERS}/plan/endpoints/firewalls.ts`,
    guard: '[{ IPProtocol: "all" }]',
    broken: '[{ IPProtocol: "udp" }]',
  },
  interrupted: {
    file: `${BALANCERS}/plan/closing.ts`,
    guard: "if (allowed.length === 0 ||",
    broken: "if (sourceRanges || allowed.length === 0 ||",
  },
  foreignTouched: { file: "controllers/routes/names.ts", guard: "NODE_PART.test(", broken: "Boolean(" },
  notConverged: {
    file: `${BALANCERS}/plan/leftovers.ts`,
    guard: "[paths.pool, paths.backendService, ...holdsOf",
    broken: "[paths.backendService, ...holdsOf",
  },
  notQuiet: {
    file: `${BALANCERS}/plan/firewalls.ts`,
    guard: "[Boolean(actual.disabled), false]",
    broken: "[Boolean(actual.disabled), Math.random() < 0.2]",
  },
};

/** Makes the edits in a bundle, and leaves the source alone. */
export function sabotagePlugin(edits: Edit | readonly Edit[]): Plugin {
  return {
    name: "sabotage",
    setup(bundler) {
      for (const { file, guard, broken } of [edits].flat()) {
        bundler.onLoad({ filter: new RegExp(`/src/${file}$`) }, async ({ path }) => {
          const source = await readFile(path, "utf8");
          if (!source.includes(guard)) throw new Error(`${file} no longer holds ${guard}`);
          return { contents: source.replace(guard, broken), loader: "ts" };
        });
      }
    },
  };
}
