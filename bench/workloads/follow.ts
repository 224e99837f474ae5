import { setTimeout as sleep } from "node:timers/promises";
import { median } from "../figures.ts";
import { inSandbox } from "../fleet.ts";
import { addBackends, BALANCING, CLIENT, createService, ipOf, placePod, WITH_NODE_TAGS } from "../services.ts";
import { startSubject } from "../subject.ts";
import type { Workload } from "../workload.ts";

const MOVES = 10;
/** It shares no factor with the number of zones, so the Pod changes its zone too. */
const STRIDE = 97;

/** The only Pod of a Local Service moves from Node to Node, each time while the last Node is still draining. */
export const follow: Workload = {
  nodes: 1000,
  figures: {
    seconds: { label: "time until its new Node is a member", unit: "s", target: 2 },
    worst: { label: "the longest of those", unit: "s" },
  },
  measure: ({ subject: { path, flags }, nodes }) =>
    inSandbox(WITH_NODE_TAGS, async (sandbox) => {
      const { gce } = sandbox;
      gce.setLatency({ drainScale: 1000 });
      const vms = await addBackends(sandbox, nodes);
      const subject = await startSubject(sandbox, { path, flags: [BALANCING, ...flags] });
      await createService(sandbox, "local", { design: "endpoints", local: true });
      const ip = await subject.during(ipOf(sandbox, "local"));
      const times: number[] = [];
      for (let move = 0; move < MOVES; move++) {
        const name = vms[(move * STRIDE) % vms.length]?.name ?? "";
        await sleep(2000);
        const startedAt = performance.now();
        await placePod(sandbox, "local", name);
        while (!gce.reach({ source: CLIENT, ip, protocol: "TCP", port: 80 }).includes(name)) {
          await subject.during(sleep(10));
        }
        times.push((performance.now() - startedAt) / 1000);
      }
      return { seconds: median(times), worst: Math.max(...times) };
    }),
};
