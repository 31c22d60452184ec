// The fleet at a glance: its traffic, limits, top clients, instances and store.

import { state } from '../state.js';
import { showInstances, showStore } from './instances.js';
import { showLimits } from './limits.js';
import { showTop } from './top.js';
import { showTraffic } from './traffic.js';

/** @import { Status } from "../../replies" */

/**
 * Without the fleet, the traffic is this instance's own.
 * @param {Status} status
 */
export function showOverview(status) {
  const { fleet, fleetError } = state;
  const traffic = fleet?.traffic ?? status.traffic;
  const unread = fleetError ?? fleet?.failure ?? null;
  const instances = unread ? null : (fleet?.instances.length ?? null);
  showTraffic(traffic, instances, unread);
  showLimits(status, traffic, instances);
  showTop(fleet?.top ?? null, unread);
  showInstances(fleet, unread);
  showStore(status.store);
}
