// What the server last said of itself and of the fleet, which every view draws on.

/** @import { Fleet, LimitInWords, Status } from "../replies" */

/** @type {{ status: Status | null, fleet: Fleet | null, fleetError: string | null }} */
export const state = { status: null, fleet: null, fleetError: null };

/** How far the server's clock is ahead of this one. */
let aheadMs = 0;

/** @param {Status} status */
export function keepStatus(status) {
  state.status = status;
  aheadMs = Date.parse(status.traffic.until) - Date.now();
}

/** @type {() => number} The time on the server, so that a wait is right even if the viewer's clock is not. */
export const now = () => Date.now() + aheadMs;

/** @type {() => number} The least time between two readings of the store that nobody asked for. */
export const pollMs = () => state.status?.poll_ms ?? 0;

/** @type {() => boolean} */
export const mayChange = () => state.status?.caller.read_only === false;

/** @type {(name: string) => LimitInWords | undefined} */
export const limitNamed = (name) => state.status?.policy.limits.find((limit) => limit.name === name);
