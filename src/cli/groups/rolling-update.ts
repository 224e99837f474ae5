import type { Command } from "commander";
import { printable } from "../../runtime/text.ts";
import { wholeNumber } from "../options.ts";
import { print, table } from "../output.ts";
import { stopSignal } from "../signals.ts";
import { confirm, durationOption, type GroupsFlags, groupsSubcommand, openCluster, openSession } from "./session.ts";

interface Flags extends GroupsFlags {
  readonly maxSurge?: string;
  readonly maxUnavailable?: string;
  readonly maxSize?: string;
  readonly force?: boolean;
  readonly abort?: boolean;
  readonly drainTimeout: string;
  readonly readyTimeout: string;
  readonly postDrainDelay: string;
}

export function addRollingUpdateCommand(parent: Command): void {
  groupsSubcommand(parent, "rolling-update", "Drain and replace a group's outdated members; needs --yes")
    .argument("<group>", "its name, URL or ID")
    .option("--yes", "go ahead and replace VMs")
    .option("--max-surge <count|percent>", "extra members at a time (default: 1 where the group can surge)")
    .option("--max-unavailable <count|percent>", "missing members at a time (default: 0 with a surge, else 1)")
    .option("--max-size <count>", "a size that the surge may not pass")
    .option("--force", "replace current members too")
    .option("--drain-timeout <duration>", "for each Node's Pods to leave", "15m")
    .option("--ready-timeout <duration>", "for each new Node to be Ready", "15m")
    .option("--post-drain-delay <duration>", "between a drain and the VM's deletion", "5s")
    .option("--abort", "forget an unfinished roll and undo its marks on Nodes")
    .action(rollingUpdate);
}

async function rollingUpdate(reference: string, flags: Flags): Promise<void> {
  const timings = {
    drainTimeoutMs: durationOption("--drain-timeout", flags.drainTimeout),
    readyTimeoutMs: durationOption("--ready-timeout", flags.readyTimeout),
    postDrainDelayMs: durationOption("--post-drain-delay", flags.postDrainDelay),
  };
  const maxSize = flags.maxSize === undefined ? undefined : wholeNumber("--max-size", flags.maxSize);
  const [session, { RollingUpdate }, { TakenOverError }] = await Promise.all([
    openSession(flags),
    import("../../groups/rolling/rolling-update.ts"),
    import("../../groups/rolling/journal.ts"),
  ]);
  const { groups, runtime } = session;
  const [group, { client, nodes }] = await Promise.all([session.group(reference), openCluster(flags, runtime)]);
  const signal = stopSignal();
  void nodes.run(signal);
  await nodes.synced(signal);
  const say = (line: string): void => print(printable(`${new Date().toISOString().slice(11, 19)} ${line}`));
  const roll = new RollingUpdate({ groups, group, client, clock: runtime.clock, timings, say }, nodes);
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
