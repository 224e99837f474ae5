import { FLAG_GROUPS, shownDefault, type FlagGroup } from "./flags.ts";

const WIDTH = 100;

/** The flags, as `--help` lists them. */
export function flagsHelp(): string {
  return FLAG_GROUPS.map((group) => `${group.title}:\n${describe(group)}`).join("\n");
}

function describe({ treatment, flags }: FlagGroup): string {
  if (treatment !== "effective") {
    const names = Object.keys(flags).map((name) => `--${name}`);
    return wrap(names.join(", "), "  ");
  }
  return Object.entries(flags)
    .map(([name, flag]) => {
      const usage = `--${name} ${flag.type.label.toUpperCase()}`.trimEnd();
      const fallback = shownDefault(flag);
      const heading = fallback === undefined ? usage : `${usage} (default ${fallback})`;
      return `  ${heading}\n${wrap(flag.help.replaceAll("`", ""), "      ")}`;
    })
    .join("");
}

function wrap(text: string, indent: string): string {
  return text.replace(new RegExp(`(.{1,${WIDTH - indent.length}})(?: |$)`, "g"), `${indent}$1\n`);
}
