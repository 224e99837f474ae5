/** Everything that is wrong with the configuration. Each fault names its cause and its fix. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";

  constructor(readonly faults: readonly string[]) {
    super(faults.join("\n"));
  }
}
