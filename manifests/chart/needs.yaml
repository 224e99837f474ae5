# Written by `npm run manifests`. Do not edit.
acting:
  always:
    - group: ""
      resource: nodes
      verbs:
        - list
        - watch
    - group: coordination.k8s.io
      resource: leases
      verbs:
        - create
      namespace: kube-system
    - group: coordination.k8s.io
      resource: leases
      verbs:
        - get
        - update
      namespace: kube-system
      name: cloud-controller-manager
    - group: coordination.k8s.io
      resource: leases
      verbs:
        - list
        - watch
      namespace: kube-system
      name: cloud-controller-manager
    - group: ""
      resource: events
      verbs:
        - create
        - patch
      namespace: kube-system
    - group: authentication.k8s.io
      resource: tokenreviews
      verbs:
        - create
    - group: authorization.k8s.io
      resource: subjectaccessreviews
      verbs:
        - create
    - group: ""
      resource: configmaps
      verbs:
        - get
      namespace: kube-system
      name: extension-apiserver-authentication
  controllers:
    cloud-node-controller:
      - group: ""
        resource: nodes
        verbs:
          - get
          - patch
      - group: ""
        resource: nodes/status
        verbs:
          - patch
      - group: ""
        resource: events
        verbs:
          - create
          - patch
    cloud-node-lifecycle-controller:
      - group: coordination.k8s.io
        resource: leases
        verbs:
          - list
          - watch
        namespace: kube-node-lease
      - group: ""
        resource: nodes
        verbs:
          - get
          - patch
          - delete
      - group: ""
        resource: events
        verbs:
          - create
          - patch
    node-ipam-controller:
      - group: ""
        resource: nodes
        verbs:
          - get
          - patch
      - group: ""
        resource: nodes/status
        verbs:
          - patch
      - group: ""
        resource: events
        verbs:
          - create
          - patch
    node-route-controller:
      - group: ""
        resource: nodes/status
        verbs:
          - patch
      - group: ""
        resource: events
        verbs:
          - create
          - patch
    service-lb-controller:
      - group: ""
        resource: services
        verbs:
          - list
          - watch
      - group: discovery.k8s.io
        resource: endpointslices
        verbs:
          - list
          - watch
      - group: coordination.k8s.io
        resource: leases
        verbs:
          - get
        namespace: kube-system
        name: l4-lb-controller-gce-lock
      - group: coordination.k8s.io
        resource: leases
        verbs:
          - get
        namespace: kube-system
        name: ingress-gce-lock
      - group: ""
        resource: services/status
        verbs:
          - patch
      - group: ""
        resource: events
        verbs:
          - create
          - patch
      - group: ""
        resource: configmaps
        verbs:
          - get
        namespace: kube-system
        name: ingress-uid
      - group: ""
        resource: configmaps
        verbs:
          - create
        namespace: kube-system
dryRun:
  always:
    - group: ""
      resource: nodes
      verbs:
        - list
        - watch
    - group: authentication.k8s.io
      resource: tokenreviews
      verbs:
        - create
    - group: authorization.k8s.io
      resource: subjectaccessreviews
      verbs:
        - create
    - group: ""
      resource: configmaps
      verbs:
        - get
      namespace: kube-system
      name: extension-apiserver-authentication
  controllers:
    cloud-node-controller: []
    cloud-node-lifecycle-controller:
      - group: coordination.k8s.io
        resource: leases
        verbs:
          - list
          - watch
        namespace: kube-node-lease
    node-ipam-controller: []
    node-route-controller: []
    service-lb-controller:
      - group: ""
        resource: services
        verbs:
          - list
          - watch
      - group: discovery.k8s.io
        resource: endpointslices
        verbs:
          - list
          - watch
      - group: coordination.k8s.io
        resource: leases
        verbs:
          - get
        namespace: kube-system
        name: l4-lb-controller-gce-lock
      - group: coordination.k8s.io
        resource: leases
        verbs:
          - get
        namespace: kube-system
        name: ingress-gce-lock
      - group: ""
        resource: configmaps
        verbs:
          - get
        namespace: kube-system
        name: ingress-uid
autoscaler:
  - group: authentication.k8s.io
    resource: tokenreviews
    verbs:
      - create
  - group: authorization.k8s.io
    resource: subjectaccessreviews
    verbs:
      - create
  - group: ""
    resource: configmaps
    verbs:
      - get
    namespace: kube-system
    name: extension-apiserver-authentication
aliases:
  cloud-node-controller: cloud-node
  cloud-node-lifecycle-controller: cloud-node-lifecycle
  node-ipam-controller: nodeipam
  node-route-controller: route
  service-lb-controller: service
