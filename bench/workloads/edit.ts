import { setTimeout as sleep } from "node:timers/promises";
import type { Design } from "../../src/controllers/load-balancers/design.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { inSandbox, quiet } from "../fleet.ts";
import { addBackends, BALANCING, CLIENT, createService, ipOf, SERVICES, WITH_NODE_TAGS } from "../services.ts";
import { startSubject } from "../subject.ts";
import type { Workload } from "../workload.ts";

const EDITS = 10;
const PAUSE_MS = 1000;

/** A Service of each design keeps port 80 while another port is changed again and again. */
export const edit: Workload = {
  nodes: 30,
  figures: {
    endpointsGap: { label: "port 80 unserved, endpoints", unit: "s", target: 0 },
    classicGap: { label: "port 80 unserved, classic", unit: "s" },
    endpointsEdit: { label: "time until a new port is served, endpoints", unit: "s" },
    classicEdit: { label: "time until a new port is served, classic", unit: "s" },
  },
  measure: ({ subject: { path, flags }, nodes }) =>
    inSandbox(WITH_NODE_TAGS, async (sandbox) => {
      await addBackends(sandbox, nodes);
      const subject = await startSubject(sandbox, { path, flags: [BALANCING, ...flags] });
      const [endpointsGap, endpointsEdit] = await subject.during(editPorts(sandbox, "endpoints"));
      const [classicGap, classicEdit] = await subject.during(editPorts(sandbox, "classic"));
      return { endpointsGap, classicGap, endpointsEdit, classicEdit };
    }),
};

/** Gives the whole gap and the mean time of an edit, in seconds. Packets are tried after every write. */
async function editPorts(sandbox: Sandbox, design: Design): Promise<[gap: number, edit: number]> {
  const { gce, admin } = sandbox;
  await createService(sandbox, design, { design });
  const ip = await ipOf(sandbox, design);
  await quiet(sandbox);
  const serves = (port: number): boolean => gce.reach({ source: CLIENT, ip, protocol: "TCP", port }).length > 0;
  let [gapMs, editMs] = [0, 0];
  let downSince: number | undefined;
  const stop = gce.afterWrite(() => {
    if (downSince !== undefined) gapMs += performance.now() - downSince;
    downSince = serves(80) ? undefined : performance.now();
  });
  for (let port = 8001; port <= 8000 + EDITS; port++) {
    const startedAt = performance.now();
    const ports = [80, port].map((each) => ({ name: `p${each}`, port: each }));
    await admin.merge(`${SERVICES}/${design}`, { spec: { ports } });
    while (!serves(port)) await sleep(10);
    editMs += performance.now() - startedAt;
    await sleep(PAUSE_MS);
  }
  await quiet(sandbox);
  stop();
  return [gapMs / 1000, editMs / EDITS / 1000];
}
