import { Command } from "commander";
import { print, table } from "./output.ts";

export function demoCommand(): Command {
  return new Command("demo")
    .description("Run the controller manager on a local API server and a simulated Compute Engine")
    .option("--keep", "stay up afterwards, and print what to export for kubectl and subcommands")
    .action(async ({ keep = false }: { keep?: boolean }) => {
      const { runDemo } = await import("../../sandbox/demo/demo.ts");
      await runDemo({
        keep,
        command: [process.execPath, ...process.argv.slice(1, 2)],
        screen: { say: print, table: (header, rows) => print(`\n${table(header, rows)}\n`) },
      });
    });
}
