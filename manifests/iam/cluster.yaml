# Written by `npm run manifests`. Do not edit.
title: gce-ccm cluster
description: What gce-ccm needs in the project of the cluster's VMs, which
  without a Shared VPC holds the network too.
stage: GA
includedPermissions:
  - compute.globalOperations.get
  - compute.instances.get
  - compute.instances.list
  - compute.networks.updatePolicy
  - compute.projects.get
  - compute.routes.create
  - compute.routes.delete
  - compute.routes.get
  - compute.routes.list
  - compute.zones.list
