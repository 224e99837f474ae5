import type { GceSimulator } from "../sandbox/gce/simulator.ts";
import type { ForwardingRule } from "../sandbox/gce/state/forwarding-rule.ts";
import { frontendIp } from "../sandbox/gce/state/ip.ts";
import type { Checker } from "./checker.ts";
import { CLIENTS, STEADY_NODE, STEADY_SERVICES } from "./services.ts";

/** Sends packets to every load balancer after each write, and reports those that go where they must not, or stop. */
export function watchPackets(gce: GceSimulator, checker: Checker): void {
  const rules = gce.project.collection<ForwardingRule & { description?: string }>(
    `regions/${gce.region}/forwardingRules`,
  );
  /** The IPs on which a steady Service has served. */
  const serving = new Set<string>();
  const reported = new Set<string>();

  gce.afterWrite(({ method, targetLink }) => {
    const report = (rule: "exposed" | "interrupted", what: string): void => {
      if (!reported.has(what)) checker.report(rule, `${what} after ${method} of ${targetLink.split("/").at(-1)}`);
      reported.add(what);
    };
    const isServed = (ip: string): boolean =>
      gce.reach({ source: CLIENTS.ipv4, ip, protocol: "TCP", port: 80 }).includes(STEADY_NODE);

    for (const { IPAddress = "", description = "" } of rules.items) {
      const ip = frontendIp(IPAddress);
      const forbidden = [
        // The network allows SSH from everywhere, and no Service lists that port.
        ...[CLIENTS.ipv4, CLIENTS.ipv6].map((source) => ({ source, protocol: "TCP", port: 22 }) as const),
        ...CLIENTS.strangers.flatMap((source) =>
          (["TCP", "UDP"] as const).map((protocol) => ({ source, protocol, port: 80 })),
        ),
      ];
      for (const packet of forbidden.filter((each) => gce.reach({ ...each, ip }).length > 0)) {
        report("exposed", `${packet.source} reached ${packet.protocol} ${packet.port} of ${ip}`);
      }
      if (STEADY_SERVICES.some((name) => description.includes(`"default/${name}"`)) && isServed(ip)) serving.add(ip);
    }
    for (const ip of serving) if (!isServed(ip)) report("interrupted", `TCP 80 of ${ip} stopped`);
  });
}
