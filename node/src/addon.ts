/** Finding the Rust addon, whether the package is run from `node_modules` or was copied into a bundle. */

const MARK_EXTERNAL =
  "mark the package as external: `--external:sluicegate` in esbuild, `externals: [/^sluicegate/]` in webpack, or `serverExternalPackages: ['sluicegate']` in Next.js";

/** An ES module bundle has no `require`. Entry points load this file first, so that the error can give the cure. */
const modules = ((): typeof import('node:module') => {
  try {
    return require('node:module');
  } catch (cause) {
    throw new Error(`sluicegate has a native addon, and cannot run inside this bundle; ${MARK_EXTERNAL}`, { cause });
  }
})();

/** This platform's name in the napi-rs convention, such as `linux-x64-gnu`. */
export function platform(): string {
  const name = `${process.platform}-${process.arch}`;
  if (process.platform !== 'linux') return name;
  // Without this, a report looks up the host name of every open socket.
  const report = process.report as NodeJS.ProcessReport & { excludeNetwork?: boolean };
  const { excludeNetwork = false } = report;
  report.excludeNetwork = true;
  const { header } = report.getReport() as { header: { glibcVersionRuntime?: string } };
  report.excludeNetwork = excludeNetwork;
  return `${name}-${header.glibcVersionRuntime ? 'gnu' : 'musl'}`;
}

/** The addon that was built in place, or else the one in this platform's own package. */
export function loadAddon(): unknown {
  const name = platform();
  const folder = packageFolder();
  if (folder === undefined) {
    throw new Error(
      `sluicegate was bundled, and its native addon cannot be; install it where the bundle runs, and ${MARK_EXTERNAL}`,
    );
  }
  const load = requireFrom(folder);
  for (const id of [`./sluicegate.${name}.node`, `sluicegate-${name}`]) {
    if (resolve(load, id)) return load(id);
  }
  throw new Error(
    `sluicegate has no addon for ${name}; install the package sluicegate-${name} of the same release beside it, and do not omit optional dependencies, or run \`npm pack\` in its source on such a machine`,
  );
}

/** A package can always find itself by name. A bundle finds the installed one, if that is the same version, from its own place or the app's. */
function packageFolder(): string | undefined {
  const places = [typeof __dirname === 'string' ? __dirname : '', process.argv[1] ?? '', process.cwd()];
  for (const place of places.filter((own) => own.startsWith('/'))) {
    const file = resolve(requireFrom(place), 'sluicegate/package.json');
    if (file && requireFrom(place)(file).version === require('../package.json').version)
      return file.slice(0, -'/package.json'.length);
  }
  return undefined;
}

/** Node's own `require`, which bundlers do not follow. Jest's needs the name of a file, which need not exist. */
function requireFrom(folder: string): NodeJS.Require {
  return modules.createRequire(`${folder}/index.js`);
}

function resolve(load: NodeJS.Require, id: string): string | undefined {
  try {
    return load.resolve(id);
  } catch {
    return undefined;
  }
}
