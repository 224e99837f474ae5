import { Command } from "commander";
import type { AutoscalerFlags } from "../groups/autoscaler/settings.ts";
import { ConfigError } from "../config/errors.ts";
import { quoted } from "../config/messages.ts";
import { loadSettings } from "../config/settings.ts";
import { groupsOptionsOf, type ProviderFlags, withProviderOptions } from "./groups/session.ts";
import { stopSignal } from "./signals.ts";

/** Not the controller manager's, so that both can run on one host. */
const SECURE_PORT = 10278;

export function autoscalerCommand(): Command {
  const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  return withProviderOptions(new Command("autoscaler"))
    .description("Serve instance groups to Cluster Autoscaler over externalgrpc")
    .option("--listen <host:port>", "the gRPC address; only loopback may go without TLS", "127.0.0.1:8086")
    .option("--nodes <min:max:group>", "a group by URL or Spotinst ID, with its limits; repeatable", repeated)
    .option("--node-group-auto-discovery <rule>", "mig:namePrefix=PREFIX,min=N,max=N; repeatable", repeated)
    .option("--regional", "discover in every zone of the region, as multizone in gce.conf does")
    .option("--grpc-cert-file <file>", "the server's certificate")
    .option("--grpc-key-file <file>", "its key")
    .option("--grpc-client-ca-file <file>", "the authority whose clients may scale the groups")
    .option("--kube-proxy-cpu <quantity>", "CPU that a static kube-proxy Pod requests on each Node, such as 100m")
    .allowUnknownOption()
    .allowExcessArguments()
    .addHelpText(
      "after",
      `\nIt also takes the controller manager's --cloud-config, --kubeconfig, --dry-run, --v, --gce-api-* and\nsecure port flags, which \`gce-ccm --help\` lists. Here --secure-port defaults to ${SECURE_PORT}.`,
    )
    .action(async (flags: AutoscalerFlags & ProviderFlags, command: Command) => {
      const [{ autoscalerSettingsOf }, { createLogger, levelOf }] = await Promise.all([
        import("../groups/autoscaler/settings.ts"),
        import("../runtime/log.ts"),
      ]);
      const autoscaler = autoscalerSettingsOf(flags);
      const loaded = await loadSettings([`--secure-port=${SECURE_PORT}`, ...command.args], process.env, {
        subcommand: true,
      });
      if (loaded.kind !== "run") return command.help();
      const { settings, warnings, positionals } = loaded;
      if (positionals.length > 0) {
        throw new ConfigError(positionals.map((argument) => `Unexpected argument ${quoted(argument)}.`));
      }
      const log = await createLogger(levelOf(settings.flags.v));
      for (const warning of warnings) log.warn({}, warning);
      const { runAutoscaler } = await import("../groups/autoscaler/server.ts");
      await runAutoscaler({ settings, autoscaler, providers: groupsOptionsOf(flags) }, log, stopSignal());
    });
}
