import { execFile } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { startGceSimulator } from "../../sandbox/gce/simulator.ts";
import { scratch } from "../support/scratch.ts";

const ROOT = join(import.meta.dirname, "../..");
const TSC = join(ROOT, "node_modules/.bin/tsc");

test("the tarball installs alone, its command runs, and the documented programs compile and run", async () => {
  const gce = await startGceSimulator();
  onTestFinished(gce.close);
  const env = {
    ...process.env,
    ...gce.env,
    HOME: scratch(),
    npm_config_cache: scratch(),
    npm_config_update_notifier: "false",
  };
  const run = (cwd, program, ...args) =>
    promisify(execFile)(program, args, { cwd, env }).then(
      ({ stdout }) => stdout.trim(),
      (error) => Promise.reject(new Error(`${error.message}${error.stdout}`)),
    );

  // This run's bundle is packed. The scripts go, as npm would run `prepare` to build another.
  const [source, app] = [scratch(), scratch()];
  const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  writeFileSync(join(source, "package.json"), JSON.stringify({ ...manifest, scripts: {} }));
  cpSync(dirname(process.env.GCE_CCM_TEST_COMMAND!), join(source, "dist"), { recursive: true });
  await run(ROOT, TSC, "-p", "tsconfig.build.json", "--outDir", join(source, "dist/types"));
  const tarball = join(source, await run(source, "npm", "pack", "--offline", "--silent"));

  writeFileSync(join(app, "package.json"), '{ "type": "module" }');
  await run(app, "npm", "install", "--offline", "--no-audit", tarball);
  expect(await run(app, "node_modules/.bin/gce-ccm", "--version")).toBe(`gce-ccm ${manifest.version}`);

  const [[, example], [, groupsExample]] = readFileSync(join(ROOT, "docs/library.md"), "utf8").matchAll(
    /```ts\n(.*?)```/gs,
  );
  writeFileSync(join(app, "groups.ts"), groupsExample);
  writeFileSync(join(app, "app.ts"), example);
  const compilerOptions = { strict: true, skipLibCheck: false, types: [], module: "nodenext", target: "es2022" };
  writeFileSync(join(app, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  await run(app, TSC);
  expect(await run(app, process.execPath, "app.js")).toBe("worker-1 does not exist");
  const vm = gce.addVm({ name: "worker-1" });
  expect(await run(app, process.execPath, "app.js")).toBe(vm.providerId);
});
