import type { Route } from "../api/route.ts";
import { aggregatedRoute, readRoutes, type StoredType } from "./stored.ts";

const ACCESS_CONFIG =
  "kind,type,name,natIP,externalIpv6,externalIpv6PrefixLength,networkTier,setPublicPtr,publicPtrDomainName,securityPolicy";
const ALIAS_RANGE = "ipCidrRange,subnetworkRangeName";
const NETWORK_INTERFACE = `kind,name,network,subnetwork,networkIP,stackType,fingerprint,nicType,queueCount,
  networkAttachment,parentNicName,vlan,ipv6AccessType,ipv6Address,internalIpv6PrefixLength,
  accessConfigs(${ACCESS_CONFIG}),ipv6AccessConfigs(${ACCESS_CONFIG}),
  aliasIpRanges(${ALIAS_RANGE}),aliasIpv6Ranges(${ALIAS_RANGE})`;
const SCHEDULING = `automaticRestart,onHostMaintenance,preemptible,provisioningModel,instanceTerminationAction,
  maxRunDuration,terminationTime,nodeAffinities,minNodeCpus,locationHint,availabilityDomain`;

const fields = `kind,id,name,selfLink,creationTimestamp,description,zone,machineType,status,statusMessage,hostname,
  cpuPlatform,minCpuPlatform,canIpForward,deletionProtection,disks,guestAccelerators,serviceAccounts,fingerprint,
  labels,labelFingerprint,tags(items,fingerprint),metadata(kind,fingerprint,items(key,value)),
  lastStartTimestamp,lastStopTimestamp,lastSuspendedTimestamp,resourceStatus,resourcePolicies,reservationAffinity,
  shieldedInstanceConfig,confidentialInstanceConfig,advancedMachineFeatures,startRestricted,
  networkInterfaces(${NETWORK_INTERFACE}),scheduling(${SCHEDULING})`;

const INSTANCES: StoredType = { service: "instances", kind: "instance", scope: "zones/{zone}", fields };

export const instanceRoutes: Route[] = [...readRoutes(INSTANCES), aggregatedRoute(INSTANCES, ["zones"])];
