import { Command } from "commander";
import type { Finding } from "../controllers/inspector.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import type { NodeExplanation } from "../inspect/nodes.ts";
import { NEVER_ABORTED } from "../runtime/abort.ts";
import { printable } from "../runtime/text.ts";
import { managerFlagsOf, withManagerFlags } from "./cluster-options.ts";
import { outputOption } from "./options.ts";
import { print, printJson, table } from "./output.ts";

export function explainCommand(): Command {
  return withManagerFlags(new Command("explain"))
    .usage("[NODE | service/NAMESPACE/NAME] [options]")
    .summary("Show what will happen to each Node or to a Service, and why")
    .description(
      "Show each Node's VM, state and pending action; for one Node, the evidence and the reasons; for a Service, its load balancer and pending steps. It changes nothing.\nWhere a verdict depends on a kubelet's silence, it watches for up to 20 seconds.",
    )
    .addOption(outputOption("json"))
    .action(async ({ output }: { output: string }, command: Command) => {
      const { settings, positionals, warnings, log } = await managerFlagsOf(command);
      for (const warning of warnings) log.warn({}, warning);
      const service =
        positionals.length === 1 ? /^(?:services?|svc)\/(.*)$/.exec(positionals[0] ?? "")?.[1] : undefined;
      const name = service === undefined ? nodeNameOf(positionals) : undefined;
      const [{ connectReadOnly }, { explainNodes }] = await Promise.all([
        import("../fleet/connect.ts"),
        import("../inspect/nodes.ts"),
      ]);
      const connection = await connectReadOnly(settings, log, NEVER_ABORTED);
      if (service !== undefined) {
        return (await import("./explain-service.ts")).printServiceExplanation(settings, connection, service, output);
      }
      const explanations = await explainNodes(settings, connection, name, NEVER_ABORTED);
      if (explanations.some(({ state }) => state === "unreadable")) process.exitCode = 1;
      if (name === undefined) return output === "json" ? printJson(explanations) : print(overview(explanations));
      const [only] = explanations;
      if (only === undefined) throw new InvalidInputError(`there is no Node ${name}; "gce-ccm explain" lists them`);
      return output === "json" ? printJson(only) : print(account(only));
    });
}

function nodeNameOf(positionals: readonly string[]): string | undefined {
  const name = positionals[0]?.replace(/^nodes?\//, "");
  if (positionals.length > 1 || (name !== undefined && !/^[a-z0-9][-.a-z0-9]{0,252}$/.test(name))) {
    throw new InvalidInputError("give one Node's name, none for all Nodes, or service/NAMESPACE/NAME");
  }
  return name;
}

function overview(explanations: readonly NodeExplanation[]): string {
  const rows = explanations.map(({ node, ready, vm, state, findings }) => {
    const pending = findings.flatMap(({ action, blockedBy }) => action ?? (blockedBy ? `blocked: ${blockedBy}` : []));
    return [node, ready ?? "-", vm ?? "-", state, pending.join(", ") || "none"];
  });
  return table(["NODE", "READY", "VM", "STATE", "PENDING"], rows);
}

function account(explanation: NodeExplanation): string {
  const { node, uid, ready, vm, state, matchedBy, vmId, recordedVmId, findings } = explanation;
  const facts = Object.entries({
    UID: uid,
    Ready: ready,
    VM: vm,
    "Matched by": matchedBy,
    State: state,
    "VM id": vmId,
    "Recorded VM id": recordedVmId,
  });
  return [
    table(
      ["Node:", node],
      facts.map(([label, value]) => [`${label}:`, value ?? "-"]),
    ),
    ...findings.map(describeFinding),
  ].join("\n\n");
}

function describeFinding({ topic, why, details = {} }: Finding): string {
  const lines = Object.entries(details).flatMap(([key, value]) =>
    value === undefined ? [] : `  ${key}: ${JSON.stringify(value)}`,
  );
  return [`${topic}: ${why}`, ...lines].map(printable).join("\n");
}
