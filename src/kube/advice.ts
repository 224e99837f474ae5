/** How to give a Node another pod CIDR. containerd writes its CNI file once, so Pods would stay on the old range. */
export const NEW_POD_CIDR_ADVICE: string =
  "drain the Node and delete it, remove the CNI file that containerd made from its template (/etc/cni/net.d/10-containerd-net.conflist) if there is one, and restart the kubelet";
