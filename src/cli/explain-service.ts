import type { Settings } from "../config/settings.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import type { Connection } from "../fleet/connect.ts";
import { explainService, type ServiceExplanation, viewLoadBalancers } from "../inspect/services.ts";
import { NEVER_ABORTED } from "../runtime/abort.ts";
import { printable } from "../runtime/text.ts";
import { print, printJson, table } from "./output.ts";

const STATES: Readonly<Record<ServiceExplanation["state"], string>> = {
  settled: "Its load balancer is as the Service asks.",
  pending: "Its load balancer, or its status, will be changed.",
  blocked: "It cannot have what it asks for. Its backends are kept current, and its firewall rule is only narrowed.",
  tearingDown: "Its load balancer will be deleted, and then its finalizers removed.",
  paused: "It is left alone while it has the annotation gce-ccm.io/paused. These steps are waiting.",
  handedOff: "Its annotations, finalizers or forwarding rule give it to another controller.",
  notOurs: "It is not of type LoadBalancer, or it has a loadBalancerClass.",
};

export async function printServiceExplanation(
  settings: Settings,
  connection: Connection,
  reference: string,
  output: string,
): Promise<void> {
  const view = await viewLoadBalancers(settings, connection, NEVER_ABORTED);
  const service = view.services.find(({ namespace, name }) => `${namespace}/${name}` === reference);
  if (service === undefined) {
    throw new InvalidInputError(`there is no Service ${reference}; give service/NAMESPACE/NAME`);
  }
  const explanation = await explainService(view, service, NEVER_ABORTED);
  if (output === "json") return printJson(explanation);

  const { loadBalancer, scheme, statusIp, state, problem, backends, resources, steps, warnings } = explanation;
  const facts = [
    ["Load balancer:", `${loadBalancer} (${scheme})`],
    ["IP in status:", statusIp ?? "-"],
    ["Backend VMs:", String(backends)],
  ];
  const fallsShort = state === "settled" && warnings.length > 0;
  const summary = fallsShort ? "Nothing is pending, but its load balancer falls short of the Service." : STATES[state];
  const sections = [
    table(["Service:", reference], state === "notOurs" ? [] : facts),
    [summary, problem ?? [], warnings.map((warning) => `Warning: ${warning}`)].flat().map(printable).join("\n"),
    resources.length > 0 &&
      table(
        ["EXISTS"],
        resources.map((path) => [path]),
      ),
    steps.length > 0 &&
      table(
        ["STAGE", "STEP", "BECAUSE"],
        steps.map(({ stage, action, why }) => [stage, action, why]),
      ),
  ];
  print(sections.filter(Boolean).join("\n\n"));
}
