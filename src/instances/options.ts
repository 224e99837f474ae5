import type { Logger } from "../runtime/runtime.ts";

export interface ConnectOptions {
  /** The path of a gce.conf. None is needed on a GCE VM. */
  readonly cloudConfig?: string | undefined;
  /** Follow a providerID into another project, instead of refusing it. */
  readonly multiProject?: boolean | undefined;
  /** The call budget and the deadline of one attempt, as the `--gce-api-*` flags. */
  readonly qps?: number | undefined;
  readonly burst?: number | undefined;
  readonly timeoutMs?: number | undefined;
  /** A pino logger fits. The default logs nothing. */
  readonly logger?: Logger | undefined;
}
