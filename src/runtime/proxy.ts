import { domainToASCII } from "node:url";
import { canonicalIp, isLoopbackHost, parseCidr, unbracketed } from "./cidr.ts";

/** The proxy that the environment names for a server, by the rules of Go and so of client-go. */
export function proxyFor(server: URL, env: Readonly<NodeJS.ProcessEnv>): string | undefined {
  const read = (name: string): string => env[name] || env[name.toLowerCase()] || "";
  const [variable, defaultPort] = server.protocol === "https:" ? ["HTTPS_PROXY", "443"] : ["HTTP_PROXY", "80"];
  const proxy = read(variable).trim();
  if (proxy === "" || isLoopbackHost(server.hostname)) return undefined;

  const entries = read("NO_PROXY").split(/[,\s]+/);
  if (entries.some((entry) => exempts(entry, unbracketed(server.hostname), server.port || defaultPort))) {
    return undefined;
  }
  const url = proxy.includes("://") ? proxy : `http://${proxy}`;
  if (!/^(https?|socks5?):/i.test(url) || !URL.canParse(url)) {
    // The value is not quoted, as it may hold a password.
    throw new Error(`${variable} is not a proxy's address. Give a URL such as http://proxy.example.com:3128.`);
  }
  return new URL(url).href;
}

/** An entry that cannot be read exempts nothing. Names are never resolved, so a range matches only addresses. */
function exempts(entry: string, host: string, port: string): boolean {
  if (entry === "*") return true;
  const address = canonicalIp(host);
  const range = parseCidr(entry);
  if (range) return address !== undefined && parseCidr(`${address}/${range.prefixLength}`)?.text === range.text;

  const [, name = entry, onlyPort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (onlyPort !== port) return false;
  if (address !== undefined) return canonicalIp(unbracketed(name)) === address;

  const bare = name.replace(/^\*?\./, "");
  const domain = domainToASCII(bare);
  return domain !== "" && (host.endsWith(`.${domain}`) || (host === domain && bare === name));
}
