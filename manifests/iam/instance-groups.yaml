# Written by `npm run manifests`. Do not edit.
title: gce-ccm instance groups
description: Reads and resizes managed instance groups.
stage: GA
includedPermissions:
  - compute.diskTypes.list
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - compute.instanceGroupManagers.update
  - compute.instanceGroups.list
  - compute.instanceTemplates.get
  - compute.instances.get
  - compute.instances.list
  - compute.machineTypes.get
  - compute.machineTypes.list
  - compute.regionOperations.get
  - compute.regionOperations.list
  - compute.regions.get
  - compute.reservations.list
  - compute.zoneOperations.get
  - compute.zoneOperations.list
  - compute.zones.list
