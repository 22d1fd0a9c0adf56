// Which devices will do for a request. A filter travels as text, so that equal ones are seen to be equal.
import type { Selector } from "../model/selector.js";
import type { Confinement } from "../model/shape.js";
import type { DeviceRequest } from "./devices/claim.js";

export interface DeviceFilter extends Pick<DeviceRequest, "selectors" | "tolerations" | "capacity"> {
  readonly type: "device";
  /** The request is for all devices that match, so one that it may not use fails it. */
  readonly isAll: boolean;
  /** A node whose device plugin serves this resource needs no device. */
  readonly unlessAllocatable?: string;
}

export interface VolumeFilter {
  readonly type: "volume";
  readonly className: string;
  readonly size: number;
  readonly accessModes: readonly string[];
  readonly volumeMode: string;
  readonly selector: Selector;
  /** Where a volume could be made if none will do. */
  readonly provisioning: readonly Confinement[];
}

export type Filter = DeviceFilter | VolumeFilter | { readonly type: "attachment"; readonly driver: string };

export function filterText(filter: Filter): string {
  return JSON.stringify(filter);
}

export function parseFilter(text: string): Filter {
  return JSON.parse(text) as Filter;
}
