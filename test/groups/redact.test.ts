import { expect, test } from "vitest";
import { redacted } from "../../src/groups/redact.ts";

test("metadata values go, from lists and from maps, and their keys stay", () => {
  const record = {
    description: "kept",
    userData: "s3cret",
    listed: { metadata: { items: [{ key: "kube-env", value: "s3cret" }] } },
    mapped: { metadata: { key: "s3cret", role: "s3cret" } },
    disks: [{ diskEncryptionKey: { rawKey: "s3cret" } }],
  };
  expect(JSON.stringify(redacted(record))).toBe(JSON.stringify(record).replaceAll("s3cret", "[redacted]"));
});
