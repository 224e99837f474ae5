import { readFile } from "node:fs/promises";
import type { Plugin } from "esbuild";
import type { Rule } from "./checker.ts";

interface Sabotage {
  /** Below src/. */
  readonly file: string;
  readonly guard: string;
  readonly broken: string;
}

/** For each rule of the checker, an edit to the product that must make it fail. */
export const SABOTAGES: Readonly<Record<Exclude<Rule, "crash">, Sabotage>> = {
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
    file: "controllers/load-balancers/plan/frontend.ts",
    guard: "rule && fits(rule) ?",
    broken: "rule && fits(rule) && rule.IPProtocol === arguments[0].spec.protocol ?",
  },
  exposed: {
    file: "controllers/load-balancers/plan/endpoints/firewalls.ts",
    guard: '[{ IPProtocol: "all" }]',
    broken: '[{ IPProtocol: "udp" }]',
  },
  interrupted: {
    file: "controllers/load-balancers/plan/closing.ts",
    guard: "if (allowed.length === 0 ||",
    broken: "if (sourceRanges || allowed.length === 0 ||",
  },
  foreignTouched: { file: "controllers/routes/names.ts", guard: "NODE_PART.test(", broken: "Boolean(" },
  notConverged: {
    file: "controllers/load-balancers/plan/leftovers.ts",
    guard: "[paths.pool, paths.backendService, ...holdsOf",
    broken: "[paths.backendService, ...holdsOf",
  },
  notQuiet: {
    file: "controllers/load-balancers/plan/firewalls.ts",
    guard: "[Boolean(actual.disabled), false]",
    broken: "[Boolean(actual.disabled), Math.random() < 0.2]",
  },
};

/** Makes the edit in a bundle, and leaves the source alone. */
export function sabotagePlugin({ file, guard, broken }: Sabotage): Plugin {
  return {
    name: "sabotage",
    setup(bundler) {
      bundler.onLoad({ filter: new RegExp(`/src/${file}$`) }, async ({ path }) => {
        const source = await readFile(path, "utf8");
        if (!source.includes(guard)) throw new Error(`${file} no longer holds ${guard}`);
        return { contents: source.replace(guard, broken), loader: "ts" };
      });
    },
  };
}
