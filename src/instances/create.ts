import type { GroupsOptions, InstanceGroups } from "../groups/groups.ts";
import { GceInstances } from "./gce-instances.ts";
import type { Instances } from "./instances.ts";
import { checked } from "./checks.ts";
import { connect } from "./connection.ts";
import { listGroups } from "../groups/list-groups.ts";
import type { ConnectOptions } from "./options.ts";
import { CATALOG, CREATE_OPTIONS, INSTANCE_GROUPS, INSTANCES } from "./signatures.ts";

/** Reads the configuration and returns at once: nothing is contacted until a method needs it. */
export async function createInstances(options: ConnectOptions = {}): Promise<Instances> {
  CREATE_OPTIONS(options, "createInstances: options");
  const { config, compute, runtime } = await connect(options);
  return checked<Instances>(new GceInstances(config, compute, options.multiProject ?? false, runtime), INSTANCES);
}

/** Like `createInstances`, it contacts nothing until a method needs it. */
export async function createInstanceGroups(options: ConnectOptions & GroupsOptions = {}): Promise<InstanceGroups> {
  CREATE_OPTIONS(options, "createInstanceGroups: options");
  const { connectGroups } = await import("../groups/connect.ts");
  const connection = await connectGroups(await connect(options), options, process.env);
  const located: Pick<InstanceGroups, "list"> = { list: (...args) => listGroups(connection, ...args) };
  return {
    ...checked(connection.groups, INSTANCE_GROUPS),
    ...checked(located, { list: INSTANCE_GROUPS.list }),
    gce: checked(connection.groups.gce, CATALOG),
  };
}
