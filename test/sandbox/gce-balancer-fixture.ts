import { expect, onTestFinished } from "vitest";
import { start, ZONE } from "./gce-fixture.ts";

export const REGION = "regions/us-central1";
export const GROUPS = `${ZONE}/instanceGroups`;
export const SERVICES = `${REGION}/backendServices`;
export const ADDRESSES = `${REGION}/addresses`;
export const RULES = `${REGION}/forwardingRules`;
export const FIREWALLS = "global/firewalls";
export const NETWORK = "global/networks/net";
export const SUBNET = `${REGION}/subnetworks/subnet`;

/** A simulator, and writes that give "done", or else where and why they failed. */
export async function startBuilder(...options: Parameters<typeof start>) {
  const rig = await start(...options);
  const { gce, get, post } = rig;
  onTestFinished(() => expect(gce.rejected).toEqual([]));
  const begin = (method: string, path: string, body?: object) => get(path, {}, { method, body: JSON.stringify(body) });
  const current = (operation: any) => get(operation.selfLink.split("/projects")[1]);

  async function outcome(reply: any): Promise<string> {
    if (reply.kind !== "compute#operation") return `refused ${reply.error.code}: ${reply.error.message}`;
    const { error, httpErrorStatusCode } = await post(`${reply.selfLink.split("/projects")[1]}/wait`);
    return error ? `failed ${httpErrorStatusCode}: ${error.errors[0].message}` : "done";
  }
  const write = async (method: string, path: string, body?: object) => outcome(await begin(method, path, body));
  const insert = (path: string, body: object) => write("POST", path, body);
  const members = (vms: string[]) => ({ instances: vms.map((vm) => ({ instance: `${ZONE}/instances/${vm}` })) });
  const join = (group: string, ...vms: string[]) => insert(`${GROUPS}/${group}/addInstances`, members(vms));
  const serviceBody = (name: string, groups: string[]) => ({
    name,
    protocol: "TCP",
    loadBalancingScheme: "INTERNAL",
    healthChecks: ["global/healthChecks/check"],
    backends: groups.map((group) => ({ group: `${GROUPS}/${group}` })),
  });

  return {
    ...rig,
    begin,
    current,
    outcome,
    write,
    insert,
    join,
    leave: (group: string, ...vms: string[]) => insert(`${GROUPS}/${group}/removeInstances`, members(vms)),
    async addGroup(name: string, ...vms: string[]) {
      for (const vm of vms) if (!gce.getVm(vm)) gce.addVm({ name: vm });
      expect(await insert(GROUPS, { name })).toBe("done");
      if (vms.length > 0) expect(await join(name, ...vms)).toBe("done");
    },
    async addService(name: string, ...groups: string[]) {
      await insert("global/healthChecks", { name: "check", type: "HTTP", httpHealthCheck: { port: 10256 } });
      return insert(SERVICES, serviceBody(name, groups));
    },
    async setBackends(name: string, ...groups: string[]) {
      const { fingerprint } = await get(`${SERVICES}/${name}`);
      return write("PUT", `${SERVICES}/${name}`, { ...serviceBody(name, groups), fingerprint });
    },
  };
}

export const firewall = (name: string, fields: object = {}) => ({
  name,
  network: NETWORK,
  allowed: [{ IPProtocol: "tcp" }],
  ...fields,
});

export const internalRule = (name: string, fields: object = {}) => ({
  name,
  loadBalancingScheme: "INTERNAL",
  IPProtocol: "TCP",
  ports: ["80"],
  backendService: `${SERVICES}/service`,
  network: NETWORK,
  subnetwork: SUBNET,
  ...fields,
});
