# Written by `npm run manifests`. Do not edit.
title: gce-ccm cluster
description: Reads VMs, zones and the project that holds the cluster's VMs.
stage: GA
includedPermissions:
  - compute.instances.get
  - compute.instances.list
  - compute.projects.get
  - compute.zones.list
