// Runs every example of `docs/llm.md`, with the figures that its text gives.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { ANSWER, startProxy } from './support/models.mjs';
import { folder, waitFor } from './support/servers.mjs';

const page = readFileSync(new URL('../../docs/llm.md', import.meta.url), 'utf8');
const blocks = (language) =>
  Array.from(page.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms')), (m) => m[1]);
const [tokens, money, header, ...untested] = blocks('toml');
const path = '/v1/chat/completions';

async function open(t, policy) {
  const proxy = await startProxy(t, join(folder(t, { 'policy.toml': policy }), 'policy.toml'), { ip: '127.0.0.1' });
  async function chat(model, bytes = 0) {
    const response = await fetch(proxy.url + path, { method: 'POST', body: JSON.stringify({ model }).padEnd(bytes) });
    return { ...(await response.json()), remaining: Number(/;r=(\d+)/.exec(response.headers.get('ratelimit'))[1]) };
  }
  return { ...proxy, chat };
}

test('every policy on the page is run here', () => assert.deepEqual(untested, []));

test('the client is answered through the recipe that the command serves', async (t) => {
  const recipe = fileURLToPath(new URL(`../../${/--config (\S+)/.exec(blocks('sh')[0])[1]}`, import.meta.url));
  const { url, spends } = await startProxy(t, recipe, { api_key: 'demo-hobby', method: 'POST', path });
  const code = blocks('js')[0]
    .replace('http://127.0.0.1:8080', url)
    .replace('openai', import.meta.resolve('openai'));
  const { reply } = await import(`data:text/javascript,${encodeURIComponent(`${code}export { reply };`)}`);
  assert.equal(reply.choices[0].message.content, ANSWER);
  await spends(450);
});

test('tokens are reserved by size and corrected, and the refusal is the one shown', async (t) => {
  const { chat, models, used } = await open(t, `http.refusal_format = "llm"\n${tokens}`);
  assert.equal((await chat('any', 400_000)).error.code, 'never-fits');
  assert.equal(models.calls, 0);
  models.usage.input = 69_500;
  assert.equal((await chat('any', 4000)).remaining, 58_000);
  await waitFor('the debt', async () => (await used('tokens')) === 60_000);

  const { remaining, ...refusal } = await chat('any');
  refusal.error.message = refusal.error.message.replace(/\d+ seconds/, '3 seconds');
  assert.deepEqual([remaining, refusal], [0, JSON.parse(blocks('json')[0])]);
});

test('a budget in money has prices by model', async (t) => {
  const { chat, spends } = await open(t, money);
  await chat('small-1');
  await spends(450);
  await chat('other');
  await spends(7500);
});

test('dollars in a header are scaled', async (t) => {
  const { chat, spends, models } = await open(t, header);
  models.headers['x-cost'] = '0.002';
  await chat('any');
  await spends(2000);
});
