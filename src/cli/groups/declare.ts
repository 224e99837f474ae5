import type { Command } from "commander";
import { ConfigError } from "../../config/errors.ts";
import { isProjectNumber } from "../../gce/names.ts";
import type { WantedGroup } from "../../groups/declared/declaration.ts";
import type { PlannedGroup } from "../../groups/declared/observe.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import { chunked } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/text.ts";
import { outputOption } from "../options.ts";
import { print } from "../output.ts";
import {
  confirm,
  type GroupsFlags,
  groupsOptionsOf,
  groupsSubcommand,
  openSession,
  type Session,
  show,
} from "./session.ts";

const GROUPS_AT_ONCE = 10;

interface DeclareFlags extends GroupsFlags {
  readonly file: string;
  readonly resize?: boolean;
  readonly detailedExitcode?: boolean;
  readonly import?: boolean;
}

export function addDeclareCommands(parent: Command): void {
  const declaring = (name: string, description: string): Command =>
    groupsSubcommand(parent, name, description).requiredOption(
      "-f, --file <file>",
      "the YAML file of groups, or - for standard input",
    );
  const resize = ["--resize", "also set the size of groups that exist"] as const;
  declaring("plan", "Show how managed instance groups differ from a file")
    .option(...resize)
    .option("--detailed-exitcode", "exit with 2 if apply would change something")
    .addOption(outputOption("json", "yaml"))
    .action(plan);
  declaring("apply", "Create and update the groups of a file; what can destroy a VM needs --yes")
    .option(...resize)
    .option("--yes", "go ahead with changes that can destroy VMs")
    .action(apply);
  declaring("terraform", "Print the groups of a file as Terraform resources")
    .option("--import", "add import blocks, for groups that exist")
    .action(terraform);
}

async function plan(flags: DeclareFlags): Promise<void> {
  const { diffData, diffText } = await import("../../groups/declared/diff.ts");
  const { plans } = await makePlans(flags);
  await show(flags, diffData(plans), () => diffText(plans));
  const problems = problemsOf(plans);
  if (problems.length > 0) throw new ConfigError(problems);
  if (flags.detailedExitcode && plans.some(isDue)) process.exitCode = 2;
}

async function apply(flags: DeclareFlags): Promise<void> {
  const { applyPlan } = await import("../../groups/declared/apply.ts");
  const { diffText, labelOf } = await import("../../groups/declared/diff.ts");
  const { session, plans } = await makePlans(flags);
  const problems = problemsOf(plans);
  const refused = plans.some(({ refusal }) => refusal);
  if (!refused && plans.some(({ dangers }) => dangers.length > 0)) confirm(flags, diffText(plans));
  else print(diffText(plans));
  if (refused) throw new ConfigError([...problems, "Nothing was changed."]);

  const timeoutMs = groupsOptionsOf(flags).operationTimeoutMs;
  const context = { gce: session.gce, clock: session.runtime.clock, timeoutMs, signal: NEVER_ABORTED };
  for (const batch of chunked(plans.filter(isDue), GROUPS_AT_ONCE)) {
    await Promise.all(
      batch.map((each) =>
        applyPlan(context, each).then(
          () => print(`${each.action === "create" ? "Created" : "Updated"} ${labelOf(each.wanted)}.`),
          (error: unknown) => problems.push(problemOf(each.wanted, messageOf(error))),
        ),
      ),
    );
  }
  if (problems.length > 0) throw new ConfigError(problems);
}

async function terraform(flags: DeclareFlags): Promise<void> {
  const { terraformOf } = await import("../../groups/declared/terraform.ts");
  const groups = await readGroups(flags, async () => {
    const { loadGceConfig } = await import("../../config/gce-config.ts");
    const { projectId } = (await loadGceConfig(flags.cloudConfig, process.env)).config;
    return projectId && !isProjectNumber(projectId) ? projectId : projectOf(await openSession(flags));
  });
  print(terraformOf(groups, flags.import === true));
}

async function makePlans(flags: DeclareFlags): Promise<{ session: Session; plans: PlannedGroup[] }> {
  const { planGroups } = await import("../../groups/declared/observe.ts");
  const session = await openSession({ ...flags, provider: "gce" });
  const groups = await readGroups(flags, () => projectOf(session));
  return { session, plans: await planGroups(session.gce, groups, flags.resize === true, NEVER_ABORTED) };
}

async function readGroups(
  { file, provider }: DeclareFlags,
  defaultProject: () => Promise<string>,
): Promise<WantedGroup[]> {
  if (provider === "spotinst") throw new ConfigError(["Only GCE groups can be declared. Remove --provider."]);
  const { readDeclarations } = await import("../../groups/declared/file.ts");
  const { resolveGroups } = await import("../../groups/declared/declaration.ts");
  return resolveGroups(await readDeclarations(file), defaultProject);
}

async function projectOf({ gce }: Session): Promise<string> {
  return (await gce.cloud.get(NEVER_ABORTED)).project;
}

function isDue({ action }: PlannedGroup): boolean {
  return action === "create" || action === "update";
}

function problemsOf(plans: readonly PlannedGroup[]): string[] {
  return plans.flatMap(({ wanted, refusal, failure }) => {
    const problem = refusal ?? failure;
    return problem === undefined ? [] : problemOf(wanted, problem);
  });
}

function problemOf({ where, name }: WantedGroup, problem: string): string {
  return `${where}: Group ${name}: ${problem}`;
}
