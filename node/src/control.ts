/** The `control` option: a port for the dashboard, the admin API and `/metrics`, which the addon's thread serves. */

import cluster from 'node:cluster';
import { type Answer, type NativeEngine, unwrap } from './binding.js';
import { wrongOption } from './error.js';

/** Engines with a port, which must not close just because the app has kept no reference to its limiter. */
const serving = new Set<NativeEngine>();

/** The option as `host:port`, read as the server reads `--control`. An empty variable counts as unset. */
export function controlAddress(control: unknown): string | undefined {
  if (control === undefined || control === '') return undefined;
  const text = typeof control === 'number' || typeof control === 'string' ? String(control).trim() : '';
  const [, host = '127.0.0.1', port] = /^(?:([\w.-]*|\[[\w:.%]+\]):)?(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) {
    wrongOption("`control` is a port such as 8081, or a host and a port such as '0.0.0.0:8081'");
  }
  return `${host || '0.0.0.0'}:${port}`;
}

/** Opens the port, and returns its URL. */
export function openControl(native: NativeEngine, address: string): string {
  const answer = JSON.parse(native.openControl(address)) as Answer<string>;
  if ('Err' in answer && answer.Err.message.includes('in use')) wrongOption(`${answer.Err.message}. ${cure()}`);
  const url = `http://${unwrap(answer)}`;
  serving.add(native);
  return url;
}

export function closeControl(native: NativeEngine): void {
  serving.delete(native);
  native.closeControl();
}

function cure(): string {
  if (serving.size > 0) {
    return 'A port shows one limiter, so give each its own `control`, or put all the limits in one `policy`';
  }
  return cluster.isWorker
    ? 'Cluster workers cannot share it, so give each its own, as in `control: 8081 + cluster.worker.id`'
    : 'Give `control` another port, or 0 for any free one';
}
