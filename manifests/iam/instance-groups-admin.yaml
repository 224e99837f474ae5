# Written by `npm run manifests`. Do not edit.
title: gce-ccm instance groups admin
description: Creates, changes and deletes managed instance groups, and so can create any VM.
stage: GA
includedPermissions:
  - compute.diskTypes.list
  - compute.disks.create
  - compute.disks.setLabels
  - compute.images.useReadOnly
  - compute.instanceGroupManagers.create
  - compute.instanceGroupManagers.delete
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - compute.instanceGroupManagers.update
  - compute.instanceGroups.delete
  - compute.instanceGroups.list
  - compute.instanceTemplates.get
  - compute.instanceTemplates.useReadOnly
  - compute.instances.create
  - compute.instances.get
  - compute.instances.list
  - compute.instances.setLabels
  - compute.instances.setMetadata
  - compute.instances.setServiceAccount
  - compute.instances.setTags
  - compute.machineTypes.get
  - compute.machineTypes.list
  - compute.regionOperations.get
  - compute.regionOperations.list
  - compute.regions.get
  - compute.reservations.list
  - compute.subnetworks.use
  - compute.subnetworks.useExternalIp
  - compute.targetPools.use
  - compute.zoneOperations.get
  - compute.zoneOperations.list
  - compute.zones.list
