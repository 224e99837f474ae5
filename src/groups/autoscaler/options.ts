import { parseDuration } from "../../config/duration.ts";

interface Seconds {
  readonly seconds: number;
  readonly nanos: number;
}

const DURATIONS = [
  ["scaledownunneededtime", "scaleDownUnneededTime", "scaleDownUnneededDuration"],
  ["scaledownunreadytime", "scaleDownUnreadyTime", "scaleDownUnreadyDuration"],
  ["maxnodeprovisiontime", "MaxNodeProvisionTime", "MaxNodeProvisionDuration"],
] as const;
const THRESHOLDS = [
  ["scaledownutilizationthreshold", "scaleDownUtilizationThreshold"],
  ["scaledowngpuutilizationthreshold", "scaleDownGpuUtilizationThreshold"],
] as const;

export type AutoscalingOptions = Partial<
  Record<(typeof DURATIONS)[number][1], { readonly duration: number } | null> &
    Record<(typeof DURATIONS)[number][2], Seconds | null> &
    Record<(typeof THRESHOLDS)[number][1], number>
>;

/**
 * Whether any answer would set this client's maximum Node start-up time to zero. The protocol has no
 * field for that option, which came in 1.35, the release that also dropped the old form of durations.
 */
export function losesStartupTime(defaults: AutoscalingOptions): boolean {
  return DURATIONS.every(([, oldField]) => !defaults[oldField]);
}

/**
 * Applies a template's overrides to the autoscaler's defaults. It returns undefined if no override is valid, because
 * any answer replaces all of the defaults, even those that the protocol cannot carry. Every duration is given in both
 * its old and its new field, since an old client crashes if the old field is missing.
 */
export function optionsWith(
  defaults: AutoscalingOptions,
  overrides: ReadonlyMap<string, string>,
): AutoscalingOptions | undefined {
  const options = { ...defaults };
  const texts = new Map([...overrides].map(([key, text]) => [key.toLowerCase(), text]));
  let overridden = false;
  for (const [key, field] of THRESHOLDS) {
    const text = texts.get(key) ?? "";
    if (!/^\+?[\d.][-+\d.e]*$/i.test(text) || !Number.isFinite(Number(text))) continue;
    options[field] = Number(text);
    overridden = true;
  }
  for (const [key, oldField, newField] of DURATIONS) {
    const overrideMs = parseDuration(texts.get(key) ?? "") ?? -1;
    const given = defaults[newField];
    const nanoseconds =
      overrideMs >= 0
        ? Math.round(overrideMs * 1e6)
        : given
          ? given.seconds * 1e9 + given.nanos
          : (defaults[oldField]?.duration ?? 0);
    options[oldField] = { duration: nanoseconds };
    options[newField] = { seconds: Math.trunc(nanoseconds / 1e9), nanos: nanoseconds % 1e9 };
    overridden ||= overrideMs >= 0;
  }
  return overridden ? options : undefined;
}
