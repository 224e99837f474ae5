# Written by `npm run manifests`. Do not edit.
title: gce-ccm network
description: Keeps routes and firewall rules, in the project that owns the network.
stage: GA
includedPermissions:
  - compute.firewalls.create
  - compute.firewalls.delete
  - compute.firewalls.get
  - compute.firewalls.list
  - compute.firewalls.update
  - compute.globalOperations.get
  - compute.networks.get
  - compute.networks.updatePolicy
  - compute.networks.use
  - compute.routes.create
  - compute.routes.delete
  - compute.routes.get
  - compute.routes.list
  - compute.subnetworks.get
  - compute.subnetworks.list
  - compute.subnetworks.use
  - compute.subnetworks.useExternalIp
