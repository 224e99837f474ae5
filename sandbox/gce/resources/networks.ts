import type { Route } from "../api/route.ts";
import { readRoutes } from "./stored.ts";

export const networkRoutes: Route[] = [
  ...readRoutes({
    service: "networks",
    kind: "network",
    scope: "global",
    fields: `kind,id,name,selfLink,creationTimestamp,description,IPv4Range,gatewayIPv4,autoCreateSubnetworks,
      subnetworks,peerings,routingConfig,mtu,enableUlaInternalIpv6,internalIpv6Range,firewallPolicy`,
  }),
  ...readRoutes({
    service: "subnetworks",
    kind: "subnetwork",
    scope: "regions/{region}",
    fields: `kind,id,name,selfLink,creationTimestamp,description,network,region,ipCidrRange,gatewayAddress,
      secondaryIpRanges,fingerprint,purpose,role,state,stackType,ipv6AccessType,ipv6CidrRange,
      internalIpv6Prefix,externalIpv6Prefix,privateIpGoogleAccess`,
  }),
];
