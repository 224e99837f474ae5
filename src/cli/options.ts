import { type Command, Option } from "commander";
import type { ConnectOptions } from "../instances/options.ts";
import { integer } from "../config/value-types.ts";
import { InvalidInputError } from "../runtime/errors.ts";

export interface CloudOptions {
  readonly cloudConfig?: string;
  readonly enableMultiProject?: boolean;
  readonly v?: string;
}

/** The options of every subcommand that calls Compute. */
export function withCloudOptions(command: Command): Command {
  return command
    .addOption(
      new Option("--cloud-config <file>", "the gce.conf file; none is needed on a GCE VM").env("GCE_CCM_CLOUD_CONFIG"),
    )
    .option("--enable-multi-project", "follow a providerID into another project")
    .option("-v, --v <level>", "log verbosity");
}

export function outputOption(...formats: string[]): Option {
  return new Option("-o, --output <format>", "the output format").choices(["table", ...formats]).default("table");
}

export function wholeNumber(name: string, text: string): number {
  const value = integer(0).parse(text.replace(/^=/, ""));
  if (value === undefined) throw new InvalidInputError(`${name} must be a whole number, 0 or more`);
  return value;
}

/** A subcommand logs only warnings unless `-v` asks for more, as its answer is on standard output. */
export async function connectOptionsOf({ cloudConfig, enableMultiProject, v }: CloudOptions): Promise<ConnectOptions> {
  const { createLogger, levelOf } = await import("../runtime/log.ts");
  const logger = await createLogger(v === undefined ? "warn" : levelOf(wholeNumber("--v", v)));
  return { cloudConfig, multiProject: enableMultiProject, logger };
}
