import fc from "fast-check";
import { expect, test } from "vitest";
import { optionsWith } from "../../../src/groups/autoscaler/options.ts";
import { pairsOf } from "../../../src/groups/autoscaler/template/variables.ts";

const SHARED = {
  scaleDownUtilizationThreshold: 0.5,
  scaleDownGpuUtilizationThreshold: 0.6,
  zeroOrMaxNodeScaling: true,
};
const OLD = {
  scaleDownUnneededTime: { duration: 600e9 },
  scaleDownUnreadyTime: { duration: 1200.5e9 },
  MaxNodeProvisionTime: { duration: 900e9 },
};
const NEW = {
  scaleDownUnneededDuration: { seconds: 600, nanos: 0 },
  scaleDownUnreadyDuration: { seconds: 1200, nanos: 5e8 },
  MaxNodeProvisionDuration: { seconds: 900, nanos: 0 },
};
const ALL = { ...SHARED, ...OLD, ...NEW };

test.each([
  "",
  "unknown=1",
  "scaledownunneededtime=10",
  "scaledownunreadytime=-1m",
  ...["", "half", "-1", "50%", "0x1", "1e999", "."].map((text) => `scaledownutilizationthreshold=${text}`),
])("%j overrides nothing, so there is no answer", (text) => {
  expect(optionsWith(ALL, pairsOf(text))).toBeUndefined();
});

test.each([
  ["old", OLD],
  ["new", NEW],
  ["both", { ...NEW, scaleDownUnneededTime: { duration: 1 } }],
])("defaults in the %s form come back in both", (_, durations) => {
  expect(optionsWith({ ...SHARED, ...durations }, pairsOf("scaledownutilizationthreshold=0"))).toEqual({
    ...ALL,
    scaleDownUtilizationThreshold: 0,
  });
});

test("each override sets its own field, in any letter case, and a bad one keeps the default", () => {
  const text =
    "scaleDownGpuUtilizationThreshold=2.5e-1,scaledownutilizationthreshold=x,scaledownunneededtime=1m30s,scaledownunreadytime=0,maxnodeprovisiontime=1.5h";
  expect(optionsWith(ALL, pairsOf(text))).toEqual({
    ...SHARED,
    scaleDownGpuUtilizationThreshold: 0.25,
    scaleDownUnneededTime: { duration: 90e9 },
    scaleDownUnneededDuration: { seconds: 90, nanos: 0 },
    scaleDownUnreadyTime: { duration: 0 },
    scaleDownUnreadyDuration: { seconds: 0, nanos: 0 },
    MaxNodeProvisionTime: { duration: 5400e9 },
    MaxNodeProvisionDuration: { seconds: 5400, nanos: 0 },
  });
});

test("no duration is ever missing, and its two forms agree", () => {
  fc.assert(
    fc.property(fc.nat(), fc.integer(), (ms, given) => {
      const defaults = { scaleDownUnreadyTime: { duration: given } };
      const options = optionsWith(defaults, pairsOf(`scaledownunneededtime=${ms}ms`))!;
      expect(options).toMatchObject({
        scaleDownUnneededTime: { duration: ms * 1e6 },
        scaleDownUnneededDuration: { seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 },
        MaxNodeProvisionTime: { duration: 0 },
        MaxNodeProvisionDuration: { seconds: 0, nanos: 0 },
      });
      const { seconds, nanos } = options.scaleDownUnreadyDuration!;
      expect(seconds * 1e9 + nanos).toBe(given);
    }),
  );
});
