# Written by `npm run manifests`. Do not edit.
title: gce-ccm cluster
description: What gce-ccm needs in the project of the cluster's VMs.
stage: GA
includedPermissions:
  - compute.instances.get
  - compute.instances.list
  - compute.projects.get
  - compute.zones.list
