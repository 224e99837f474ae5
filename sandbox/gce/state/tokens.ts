import { randomBytes } from "node:crypto";

export type TokenSource = "metadata" | "broker" | "static";

export interface Token {
  readonly value: string;
  readonly source: TokenSource;
  readonly expiresAt: number;
}

/** The bearer tokens that the simulator has issued. */
export class Tokens {
  /** The lifetime of tokens that the metadata server and the broker issue from now on. */
  lifetimeMs = 3_600_000;
  /** Every token ever issued, for checking that none leaks. */
  readonly issued: string[] = [];
  readonly #live = new Map<string, Token>();
  readonly #now: () => number;

  constructor(now: () => number) {
    this.#now = now;
  }

  /** A token for a client that has no metadata server. By default it never expires. */
  mint(lifetimeMs = Infinity): string {
    return this.issue("static", lifetimeMs).value;
  }

  issue(source: TokenSource, lifetimeMs = this.lifetimeMs): Token {
    const value = `simulated.${randomBytes(18).toString("base64url")}`;
    const token = { value, source, expiresAt: this.#now() + lifetimeMs };
    this.issued.push(value);
    this.#live.set(value, token);
    return token;
  }

  revoke(value: string): void {
    this.#live.delete(value);
  }

  /** Every token so far gets 401 from now on; new ones work. */
  revokeAll(): void {
    this.#live.clear();
  }

  /** Not positive for a token that is unknown, revoked or expired. */
  remainingMs(value: string): number {
    return (this.#live.get(value)?.expiresAt ?? 0) - this.#now();
  }

  /** Who issued the valid token in an Authorization header, if it has one. */
  authenticate(header = ""): TokenSource | undefined {
    const value = /^Bearer (\S+)$/i.exec(header)?.[1] ?? "";
    return this.remainingMs(value) > 0 ? this.#live.get(value)?.source : undefined;
  }
}
