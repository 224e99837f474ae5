import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { scratch } from "../../support/scratch.ts";
import { FLAVOURS, startRig } from "./rig.ts";

describe.concurrent.each(FLAVOURS)("gce-ccm groups on %s, with no GCE to answer", (flavour) => {
  test("list and describe show sizes and why a member needs an update", async (t) => {
    const { cli, account, elastigroup } = await startRig(flavour, scratch(), t);
    account.membersOf(elastigroup.id)[0]!.createdAt = "2020-01-1T00:00:00.000Z";
    const list = await cli(["list"]);
    t.expect(list).toMatchObject({ code: 0, stderr: "" });
    t.expect(list.stdout).toMatch(/nodes.prod.example.com +elastigroup +\w+ +3 +3 +1 +NeedsUpdate/);
    t.expect(list.stdout).toMatch(/small +launchSpec +\w+ +2 +2 +0 +Ready/);
    t.expect(await cli(["list", "--location", flavour, "--name", "none"])).toMatchObject({ code: 0, stderr: "" });
    t.expect((await cli(["list", "--location", "mars"])).stderr).toMatch(
      new RegExp(`no zone or region "mars".* ${flavour}`),
    );
    t.expect((await cli(["describe", "nodes", "--cluster", "prod.example.com"])).stdout).toContain("yes: it is older");
  });

  test("VMs are deleted only with --yes, and never by a cluster's suffix", async (t) => {
    const { cli, elastigroup, small, memberIds, writes, account } = await startRig(flavour, scratch(), t);
    const [victim, kept] = memberIds(small);
    t.expect((await cli(["resize", elastigroup.id, "2"])).stderr).toContain("pass --yes");
    const claim = await cli(["delete", "nodes", "--cluster", "example.com", "--yes"]);
    t.expect(claim).toMatchObject({ code: t.expect.toSatisfy(Boolean), stderr: t.expect.stringContaining("no group") });
    t.expect(writes()).toEqual([]);
    t.expect((await cli(["delete-instances", "small", victim!, "--yes"])).code).toBe(0);
    t.expect(memberIds(small)).toEqual([kept]);
    t.expect((await cli(["delete", elastigroup.id, "--yes"])).code).toBe(0);
    t.expect(account.get(elastigroup.id)).toBeUndefined();
  });

  test("a dump has an entry for each resource, and neither it nor the log has a secret", async (t) => {
    const { cli, env, elastigroup, small } = await startRig(flavour, scratch(), t);
    elastigroup.compute = { launchSpecification: { userData: "hush", startupScript: "hush" } };
    small.metadata = [{ key: "kube-env", value: "hush" }];
    const { stdout, stderr } = await cli(["dump", "-v", "9"]);
    const types = ["launchspec", "instancegroup", "instancegroup", "launchspec"];
    t.expect(JSON.parse(stdout)).toMatchObject(types.map((type) => ({ type, raw: { id: t.expect.any(String) } })));
    t.expect(stdout).toContain("kube-env");
    t.expect(stderr).toContain("Spotinst call");
    for (const secret of ["hush", env.SPOTINST_TOKEN]) t.expect(stdout + stderr).not.toContain(secret);
  });
});

describe.concurrent("gce-ccm groups", () => {
  test("a lost write fails, says that the outcome is unknown, and logs no token", async (t) => {
    const { cli, env, spotinst, ocean, writes } = await startRig("aws", scratch(), t);
    spotinst.inject({ fault: { kind: "lostWrite" } });
    const { code, stdout, stderr } = await cli(["resize", ocean.id, "4", "-v", "9"]);
    t.expect(code).toBe(1);
    t.expect(stdout).toContain("own autoscaler");
    t.expect(stderr).toMatch(/outcome is unknown.*503/);
    t.expect(stdout + stderr).not.toContain(env.SPOTINST_TOKEN);
    t.expect(writes()).toHaveLength(1);
  });

  test("credentials come from a file, and without any it says what to set", async (t) => {
    const { cli, env } = await startRig("aws", scratch(), t);
    const unset = { SPOTINST_TOKEN: undefined, SPOTINST_ACCOUNT: undefined };
    t.expect((await cli(["list"], unset)).stderr).toContain("Set SPOTINST_TOKEN");
    const file = join(env.HOME, "credentials");
    writeFileSync(file, `[default]\ntoken = ${env.SPOTINST_TOKEN}\naccount = ${env.SPOTINST_ACCOUNT}\n`);
    t.expect((await cli(["list"], { ...unset, SPOTINST_CREDENTIALS_FILE: file })).stdout).toContain("small");
  });
});
