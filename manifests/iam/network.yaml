# Written by `npm run manifests`. Do not edit.
title: gce-ccm network
description: Keeps routes, in the project that owns the network.
stage: GA
includedPermissions:
  - compute.globalOperations.get
  - compute.networks.get
  - compute.networks.updatePolicy
  - compute.routes.create
  - compute.routes.delete
  - compute.routes.get
  - compute.routes.list
