import { GceInstances } from "./gce-instances.ts";
import type { Instances } from "./instances.ts";
import { checked, optionsOf } from "./checks.ts";
import { connect } from "./connection.ts";
import type { ConnectOptions } from "./options.ts";
import { CONNECT_OPTIONS, INSTANCES } from "./signatures.ts";

/** Reads the configuration and returns at once: nothing is contacted until a method needs it. */
export async function createInstances(options: ConnectOptions = {}): Promise<Instances> {
  optionsOf(CONNECT_OPTIONS)(options, "createInstances: options");
  return checked<Instances>(new GceInstances(await connect(options), options.multiProject ?? false), INSTANCES);
}
