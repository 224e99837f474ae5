import type { Cloud } from "../../gce/cloud.ts";
import { isProjectNumber, parseProviderId, providerIdOf } from "../../gce/names.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import type { Clock } from "../../runtime/clock.ts";
import { InvalidInputError } from "../../runtime/errors.ts";
import type { Expiring } from "../../runtime/expiring.ts";
import { type GrpcNode, isPlaceholder } from "./removals.ts";

/** The autoscaler asks about every Node in each loop, so one that it has not named for this long is gone. */
const REMEMBERED_MS = 5 * 60_000;

/**
 * Remembers the Nodes whose providerID gives the project by number, so that their instances are reported in the same
 * spelling. The autoscaler compares providerIDs with our instance IDs as text. If they differed, it would conclude that
 * the VM never registered, and delete it without a drain.
 */
export class Spellings {
  /** By zone and name. `instanceId` is undefined while the number cannot be looked up. */
  private readonly numbered = new Map<string, { providerID: string; instanceId?: string; seenAt: number }>();

  constructor(
    private readonly cloud: Expiring<Cloud>,
    private readonly clock: Clock,
  ) {}

  /** Gives the instance ID of a Node that the autoscaler asks about, and remembers how the Node spells it. */
  async learn(node: GrpcNode): Promise<string> {
    const { providerID } = node;
    const ref = parseProviderId(providerID);
    if (ref === undefined || !isProjectNumber(ref.project)) {
      if (!isPlaceholder(node) && this.spellingOf(providerID) !== providerID) this.numbered.delete(keyOf(providerID));
      return providerID;
    }
    const project = await this.cloud
      .get(NEVER_ABORTED)
      .then(({ projectIds }) => projectIds.resolve(ref.project, NEVER_ABORTED))
      .catch(() => ref.project);
    const instanceId = isProjectNumber(project) ? undefined : providerIdOf({ ...ref, project });
    this.numbered.set(keyOf(providerID), { providerID, instanceId, seenAt: this.clock.now() });
    return instanceId ?? providerID;
  }

  /** What the autoscaler must be told, so that it finds the instance's Node. */
  spellingOf(instanceId: string): string {
    const known = this.numbered.get(keyOf(instanceId));
    return known?.instanceId === instanceId ? known.providerID : instanceId;
  }

  /** Returns the Node with our instance ID as its providerID. It throws for a fake Node whose VM has a real Node. */
  async toDelete(node: GrpcNode): Promise<GrpcNode> {
    const known = this.numbered.get(keyOf(node.providerID));
    const mayBeItsVm = known !== undefined && (known.instanceId ?? node.providerID) === node.providerID;
    if (isPlaceholder(node) && mayBeItsVm) {
      throw new InvalidInputError(
        `${node.providerID} has a Node, whose providerID is ${known.providerID}. Nothing was deleted. If this lasts, grant compute.projects.get`,
      );
    }
    return { ...node, providerID: await this.learn(node) };
  }

  forgetOld(): void {
    for (const [key, { seenAt }] of this.numbered) {
      if (this.clock.now() - seenAt > REMEMBERED_MS) this.numbered.delete(key);
    }
  }
}

function keyOf(providerId: string): string {
  return providerId.split("/").slice(3).join("/");
}
