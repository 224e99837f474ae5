import { writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { format } from "prettier";
import { CONTROLLER_ALIASES, GKE_CONTROLLER_ALIASES } from "../src/config/controllers.ts";
import { formatDuration } from "../src/config/duration.ts";
import { FLAG_GROUPS, shownDefault, type FlagGroup } from "../src/config/flags.ts";
import { MAX_CONFIG_BYTES } from "../src/config/gce-file.ts";
import { GCE_KEYS, type GceKey } from "../src/config/gce-keys.ts";
import { MAX_NODE_BITS } from "../src/config/pod-network.ts";
import { MAX_PERIOD_MS } from "../src/config/value-types.ts";

export const REFERENCE_PATH = fileURLToPath(new URL("../docs/configuration.md", import.meta.url));

const ENVIRONMENT = {
  GCE_CCM_CLOUD_CONFIG: "The default `--cloud-config` of subcommands. The controller manager does not read it.",
  CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE:
    "The Compute API, when gce.conf sets no `api-endpoint`. The same rules apply to it.",
  CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER: "Cloud Resource Manager, which only `gce-ccm doctor` calls.",
  GCE_METADATA_HOST:
    "The metadata server, as `HOST` or `HOST:PORT`, with an IPv6 address in brackets. The default is `169.254.169.254`, or `[fd20:ce::254]` if only that can be reached, as on an IPv6-only VM.",
  GOOGLE_APPLICATION_CREDENTIALS: "The credentials file that `token-url = nil` uses.",
  SPOTINST_TOKEN: "The API token for [Spotinst](spotinst.md). With it, no credentials file is read.",
  SPOTINST_ACCOUNT: "The Spotinst account, such as `act-12345678`.",
  SPOTINST_CREDENTIALS_FILE: "The Spotinst credentials file, INI or JSON. The default is `~/.spotinst/credentials`.",
  SPOTINST_CREDENTIALS_PROFILE: "The profile in that INI file. The default is `default`.",
  GCE_CCM_SPOTINST_FLAVOUR: "The default `--spotinst-flavour`: `gcp` or `aws`.",
  GCE_CCM_SPOTINST_ENDPOINT:
    "The Spotinst API, in place of `https://api.spotinst.io`. It must be https, or plain http to loopback.",
  HTTPS_PROXY:
    "The proxy for the Compute, Kubernetes and Spotinst APIs, as a URL or `HOST:PORT`. Loopback and the metadata server are never proxied.",
  HTTP_PROXY: "The proxy for an API server that is reached by plain http.",
  NO_PROXY:
    "The hosts that are reached without the proxy, as in client-go: a comma-separated list of ranges (`10.96.0.0/12`), addresses, domains with their subdomains (`example.com`), subdomains alone (`.example.com`) or `*`. An address or domain may have a port. The three proxy variables are read in lower case when unset or empty in upper case. Google's library, which fetches tokens under `token-url = nil`, matches only whole host names and `.example.com`.",
  KUBERNETES_SERVICE_HOST:
    "The API server, when there is no `--kubeconfig` or `--master`. The kubelet sets it in each Pod.",
  KUBERNETES_SERVICE_PORT: "The port of that server.",
  KUBEBUILDER_ASSETS: "A folder with etcd and kube-apiserver, for `gce-ccm demo`. Without it they are downloaded.",
  XDG_CACHE_HOME: "Where `gce-ccm demo` keeps those downloads.",
};

const code = (text: string | undefined): string => (text === undefined ? "" : `\`${text}\``);

function table(header: string[], rows: string[][]): string {
  return [header, header.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");
}

function flagSection({ title, treatment, flags }: FlagGroup): string {
  const entries = Object.entries(flags);
  if (treatment === "effective") {
    const rows = entries.map(([name, flag]) => [
      code(`--${name}`),
      flag.type.label || "switch",
      code(shownDefault(flag)),
      flag.help,
    ]);
    return `### ${title}\n\n${table(["Flag", "Type", "Default", "Meaning"], rows)}`;
  }
  const rows = [...new Set(entries.map(([, flag]) => flag.help))].map((reason) => [
    entries
      .filter(([, flag]) => flag.help === reason)
      .map(([name]) => code(`--${name}`))
      .join(", "),
    reason,
  ]);
  return `### ${title}\n\n${table(["Flags", "Note"], rows)}`;
}

function keyRow([name, key]: [string, GceKey]): string[] {
  return [code(name), key.list ? "list" : key.type.label, code(key.default), key.help];
}

/** docs/configuration.md, from the declarations in src/config. */
export function renderReference(): Promise<string> {
  const page = `<!-- Written by scripts/generate-reference.ts. Edit that or src/config, then run \`npm run docs\`. -->

# Configuration

gce-ccm takes the flags and the gce.conf of cloud-provider-gcp. On a GCE VM it needs no file:

\`\`\`sh
gce-ccm --cloud-provider=gce
\`\`\`

The flags and the file are checked before anything starts, and all their faults are reported together.

## Flags

- A value follows as \`--name=value\` or \`--name value\`. A switch takes \`--name\` or \`--name=false\`, never \`--name false\`. It is off unless a default is shown.
- \`_\` may stand for \`-\` in a name.
- A repeated flag keeps its last value. A list is comma-separated: its first use replaces the default, and later uses add to it.
- An empty value unsets a flag that has no default.
- The program's path before the flags is ignored with a warning, as are \`/go-runner\` and its flags before that path.
- A duration is one or more numbers, each with a unit of \`ns\`, \`us\`, \`ms\`, \`s\`, \`m\` or \`h\`: \`1m30s\`, \`1.5h\`.

${FLAG_GROUPS.map(flagSection).join("\n\n")}

## Controllers

${table(
  ["Name", "Alias"],
  Object.entries(CONTROLLER_ALIASES).map((names) => names.map(code)),
)}

A controller that is turned off by name or alias never runs, whatever the order of the entries and however often \`--controllers\` is given. Turning on an unknown controller is refused; turning one off gets a warning. One that is not named runs only if the list holds \`*\`, so \`*,-route\` runs all but one and \`-route\` runs none.

| Case | Outcome |
| --- | --- |
| \`--allocate-node-cidrs\` is off | node-ipam-controller does not run |
| \`--configure-cloud-routes=false\` | node-route-controller does not run |
| No \`--cluster-cidr\`, and routes are on only by default | node-route-controller does not run, with a warning |
| No \`--cluster-cidr\`, and routes or allocation were asked for | Refused |
| \`--service-cluster-ip-range\` is not valid | Refused if node-ipam-controller runs, as a pod CIDR cannot be changed later; otherwise a warning |
| \`--cidr-allocator-type\` is \`IPAMFromCluster\` or \`IPAMFromCloud\` | Refused if node-ipam-controller runs |
| ${Object.keys(GKE_CONTROLLER_ALIASES).map(code).join(", ")} | They work only on GKE. Turning one on is refused; turning one off is accepted |

## gce.conf

\`\`\`ini
[global]
project-id = shop-prod
local-zone = europe-west1-b
multizone = true
node-tags = shop-control-plane, shop-worker
\`\`\`

### Keys

All keys belong in \`[global]\`, and all are optional. An unknown key gets a warning that names the nearest known one. Other sections are ignored with a warning.

${table(["Key", "Type", "Default", "Meaning"], Object.entries(GCE_KEYS).map(keyRow))}

\`token-url\` and \`api-endpoint\` must be https, or plain http to loopback, with no user name or password. Put \`token-body\` in quotes and escape the quotes inside it:

\`\`\`ini
[global]
token-url = https://broker.example.com/v1/tokens
token-body = "{\\"clusterId\\":\\"shop\\"}"
\`\`\`

### Dialect

The file is in the INI dialect of Go's gcfg.

| Topic | Rule |
| --- | --- |
| Encoding | UTF-8, with or without a byte order mark, and with any line endings |
| Names | A letter, then letters, digits or \`-\`, in any letter case |
| Comments | From \`;\` or \`#\` outside quotes to the end of the line |
| Values | Outer white space is dropped. \`"\` opens and closes quotes anywhere, and is dropped. \`'\` is an ordinary character |
| Escapes | In quotes: \`\\\\\`, \`\\"\`, \`\\n\`, \`\\t\`. Outside: \`\\"\`, and a backslash at the end of a line to join the next |
| Repeats | The last value wins. For a list, each line adds its comma-separated items |
| Booleans | \`true\`, \`yes\`, \`on\`, \`1\`; \`false\`, \`no\`, \`off\`, \`0\` |
| \`key\` alone | Sets a boolean, clears a list, and is refused for any other key |
| \`key =\` | Unsets a string or URL, adds nothing to a list, and is refused for a boolean |

## Environment variables

${table(
  ["Variable", "Meaning"],
  Object.entries(ENVIRONMENT).map(([name, meaning]) => [code(name), meaning]),
)}

## Limits

| What | Limit |
| --- | --- |
| The size of gce.conf | ${MAX_CONFIG_BYTES / 1024} KiB |
| A duration that has an effect | From 1ms to ${formatDuration(MAX_PERIOD_MS)} |
| Cluster and service ranges | One of each IP family |
| A pod CIDR from \`RangeAllocator\` | A prefix at most ${MAX_NODE_BITS[4]} bits longer than the cluster's for IPv4, and ${MAX_NODE_BITS[6]} for IPv6 |
`;
  return format(page, { parser: "markdown" });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await writeFile(REFERENCE_PATH, await renderReference());
}
