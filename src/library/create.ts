import type { GroupsOptions, InstanceGroups } from "../groups/groups.ts";
import { GceInstances } from "../instances/gce-instances.ts";
import type { Instances } from "../instances/instances.ts";
import { connect } from "./connection.ts";
import type { ConnectOptions } from "./options.ts";

/** Reads the configuration and returns at once: nothing is contacted until a method needs it. */
export async function createInstances(options: ConnectOptions = {}): Promise<Instances> {
  const { config, compute, runtime } = await connect(options);
  return new GceInstances(config, compute, options.multiProject ?? false, runtime);
}

/** Like `createInstances`, it contacts nothing until a method needs it. */
export async function createInstanceGroups(options: ConnectOptions & GroupsOptions = {}): Promise<InstanceGroups> {
  const { connectGroups } = await import("../groups/connect.ts");
  return (await connectGroups(await connect(options), options, process.env)).groups;
}
