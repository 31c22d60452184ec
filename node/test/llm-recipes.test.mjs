// The recipes for LLM APIs, with the makers' own SDKs as clients.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { ANSWER, startProxy } from './support/models.mjs';
import { waitFor } from './support/servers.mjs';

const asUser = (content) => [{ role: 'user', content }];

/** The prices are those of 1,000 tokens in and 500 out. */
const apis = {
  'chat completions': {
    recipe: 'openai',
    path: '/v1/chat/completions',
    prices: { 'small-1': 450, 'Unlisted-2': 7500 },
    create: (sdk, prompt, rest) => sdk.chat.completions.create({ messages: asUser(prompt), ...rest }),
    text: (reply) => reply.choices[0].message.content,
    delta: (event) => event.choices[0]?.delta.content,
  },
  responses: {
    recipe: 'openai',
    path: '/v1/responses',
    prices: { 'small-1': 450, 'Unlisted-2': 7500 },
    create: (sdk, input, rest) => sdk.responses.create({ input, metadata: { usage: '1' }, ...rest }),
    text: (reply) => reply.output_text,
    delta: (event) => event.delta,
  },
  messages: {
    recipe: 'anthropic',
    path: '/v1/messages',
    prices: { 'small-1': 3500, 'Unlisted-2': 17_500 },
    create: (sdk, prompt, rest) => sdk.messages.create({ max_tokens: 1024, messages: asUser(prompt), ...rest }),
    text: (reply) => reply.content[0].text,
    delta: (event) => event.delta?.text,
  },
};

async function open(t, { recipe, path, create }, apiKey = 'demo-hobby') {
  const policy = fileURLToPath(new URL(`../../examples/recipes/${recipe}.toml`, import.meta.url));
  const proxy = await startProxy(t, policy, { api_key: apiKey, method: 'POST', path, model: 'small-1' });
  const statuses = [];
  const noting = async (...args) => {
    const response = await fetch(...args);
    statuses.push(response.status);
    return response;
  };
  const [Sdk, baseURL] = recipe === 'openai' ? [OpenAI, `${proxy.url}/v1`] : [Anthropic, proxy.url];
  const withKey = (apiKey) => new Sdk({ baseURL, apiKey, fetch: noting });
  const sdk = withKey(apiKey);
  const ask = (rest, prompt = 'Hello', client = sdk) => create(client, prompt, { model: 'small-1', ...rest });
  /** The SDK must show our words, and must not try again. */
  async function refuses(call, kind, words) {
    const before = statuses.length;
    await assert.rejects(call, (error) => error instanceof Sdk[kind] && words.test(error.message));
    assert.equal(statuses.length, before + 1);
  }
  return { ...proxy, sdk, withKey, ask, refuses, statuses };
}

for (const [name, api] of Object.entries(apis)) {
  describe(name, () => {
    test('each model has its price, streamed or not, whatever it prints', async (t) => {
      const { ask, spends, output } = await open(t, api);
      for (const [model, price] of Object.entries(api.prices)) {
        assert.equal(api.text(await ask({ model })), ANSWER);
        await spends(price);
        let text = '';
        for await (const event of await ask({ model, stream: true })) text += api.delta(event) ?? '';
        assert.equal(text, ANSWER);
        await spends(price);
      }
      assert.doesNotMatch(output(), /never arrived/);
    });

    test('a stream that is aborted is charged in full', async (t) => {
      const { ask, spends, models } = await open(t, api);
      let resume;
      models.pause = new Promise((resolve) => {
        resume = resolve;
      });
      for await (const _ of await ask({ stream: true })) break;
      await ask({ stream: false });
      resume();
      await spends(2 * api.prices['small-1']);
    });

    test('a long prompt passes, and one that is too long for the plan never reaches the model', async (t) => {
      const hobby = await open(t, api);
      await hobby.ask({}, 'a'.repeat(20_000));
      const tooLong = hobby.ask({}, 'a'.repeat(1_000_000));
      await hobby.refuses(tooLong, 'RateLimitError', /costs more than the limit 'tokens' ever allows/);
      assert.equal(hobby.models.calls, 1);

      const pro = await open(t, api, 'demo-globex');
      assert.equal(api.text(await pro.ask({}, 'a'.repeat(6_000_000))), ANSWER);
    });

    test('tokens are counted by key and model, and the SDK waits out a short refusal', async (t) => {
      const { ask, models, used, statuses } = await open(t, api);
      models.usage.input = 207_000;
      await ask();
      await waitFor('the debt', async () => (await used('calls-at-once')) === 0);
      models.usage.input = 10;
      await ask({ model: 'small-2' });
      await ask();
      assert.deepEqual(statuses, [200, 200, 429, 200]);
    });

    test('a spent budget is an error at once, and not a wait until next month', async (t) => {
      const { ask, models, used, refuses } = await open(t, api);
      models.usage.input = 2_000_000;
      await ask({ model: 'large' });
      await waitFor('the charge', async () => (await used('budget')) === 5_000_000);
      await refuses(ask(), 'RateLimitError', /The limit 'budget' has no room for this request. Try again in \d+ sec/);
      const { type, code = 'insufficient_quota' } = await ask().catch((error) => error);
      assert.deepEqual([type, code], ['rate_limit_error', 'insufficient_quota']);
    });

    test('an unknown key and a route with no price are refused', async (t) => {
      const { ask, withKey, sdk, refuses, models } = await open(t, api);
      await refuses(ask({}, 'Hello', withKey('invented')), 'AuthenticationError', /'unknown-key'/);
      await refuses(sdk.post('/v1/batches', { body: { model: 'a' } }), 'PermissionDeniedError', /'unpriced-route'/);
      await refuses(ask({ model: ['small-1'] }), 'BadRequestError', /cannot read model/);
      assert.equal(models.calls, 0);
    });
  });
}

test("OpenAI's usage cannot be switched off, or put off to the background", async (t) => {
  const { ask, sdk, spends, refuses } = await open(t, apis['chat completions']);
  for await (const _ of await ask({ stream: true, stream_options: { include_usage: false } }));
  await spends(450);
  const respond = (background) => sdk.responses.create({ model: 'small-1', input: 'Hello', background });
  for (const background of [true, 1]) await refuses(respond(background), 'PermissionDeniedError', /'background'/);
  await respond(false);
  await spends(450);
});

test("Anthropic's cached tokens have their own price, and input that a stream repeats is charged once", async (t) => {
  const { sdk, spends, models } = await open(t, apis.messages);
  for (const repeatsInput of [false, true]) {
    Object.assign(models.usage, { cached: 10_000, repeatsInput });
    const stream = sdk.messages.stream({ model: 'small-1', max_tokens: 1024, messages: asUser('Hello') });
    assert.equal(await stream.finalText(), ANSWER);
    await spends(3500 + 1000);
  }
});

test("Anthropic's key may also be in x-api-key", async (t) => {
  const { url, spends } = await open(t, apis.messages);
  const body = JSON.stringify({ model: 'small-1', messages: asUser('Hello') });
  await (await fetch(`${url}/v1/messages`, { method: 'POST', headers: { 'x-api-key': 'demo-hobby' }, body })).json();
  await spends(3500);
});
