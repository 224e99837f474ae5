export class SpotinstError extends Error {
  override readonly name = "SpotinstError";

  /** `status` is undefined when no reply came. */
  constructor(
    message: string,
    readonly status: number | undefined,
    readonly codes: readonly string[],
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}
