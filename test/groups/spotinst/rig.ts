import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "vitest";
import { connectGroups } from "../../../src/groups/connect.ts";
import { connect } from "../../../src/instances/connection.ts";
import { type Flavour, startSpotinstSimulator } from "../../../sandbox/spotinst/simulator.ts";
import { runCli } from "../../support/cli.ts";

export const FLAVOURS = ["aws", "gcp"] as const;

/** An Elastigroup of 3 and an Ocean whose launch specs have 2 nodes and 1. No GCE is there to answer. */
export async function startRig(flavour: Flavour, home: string, { expect, onTestFinished }: TestContext) {
  const spotinst = await startSpotinstSimulator({ flavour });
  const { account } = spotinst;
  const capacity = { minimum: 1, maximum: 6, target: 3 };
  const elastigroup = account.add("elastigroup", { name: "nodes.prod.example.com", capacity: { ...capacity } });
  const ocean = account.add("ocean", { name: "ocean.example.com", capacity: { ...capacity } });
  const resourceLimits = { minInstanceCount: 0, maxInstanceCount: 4 };
  const small = account.add("launchSpec", { name: "small", oceanId: ocean.id, resourceLimits });
  const large = account.add("launchSpec", { name: "large", oceanId: ocean.id });
  for (const spec of [small, small, large]) account.addMember(spec);

  const cloudConfig = flavour === "gcp" ? join(home, "gce.conf") : undefined;
  if (cloudConfig) writeFileSync(cloudConfig, "[global]\nproject-id = shop-prod\nlocal-zone = us-central1-a\n");
  const env = {
    ...spotinst.env,
    HOME: home,
    GCE_CCM_CLOUD_CONFIG: cloudConfig,
    KUBECONFIG: undefined,
    KUBERNETES_SERVICE_HOST: undefined,
    SPOTINST_CREDENTIALS_FILE: undefined,
    SPOTINST_CREDENTIALS_PROFILE: undefined,
  };
  const options = { provider: "spotinst", spotinstFlavour: flavour } as const;
  const { groups } = await connectGroups(await connect({ cloudConfig }), options, env);
  onTestFinished(async () => {
    await spotinst.close();
    await groups.close();
    expect(spotinst.rejected).toEqual([]);
  });
  return {
    spotinst,
    account,
    groups,
    env,
    elastigroup,
    ocean,
    small,
    large,
    memberIds: ({ id }: { id: string }) => account.membersOf(id).map((member) => member.id!),
    writes: () => spotinst.calls.filter(({ method }) => method !== "GET"),
    cli: (args: string[], more: NodeJS.ProcessEnv = {}) =>
      runCli(["groups", ...args, "--provider", "spotinst", "--spotinst-flavour", flavour], {
        env: { ...env, ...more },
      }),
  };
}
