import { checked } from "../instances/checks.ts";
import { connect } from "../instances/connection.ts";
import type { ConnectOptions } from "../instances/options.ts";
import type { GroupsOptions, InstanceGroups } from "./groups.ts";
import { listGroups } from "./list-groups.ts";
import { CATALOG, CREATE_OPTIONS, INSTANCE_GROUPS } from "./signatures.ts";

/** Like `createInstances`, it contacts nothing until a method needs it. */
export async function createInstanceGroups(options: ConnectOptions & GroupsOptions = {}): Promise<InstanceGroups> {
  CREATE_OPTIONS(options, "createInstanceGroups: options");
  const { connectGroups } = await import("./connect.ts");
  const connection = await connectGroups(await connect(options), options, process.env);
  const located: Pick<InstanceGroups, "list"> = { list: (...args) => listGroups(connection, ...args) };
  return {
    ...checked(connection.groups, INSTANCE_GROUPS),
    ...checked(located, { list: INSTANCE_GROUPS.list }),
    gce: checked(connection.groups.gce, CATALOG),
  };
}
