import type { Sandbox } from "../sandbox.ts";

export interface Screen {
  say(text: string): void;
  table(header: string[], rows: string[][]): void;
}

/** What a scene of the demo works with. */
export interface Stage extends Screen {
  readonly sandbox: Sandbox;
  /** Waits for the controller manager to bring something about, and says how long that took. */
  until(outcome: string, happened: () => Promise<boolean>): Promise<void>;
}

export type Scene = (stage: Stage) => Promise<void>;
