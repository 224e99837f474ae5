/** Command lines and gce.conf files in each installer's shape. The test replaces paths, ports and endpoints. */
export const INSTALLERS = [
  {
    name: "kOps",
    flags:
      "--allocate-node-cidrs=true --cidr-allocator-type=CloudAllocator --cluster-cidr=10.4.0.0/14 --cluster-name=shop-example-com --configure-cloud-routes=false --controllers=* --leader-elect=true --v=2 --cloud-provider=gce --use-service-account-credentials=true --cloud-config=/etc/kubernetes/cloud.config",
    config: "[global]\nnode-tags = shop-example-com-k8s-io-role-node\nmultizone = true\n",
    tokenSource: "metadata",
  },
  {
    name: "Cluster API",
    flags:
      "--allocate-node-cidrs=true --cidr-allocator-type=RangeAllocator --cluster-cidr=192.168.0.0/16 --cluster-name=otter --controllers=* --leader-elect=true --v=4 --cloud-provider=gce --use-service-account-credentials=true --cloud-config=/etc/kubernetes/cloud.config",
    config: "",
    tokenSource: "metadata",
  },
  {
    name: "kube-up",
    flags:
      "--v=4 --cloud-config=/etc/gce.conf --secure-port=10258 --use-service-account-credentials --cloud-provider=gce --concurrent-node-syncs=10 --kubeconfig=/etc/ccm/kubeconfig --authorization-kubeconfig=/etc/ccm/kubeconfig --authentication-kubeconfig=/etc/ccm/kubeconfig --cluster-name=heron --cluster-cidr=10.64.0.0/14 --allocate-node-cidrs=true",
    config: String.raw`[global]
token-url = https://broker.example.com/v1/tokens
token-body = "{\"projectNumber\":421337000001,\"clusterId\":\"heron\"}"
project-id = 421337000001
network-name = default
node-instance-prefix = heron-minion
node-tags = heron-minion
`,
    project: { id: "heron-prj", number: "421337000001" },
    tokenSource: "broker",
  },
  {
    name: "OpenShift",
    flags:
      "--v=3 --cloud-config=/etc/ccm/cloud.conf --cloud-provider=gce --controllers=*,-nodeipam --configure-cloud-routes=false --use-service-account-credentials=true --bind-address=127.0.0.1 --cluster-name=lynx-7k2pq --leader-elect=true --leader-elect-lease-duration=15s --leader-elect-renew-deadline=12s --leader-elect-retry-period=3s --leader-elect-resource-namespace=openshift-cloud-controller-manager",
    config: `[global]
project-id      = lynx-service-prj
regional        = true
multizone       = true
node-tags       = lynx-7k2pq-control-plane
node-tags       = lynx-7k2pq-worker
node-instance-prefix = lynx-7k2pq
external-instance-groups-prefix = lynx-7k2pq
network-project-id = lynx-host-prj
network-name    = shared-net
subnetwork-name = lynx-workers
`,
    project: { id: "lynx-service-prj" },
    credentialsFile: true,
    tokenSource: "metadata",
  },
  {
    name: "Gardener",
    flags:
      "--allocate-node-cidrs=true --cloud-provider=gce --cloud-config=/etc/ccm/cloudprovider.conf --cluster-cidr=100.96.0.0/11 --cluster-name=shoot--dev--wren --concurrent-service-syncs=10 --configure-cloud-routes=true --kubeconfig=/etc/ccm/kubeconfig --authentication-kubeconfig=/etc/ccm/kubeconfig --authorization-kubeconfig=/etc/ccm/kubeconfig --leader-elect=true --secure-port=10258 --tls-cert-file=/etc/ccm/tls.crt --tls-private-key-file=/etc/ccm/tls.key --tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 --use-service-account-credentials --v=2",
    config: `[Global]
project-id="wren-dev-prj"
network-name="shoot--dev--wren"
multizone=true
local-zone="europe-west1-b"
token-url=nil
node-tags="shoot--dev--wren"
`,
    project: { id: "wren-dev-prj", zones: ["europe-west1-b", "europe-west1-c"], network: "shoot--dev--wren" },
    credentialsFile: true,
    tokenSource: "static",
  },
];
