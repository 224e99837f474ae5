import { Command } from "commander";
import { type Instances, type NodeAddress, type NodeIdentity } from "../instances/instances.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import { readInput } from "../config/input.ts";
import { type CloudOptions, connectOptionsOf, outputOption, wholeNumber, withCloudOptions } from "./options.ts";
import { print, printJson, table } from "./output.ts";

interface Options extends CloudOptions {
  readonly output: string;
  readonly nic?: string;
  readonly yes?: boolean;
}

/** An answer, as data for `-o json` and as text. */
interface Answer {
  readonly json: unknown;
  readonly text: string;
}

type Question = (instances: Instances, vm: NodeIdentity, options: Options) => Promise<Answer>;

const VM_ARGUMENT = "a name, host name or providerID; the default is the VM that this runs on";

export function instancesCommand(): Command {
  const command = new Command("instances").description("Ask about VMs, as the controller manager does");
  const subcommand = (name: string, description: string, ...formats: string[]): Command =>
    withCloudOptions(command.command(name).description(description)).addOption(outputOption("json", ...formats));
  const aboutOneVm = (name: string, description: string, question: Question, ...formats: string[]): Command =>
    subcommand(name, description, ...formats)
      .argument("[vm]", VM_ARGUMENT)
      .action((vm: string | undefined, options: Options) =>
        answer(options, async (instances) => question(instances, await identify(instances, vm), options)),
      );

  aboutOneVm(
    "addresses",
    "Print a VM's addresses; -o node-ip prints the value for a kubelet's --node-ip",
    addresses,
    "node-ip",
  ).option("--nic <number>", "with -o node-ip, the network interface (default: 0)");
  aboutOneVm("id", "Print a VM's PROJECT/ZONE/NAME", async (instances, { name, providerID }) =>
    value(await (providerID ? instances.instanceIDByProviderID(providerID) : instances.instanceID(name))),
  );
  aboutOneVm("external-id", "Print a VM's numeric id", async (instances, { name, providerID }) =>
    value(await (providerID ? instances.externalIDByProviderID(providerID) : instances.externalID(name))),
  );
  aboutOneVm("type", "Print a VM's machine type", async (instances, vm) =>
    value((await instances.instanceMetadata(vm)).instanceType),
  );
  aboutOneVm("alias-ranges", "Print a VM's alias IP ranges", async (instances, { name, providerID }) =>
    column("RANGE", await (providerID ? instances.aliasRangesByProviderID(providerID) : instances.aliasRanges(name))),
  );
  aboutOneVm("exists", "Print whether a VM exists", async (instances, vm) => value(await instances.instanceExists(vm)));
  aboutOneVm("shutdown", "Print whether a VM is stopped or suspended", async (instances, vm) =>
    value(await instances.instanceShutdown(vm)),
  );
  aboutOneVm("metadata", "Print what a Node on this VM is initialised with", async (instances, vm) => {
    const json = await instances.instanceMetadata(vm);
    const row = [json.providerID, json.instanceType, json.zone, json.region, joined(json.nodeAddresses)];
    return { json, text: table(["PROVIDER ID", "TYPE", "ZONE", "REGION", "ADDRESSES"], [row]) };
  });
  subcommand("node-name", "Print the Node name of the VM that this runs on")
    .argument("[hostname]", "a host name to use instead")
    .action((hostname: string | undefined, options: Options) =>
      answer(options, async (instances) => value(await instances.currentNodeName(hostname))),
    );
  subcommand("zones", "Print the region's zones that hold VMs with the node-instance-prefix").action(
    (options: Options) => answer(options, async (instances) => column("ZONE", await instances.getAllZones())),
  );
  subcommand("get", "Look up many VMs in a few calls; fails if any is missing or ambiguous")
    .argument("<names...>")
    .action((names: string[], options: Options) => answer(options, (instances) => batch(instances, names)));
  subcommand("add-ssh-key", "Add an SSH key to the project's metadata, for every VM of the project")
    .argument("<user>", "the login name")
    .argument("<file>", "the public key's file, or - for standard input")
    .option("--yes", "make the change")
    .action((user: string, file: string, options: Options) =>
      answer(options, (instances) => addKey(instances, user, file, options)),
    );
  return command;
}

async function answer(options: Options, ask: (instances: Instances) => Promise<Answer>): Promise<void> {
  const { createInstances } = await import("../instances/create.ts");
  const { json, text } = await ask(await createInstances(await connectOptionsOf(options)));
  if (options.output === "json") printJson(json);
  else print(text);
}

async function identify(instances: Instances, vm: string | undefined): Promise<NodeIdentity> {
  return vm?.includes("/") ? { name: "", providerID: vm } : { name: await instances.currentNodeName(vm) };
}

async function addresses(
  instances: Instances,
  { name, providerID }: NodeIdentity,
  { output, nic }: Options,
): Promise<Answer> {
  if (output === "node-ip") {
    if (providerID) throw new InvalidInputError("-o node-ip takes a VM's name, or none");
    return value(await instances.nodeIP(name, { nic: wholeNumber("--nic", nic ?? "0") }));
  }
  if (nic !== undefined) throw new InvalidInputError("--nic goes with -o node-ip");
  const json = await (providerID ? instances.nodeAddressesByProviderID(providerID) : instances.nodeAddresses(name));
  return tabulated(json, ["TYPE", "ADDRESS"], ({ type, address }) => [type, address]);
}

async function batch(instances: Instances, names: readonly string[]): Promise<Answer> {
  const json = await instances.getInstancesByNames(names);
  if (json.missing.length + json.ambiguous.length > 0) process.exitCode = 1;
  const rows = [
    ...json.found.map((vm) => [vm.name, vm.status, vm.zone, vm.instanceType, vm.id, joined(vm.nodeAddresses)]),
    ...json.missing.map((name) => [name, "not found"]),
    ...json.ambiguous.map(({ name, providerIDs }) => [
      name,
      "ambiguous",
      providerIDs.map((id) => id.split("/")[3]).join(","),
    ]),
  ];
  return { json, text: table(["NAME", "STATUS", "ZONE", "TYPE", "ID", "ADDRESSES"], rows) };
}

async function addKey(instances: Instances, user: string, file: string, { yes }: Options): Promise<Answer> {
  const key = (await readInput(file)).bytes.toString();
  if (!yes) {
    throw new InvalidInputError(
      `this lets the key's holder log in as ${user} on every VM of the project, not only the cluster's. Nothing was changed; pass --yes to go ahead`,
    );
  }
  const added = await instances.addSSHKeyToAllInstances(user, key);
  return { json: { added }, text: added ? "The key was added." : "The key was already there." };
}

function value(json: string | boolean): Answer {
  return { json, text: String(json) };
}

function tabulated<T>(json: readonly T[], header: string[], rowOf: (item: T) => string[]): Answer {
  return { json, text: table(header, json.map(rowOf)) };
}

function column(header: string, json: readonly string[]): Answer {
  return tabulated(json, [header], (entry) => [entry]);
}

function joined(entries: readonly NodeAddress[]): string {
  return entries.map(({ address }) => address).join(",");
}
