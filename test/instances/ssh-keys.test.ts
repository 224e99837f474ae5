import fc from "fast-check";
import { expect, test } from "vitest";
import { sshKeyLine, withSshKey } from "../../src/instances/ssh-keys.ts";
import { fail, KEY, startRig } from "../gce/rig.ts";

const LINE = `ops:${KEY} ops@ops`;

async function start(metadata = {}) {
  const { gce, connect } = await startRig({ project: { metadata } });
  const instances = await connect();
  return { gce, add: () => instances.addSSHKeyToAllInstances("ops", KEY) };
}

test("a key goes into ssh-keys once, and other items stay", async () => {
  const { gce, add } = await start({ other: "x", sshKeys: `dev${LINE}`, "ssh-keys": "old" });
  expect([await add(), await add()]).toEqual([true, false]);
  expect(gce.project.getMetadata()).toEqual({ other: "x", sshKeys: `dev${LINE}`, "ssh-keys": `old\n${LINE}` });
});

test("a key in the legacy item counts, and an item without a value is empty", () => {
  expect(withSshKey([{ key: "sshKeys", value: `a\r\n${LINE}\r\n` }], LINE)).toBeUndefined();
  expect(withSshKey([{ key: "ssh-keys" }], LINE)).toEqual([{ key: "ssh-keys", value: LINE }]);
  expect(() => withSshKey([{ key: "ssh-keys", value: "x".repeat(256 * 1024) }], LINE)).toThrow("256 KiB");
});

test.each([
  ["rival", true, `rival\n${LINE}`],
  [LINE, false, LINE],
])("a concurrent write of %j survives", async (rival, added, result) => {
  const { gce, add } = await start();
  gce.before({ match: { write: true }, times: 1, run: () => gce.project.setMetadata({ "ssh-keys": rival }) });
  expect(await add()).toBe(added);
  expect(gce.project.getMetadata()).toEqual({ "ssh-keys": result });
});

test("a denied write is reported as such, with no retry", async () => {
  const { gce, add } = await start();
  gce.inject({ match: { write: true }, fault: fail(403) });
  await expect(add()).rejects.toMatchObject({ kind: "denied" });
  expect(gce.countCalls({ write: true })).toBe(1);
});

test("a reply without a fingerprint causes no write", async () => {
  const { gce, add } = await start();
  gce.inject({ fault: { kind: "body", body: {} } });
  await expect(add()).rejects.toThrow("fingerprint");
  expect(gce.countCalls({ write: true })).toBe(0);
});

test("a byte order mark, CRLF, tabs and blank lines give the same line", () => {
  expect(sshKeyLine("ops", `\uFEFF\r\n${KEY.replaceAll(" ", " \t")} \r\n\r\n`)).toBe(LINE);
});

test("no user or key can add a second line", () => {
  fc.assert(
    fc.property(fc.constantFrom("\n", "\r", "\0"), fc.string(), (end, rest) => {
      expect(() => sshKeyLine("ops", `${KEY}${end}x${rest}`)).toThrow("one line");
      expect(() => sshKeyLine(`ops${end}${rest}`, KEY)).toThrow("login name");
    }),
  );
});
