import type { Command } from "commander";
import { wholeNumber } from "../options.ts";
import { print, table } from "../output.ts";
import { stopSignal } from "../signals.ts";
import { type DrainFlags, drainTimingsOf, openForDraining, withDrainOptions } from "./draining.ts";
import { confirm, durationOption, groupsSubcommand, openSession } from "./session.ts";

interface RollFlags extends DrainFlags {
  readonly maxSurge?: string;
  readonly maxUnavailable?: string;
  readonly maxSize?: string;
  readonly force?: boolean;
  readonly abort?: boolean;
  readonly readyTimeout: string;
  readonly minReady: string;
}

export function addRollingUpdateCommand(parent: Command): void {
  withDrainOptions(
    groupsSubcommand(parent, "rolling-update", "Drain and replace a group's outdated members; needs --yes"),
  )
    .argument("<group>", "its name, URL or ID")
    .option("--yes", "go ahead and replace VMs")
    .option("--max-surge <count|percent>", "extra members at a time (default: 1 where the group can surge)")
    .option("--max-unavailable <count|percent>", "missing members at a time (default: 0 with a surge, else 1)")
    .option("--max-size <count>", "a size that the surge may not pass")
    .option("--force", "replace current members too")
    .option("--ready-timeout <duration>", "for each new Node to be Ready", "15m")
    .option("--min-ready <duration>", "how long a new Node must stay Ready before it counts", "5s")
    .option("--abort", "forget an unfinished roll and undo its marks on Nodes")
    .action(rollingUpdate);
}

async function rollingUpdate(reference: string, flags: RollFlags): Promise<void> {
  const timings = {
    ...drainTimingsOf(flags),
    readyTimeoutMs: durationOption("--ready-timeout", flags.readyTimeout),
    minReadyMs: durationOption("--min-ready", flags.minReady),
  };
  const maxSize = flags.maxSize === undefined ? undefined : wholeNumber("--max-size", flags.maxSize);
  const [session, { RollingUpdate }, { TakenOverError }] = await Promise.all([
    openSession(flags),
    import("../../groups/rolling/rolling-update.ts"),
    import("../../groups/rolling/journal.ts"),
  ]);
  const found = await session.group(reference);
  const signal = stopSignal();
  // An operation of an earlier run may still be adding or recreating a member.
  const group = flags.yes && !flags.abort ? await session.groups.settle(found, { signal }) : found;
  const parts = await openForDraining(session, group, flags, timings, signal);
  const { say } = parts;
  const roll = new RollingUpdate(parts);
  if (flags.abort) {
    await roll.abort(signal);
    return print(
      `The roll is forgotten and its marks are undone. The group has the size ${group.targetSize}, counting any surge.`,
    );
  }

  const plan = await roll.plan({ ...flags, maxSize }, signal);
  if (plan.pending.length === 0 && !plan.resuming) return print("Every member is current.");
  const members = table(
    ["MEMBER", "NODE", "WHY"],
    plan.pending.map(({ name, node, why }) => [name, node ?? "-", why]),
  );
  const { surge, unavailable } = plan.pace;
  const heading = `${plan.resuming ? "Resuming a roll. " : ""}These will be drained and replaced, with at most ${surge} extra and ${unavailable} missing at a time:`;
  confirm(flags, [...group.warnings.map((warning) => `Warning: ${warning}`), heading, "", members, ""].join("\n"));
  await roll.run(plan, signal).catch((error: unknown) => {
    if (!(error instanceof TakenOverError)) say("Stopped. Run the same command to resume, or add --abort to give up.");
    throw error;
  });
  say("The rolling update is complete.");
  const left = await roll.leftOutdated(signal);
  if (left.length > 0) say(`Outdated since it began, and left for another run: ${left.join(", ")}`);
}
