// Deep imports: the package's index loads every client, which takes seconds and over 100 MB.
export { DiskTypesClient } from "@google-cloud/compute/build/src/v1/disk_types_client.js";
export { InstanceGroupManagersClient } from "@google-cloud/compute/build/src/v1/instance_group_managers_client.js";
export { InstanceTemplatesClient } from "@google-cloud/compute/build/src/v1/instance_templates_client.js";
export { MachineTypesClient } from "@google-cloud/compute/build/src/v1/machine_types_client.js";
export { RegionInstanceGroupManagersClient } from "@google-cloud/compute/build/src/v1/region_instance_group_managers_client.js";
export { RegionInstanceTemplatesClient } from "@google-cloud/compute/build/src/v1/region_instance_templates_client.js";
export { RegionsClient } from "@google-cloud/compute/build/src/v1/regions_client.js";
export { ReservationsClient } from "@google-cloud/compute/build/src/v1/reservations_client.js";
export { ZonesClient } from "@google-cloud/compute/build/src/v1/zones_client.js";
