// The configuration's section `kubelet`, with its pools.
import { isExtended } from "../../model/quantity.js";
import {
  type KubeletPool,
  type Kubelets,
  type KubeletSettings,
  MANAGER_POLICIES,
  UNLISTED_DEVICE_POLICIES,
} from "../../model/settings.js";
import type { Field } from "../field.js";
import { readLabelSelector, rejectUnknown } from "./selectors.js";

export function readKubelets(section: Field): Kubelets {
  const pools = section.get("pools").items().map(readPool);
  return { ...readSettings(section, "pools"), kubeletPools: pools.length > 0 ? pools : undefined };
}

function readPool(pool: Field): KubeletPool {
  const [kubelet, selector] = [readSettings(pool, "selector"), readLabelSelector(pool.get("selector"))];
  return { kubelet, selector: selector?.length ? selector : pool.get("selector").expected("a label selector") };
}

function readSettings(section: Field, otherKey: string): KubeletSettings {
  const flag = (field: Field): boolean | undefined => (field.present ? field.flag() : undefined);
  const device = (item: Field): string =>
    isExtended(item.name()) ? item.name() : item.expected("an extended resource, such as example.com/seat");
  const devices = section.get("devicesWithoutNuma");
  const settings = {
    cpuManagerPolicy: section.get("cpuManagerPolicy").optionalChoice(MANAGER_POLICIES),
    memoryManagerPolicy: section.get("memoryManagerPolicy").optionalChoice(MANAGER_POLICIES),
    fullPcpusOnly: flag(section.get("fullPcpusOnly")),
    threadsPerCore: section.get("threadsPerCore").optionalInteger(1, 64),
    preferClosestNumaNodes: flag(section.get("preferClosestNumaNodes")),
    unlistedDevices: section.get("unlistedDevices").optionalChoice(UNLISTED_DEVICE_POLICIES),
    devicesWithoutNuma: devices.present ? devices.items().map(device) : undefined,
  } satisfies Record<keyof KubeletSettings, unknown>;
  rejectUnknown(section, [...Object.keys(settings), otherKey]);
  return settings;
}
