import { providerIdOf, type VmRef } from "../../gce/names.ts";
import { ipsOf } from "../../fleet/addresses.ts";
import type { Match, NodeClaims } from "../../fleet/match.ts";
import type { Vm } from "../../fleet/vm.ts";
import { Annotation, Label } from "../../kube/well-known.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { excerpt, messageOf } from "../../runtime/text.ts";
import { adviceAfter } from "../advice.ts";

/** Why a Node is left as it is, and what to do about it. Each becomes a Warning event. */
export interface Refusal {
  readonly reason:
    | "InstanceNotFound"
    | "AmbiguousInstance"
    | "NodeIPMismatch"
    | "InvalidNodeIP"
    | "InvalidProviderID"
    | "OtherProject"
    | "NoAddresses"
    | "PodCIDRMismatch"
    | "CloudLookupFailed"
    | "NodeUpdateFailed";
  readonly message: string;
}

const NAME_THE_VM = "start the kubelet with --provider-id=gce://PROJECT/ZONE/NAME and register the Node again";
const OPT_OUT = `If it is not a GCE VM, label the Node ${Label.unmanaged}=true and remove its uninitialized taint.`;

export function unmatched(claims: NodeClaims, match: Exclude<Match, { kind: "matched" }>, project: string): Refusal {
  switch (match.kind) {
    case "none":
      return {
        reason: "InstanceNotFound",
        message: `No VM of project ${project} in ${match.zones.join(", ")} has this Node's name or host name. Check project-id and local-zone, or ${NAME_THE_VM}. ${OPT_OUT}`,
      };
    case "unknown":
      return {
        reason: "InstanceNotFound",
        message: `No VM of project ${project} in ${match.zones.join(", ")} has this Node's name, but the search was incomplete, so its VM may exist and the Node is kept. Grant ${match.denied.join(" and ")}, or ${NAME_THE_VM}. ${OPT_OUT}`,
      };
    case "ambiguous":
      return {
        reason: "AmbiguousInstance",
        message: `Several VMs have this Node's name: ${match.candidates.map(({ vm }) => providerIdOf(vm)).join(", ")}. Set the Node's ${Label.zone} label, or give its kubelet --node-ip.`,
      };
    case "contradicted": {
      const claimed = claims.nodeIps?.length ? claims.nodeIps : (claims.reportedIps ?? []);
      return nodeIpMismatch(
        claimed,
        match.candidates.map(({ vm }) => vm),
      );
    }
    case "elsewhere":
      return {
        reason: "OtherProject",
        message: `This Node's name places it in project ${match.dnsProject}, not ${project}. Run with --enable-multi-project, and ${NAME_THE_VM}.`,
      };
  }
}

export function vmNotFound(ref: VmRef): Refusal {
  return {
    reason: "InstanceNotFound",
    message: `The VM in this Node's providerID, ${providerIdOf(ref)}, does not exist. Correct the kubelet's --provider-id, delete the Node and restart the kubelet.`,
  };
}

export function nodeIpMismatch(nodeIps: readonly string[], vms: readonly Vm[]): Refusal {
  const actual = vms.map((vm) => `${providerIdOf(vm)} has ${ipsOf(vm.nics).join(", ") || "none"}`).join("; ");
  return {
    reason: "NodeIPMismatch",
    message: `The Node's address ${nodeIps.join(",")} is not its VM's: ${actual}. Correct the kubelet's --node-ip. If the Node is another machine, label it ${Label.unmanaged}=true.`,
  };
}

export function invalidNodeIp(value: string): Refusal {
  return {
    reason: "InvalidNodeIP",
    message: `Annotation ${Annotation.providedNodeIp} is "${excerpt(value)}". Set the kubelet's --node-ip to one IP address, or to one of each family with a comma between.`,
  };
}

export function invalidProviderId(providerId: string): Refusal {
  return {
    reason: "InvalidProviderID",
    message: `The providerID "${excerpt(providerId)}" is malformed and cannot be changed. Delete the Node, ${NAME_THE_VM}.`,
  };
}

export function otherProject(project: string, ours: string): Refusal {
  return {
    reason: "OtherProject",
    message: `This Node's VM is in project ${project}, not ${ours}, so the Node is left alone. Check project-id in gce.conf, or run with --enable-multi-project to manage it.`,
  };
}

export function noAddresses(vm: Vm): Refusal {
  return {
    reason: "NoAddresses",
    message: `VM ${providerIdOf(vm)} (${vm.status}) has no internal address yet. This is retried; if it lasts, check the VM's network interfaces.`,
  };
}

export function lookupFailed(error: unknown, nodeName: string, runtime: Runtime): Refusal {
  const advice = adviceAfter(error, nodeName, "the credentials, their permissions and the project's quota", runtime);
  return {
    reason: "CloudLookupFailed",
    message: `The Node's VM could not be read: ${messageOf(error)}. ${advice}`,
  };
}

export function updateFailed(error: unknown, nodeName: string, runtime: Runtime): Refusal {
  const advice = adviceAfter(error, nodeName, "the controller's RBAC and any admission webhook on Nodes", runtime);
  return {
    reason: "NodeUpdateFailed",
    message: `The Node could not be updated: ${messageOf(error)}. ${advice}`,
  };
}
