import { readFile } from "node:fs/promises";
import type { Plugin } from "esbuild";

interface Definition {
  nested?: Record<string, Definition>;
  fields?: Record<string, { type: string }>;
  methods?: Record<string, { requestType: string; responseType: string }>;
}

/** Keeps of Compute's 12 MB of definitions those that the clients exported by `clientsFile` can reach. */
export function trimProtos(clientsFile: string): Plugin {
  return {
    name: "trim-protos",
    setup(bundler) {
      bundler.onLoad(
        { filter: /@google-cloud[\\/]compute[\\/]build[\\/]protos[\\/]protos\.json$/ },
        async ({ path }) => {
          const root = JSON.parse(await readFile(path, "utf8")) as Definition;
          const compute = root.nested?.google?.nested?.cloud?.nested?.compute;
          const all = compute?.nested?.v1?.nested;
          if (!compute?.nested?.v1 || !all) throw new Error(`${path} has no google.cloud.compute.v1`);
          const services = (await readFile(clientsFile, "utf8")).matchAll(/export \{ (\w+)Client \}/g);
          const reached = new Set([...services].map((match) => match[1] ?? ""));
          // A set's iterator also visits what is added along the way.
          for (const name of reached) {
            for (const type of typesUsedBy(all[name] ?? {})) reached.add(type.split(".")[0] ?? "");
          }
          const nested = Object.fromEntries(Object.entries(all).filter(([name]) => reached.has(name)));
          compute.nested = { v1: { ...compute.nested.v1, nested } };
          return { contents: `module.exports = JSON.parse(${JSON.stringify(JSON.stringify(root))});` };
        },
      );
    },
  };
}

function typesUsedBy({ fields = {}, methods = {}, nested = {} }: Definition): string[] {
  return [
    ...Object.values(fields).map(({ type }) => type),
    ...Object.values(methods).flatMap(({ requestType, responseType }) => [requestType, responseType]),
    ...Object.values(nested).flatMap(typesUsedBy),
  ];
}
