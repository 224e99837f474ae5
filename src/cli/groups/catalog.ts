import type { Command } from "commander";
import { outputOption } from "../options.ts";
import { table } from "../output.ts";
import { type GroupsFlags, groupsSubcommand, openSession, show } from "./session.ts";

type Flags = GroupsFlags & { readonly project?: string; readonly zone?: string; readonly region?: string };

export function addCatalogCommands(parent: Command): void {
  const catalog = (name: string, description: string): Command =>
    groupsSubcommand(parent, name, description)
      .addOption(outputOption("json", "yaml"))
      .option("--project <id>", "another project than the configured one");
  const zone = ["--zone <zone>", "the default is the local zone"] as const;
  catalog("machine-types", "List a zone's machine types")
    .option(...zone)
    .action(machineTypes);
  catalog("disk-types", "List a zone's disk types")
    .option(...zone)
    .action(diskTypes);
  catalog("zones", "List a region's zones and their CPU platforms")
    .option("--region <region>", "the default is the local region")
    .action(zones);
  catalog("reservations", "List the project's reservations").action(reservations);
}

async function machineTypes(flags: Flags): Promise<void> {
  const types = await (await openSession(flags)).groups.gce.machineTypes(flags.zone, flags);
  const rows = types.map(({ name, cpus, memoryMiB, architecture, accelerators }) => [
    name,
    String(cpus),
    String(memoryMiB / 1024),
    architecture ?? "-",
    accelerators.map(({ type, count }) => `${count} x ${type}`).join(", ") || "-",
  ]);
  await show(flags, types, () => table(["NAME", "CPUS", "MEMORY (GiB)", "ARCHITECTURE", "ACCELERATORS"], rows));
}

async function diskTypes(flags: Flags): Promise<void> {
  const names = await (await openSession(flags)).groups.gce.diskTypes(flags.zone, flags);
  await show(flags, names, () =>
    table(
      ["NAME"],
      names.map((name) => [name]),
    ),
  );
}

async function zones(flags: Flags): Promise<void> {
  const { gce } = (await openSession(flags)).groups;
  const [names, platforms] = await Promise.all([gce.zones(flags.region, flags), gce.cpuPlatforms(flags)]);
  const all = names.map((name) => ({ name, cpuPlatforms: platforms[name] ?? [] }));
  await show(flags, all, () =>
    table(
      ["ZONE", "CPU PLATFORMS"],
      all.map(({ name, cpuPlatforms }) => [name, cpuPlatforms.join(", ")]),
    ),
  );
}

async function reservations(flags: Flags): Promise<void> {
  const { reservations: all, failure } = await (await openSession(flags)).groups.gce.reservations(flags);
  const rows = all.map(({ name, zone, status, machineType, count, inUse, specific }) => [
    name,
    zone,
    status,
    machineType ?? "-",
    `${inUse}/${count}`,
    specific ? "by name" : "any match",
  ]);
  if (all.length > 0 || !failure) {
    await show(flags, all, () => table(["NAME", "ZONE", "STATUS", "MACHINE TYPE", "IN USE", "USED BY"], rows));
  }
  if (failure) throw failure;
}
