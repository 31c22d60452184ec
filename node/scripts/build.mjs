// Builds the addon with cargo, passing on this script's arguments, and puts it where the package looks for it.
//
// The debug build asks for the examples too. That gives each crate the features of `cargo test`, so both share one build.

import { execFileSync } from 'node:child_process';
import { copyFileSync, renameSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { platform } from '../dist/addon.js';

const folder = fileURLToPath(new URL('..', import.meta.url));
const args = ['build', '--locked', '--message-format=json-render-diagnostics', ...process.argv.slice(2)];
const output = execFileSync('cargo', args, { cwd: folder, stdio: ['ignore', 'pipe', 'inherit'], maxBuffer: 1 << 28 });

/** @type {{ target?: { name: string }, filenames?: string[] }[]} */
const messages = `${output}`
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));
const [library] = messages.findLast(({ target }) => target?.name === 'sluicegate_node').filenames;

// Writing over an addon in place would crash any process that has it loaded.
const addon = `${folder}sluicegate.${platform()}.node`;
copyFileSync(library, `${addon}.new`);
renameSync(`${addon}.new`, addon);
