import type { Command } from "commander";
import { outputOption } from "../options.ts";
import { table } from "../output.ts";
import { type GroupsFlags, groupsSubcommand, openSession, show } from "./session.ts";

type CatalogFlags = GroupsFlags & { readonly project?: string; readonly zone?: string; readonly region?: string };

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

async function machineTypes(flags: CatalogFlags): Promise<void> {
  const types = await (await openSession(flags)).groups.gce.machineTypes(flags.zone, flags);
  await showTable(flags, types, ["NAME", "CPUS", "MEMORY (GiB)", "ARCHITECTURE", "ACCELERATORS"], (machine) => [
    machine.name,
    String(machine.cpus),
    String(machine.memoryMiB / 1024),
    machine.architecture ?? "-",
    machine.accelerators.map(({ type, count }) => `${count} x ${type}`).join(", ") || "-",
  ]);
}

async function diskTypes(flags: CatalogFlags): Promise<void> {
  const names = await (await openSession(flags)).groups.gce.diskTypes(flags.zone, flags);
  await showTable(flags, names, ["NAME"], (name) => [name]);
}

async function zones(flags: CatalogFlags): Promise<void> {
  const { gce } = (await openSession(flags)).groups;
  const [names, platforms] = await Promise.all([gce.zones(flags.region, flags), gce.cpuPlatforms(flags)]);
  const all = names.map((name) => ({ name, cpuPlatforms: platforms[name] ?? [] }));
  await showTable(flags, all, ["ZONE", "CPU PLATFORMS"], ({ name, cpuPlatforms }) => [name, cpuPlatforms.join(", ")]);
}

async function reservations(flags: CatalogFlags): Promise<void> {
  const { reservations: all, failure } = await (await openSession(flags)).groups.gce.reservations(flags);
  if (failure && all.length === 0) throw failure;
  await showTable(flags, all, ["NAME", "ZONE", "STATUS", "MACHINE TYPE", "IN USE", "USED BY"], (reservation) => [
    reservation.name,
    reservation.zone,
    reservation.status,
    reservation.machineType ?? "-",
    `${reservation.inUse}/${reservation.count}`,
    reservation.specific ? "by name" : "any match",
  ]);
  if (failure) throw failure;
}

function showTable<T>(flags: CatalogFlags, items: T[], header: string[], rowOf: (item: T) => string[]): Promise<void> {
  return show(flags, items, () => table(header, items.map(rowOf)));
}
