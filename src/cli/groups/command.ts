import { Command } from "commander";
import { addCatalogCommands } from "./catalog.ts";
import { addChangeCommands } from "./change.ts";
import { addDeclareCommands } from "./declare.ts";
import { addInspectCommands } from "./inspect.ts";
import { addRollingUpdateCommand } from "./rolling-update.ts";

export function groupsCommand(): Command {
  const command = new Command("groups").description("Inspect, resize, declare and roll instance groups");
  addInspectCommands(command);
  addChangeCommands(command);
  addDeclareCommands(command);
  addRollingUpdateCommand(command);
  addCatalogCommands(command);
  return command;
}
