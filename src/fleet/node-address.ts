// This type is public, so it stands apart from code whose declarations need Google's packages.
export interface NodeAddress {
  readonly type: "InternalIP" | "ExternalIP" | "InternalDNS" | "Hostname";
  readonly address: string;
}
