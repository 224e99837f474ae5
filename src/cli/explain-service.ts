import type { Settings } from "../config/settings.ts";
import type { ServiceExplanation } from "../controllers/load-balancers/inspect.ts";
import type { Connection } from "../fleet/connect.ts";
import { Inspection } from "../inspect/inspection.ts";
import { NEVER_ABORTED } from "../runtime/abort.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import { printable } from "../runtime/text.ts";
import { print, printJson, table } from "./output.ts";

export async function printServiceExplanation(
  settings: Settings,
  connection: Connection,
  name: string,
  output: string,
): Promise<void> {
  // A Service is explained even if --controllers leaves its controller out.
  const controllers = new Set(["service-lb-controller"] as const);
  const inspection = new Inspection({ ...settings, controllers }, connection, { kind: "service", name });
  const [finding] = (await inspection.once(NEVER_ABORTED)).findings.get(`service/${name}`) ?? [];
  if (finding === undefined) throw new InvalidInputError(`there is no Service ${name}; give service/NAMESPACE/NAME`);
  if (finding.failure) throw new Error(finding.failure);
  if (output === "json") return printJson(finding.details);

  const { loadBalancer, scheme, design, statusIps, state, backends, resources, steps } =
    finding.details as ServiceExplanation;
  const facts = [
    ["Load balancer:", `${loadBalancer} (${scheme})`],
    ["Design:", design],
    ["IP in status:", statusIps.join(", ") || "-"],
    ["Backend VMs:", String(backends)],
  ];
  const existing = resources.map((path) => [path]);
  const pending = steps.map(({ stage, action, why }) => [stage, action, why]);
  const sections = [
    table(["Service:", name], state === "notOurs" ? [] : facts),
    finding.why.split("\n").map(printable).join("\n"),
    existing.length > 0 && table(["EXISTS"], existing),
    pending.length > 0 && table(["STAGE", "STEP", "BECAUSE"], pending),
  ];
  print(sections.filter(Boolean).join("\n\n"));
}
