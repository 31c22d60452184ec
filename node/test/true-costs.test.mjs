// True costs in Express: a price with `actual`, and a client that leaves before the cost is known.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { PassThrough, pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { rateLimit } from 'sluicegate';
import { onEachExpress, serve } from './support/http.mjs';
import { waitFor } from './support/servers.mjs';

const CHAT = '/v1/chat/completions';
const USAGE = 'data: {"usage":{"total_tokens":9000}}\n\n';
const EVENTS = { 'content-type': 'text/event-stream' };
const tokens = { rate: '1M/hour', unit: 'tokens' };
const price = { when: { path: '/v1/**' }, cost: { tokens: 4000 } };
const policy = { prices: [{ ...price, actual: { tokens: 'usage.total_tokens' } }], limits: { tokens } };

onEachExpress((express) => {
  /** A request that `routes` do not answer is left open, for `begin` to return. */
  async function limited(t, options, routes = (app, middleware) => app.use(middleware)) {
    const middleware = rateLimit(options);
    t.after(() => middleware.limiter.close());
    const open = [];
    const app = routes(express().disable('x-powered-by'), middleware).use((_req, res) => open.push(res));
    const client = await serve(t, app);
    const used = async () => {
      const { limits } = await middleware.limiter.peek({ attributes: { ip: '127.0.0.1' } });
      return limits.map(({ limit, remaining }) => limit - remaining).join();
    };
    const uses = (...amounts) => waitFor(`${amounts} to be used`, async () => (await used()) === amounts.join());
    async function begin() {
      const request = client.open(CHAT).on('error', () => {});
      const res = await waitFor('the handler', () => open.pop());
      return { res, leave: () => Promise.all([once(res, 'close'), request.destroy()]) };
    }
    return { client, uses, begin, metrics: () => middleware.limiter.metrics() };
  }

  test('actual is read from JSON and from events, even with no header set before writeHead', async (t) => {
    const { uses, begin } = await limited(t, { policy: { ...policy, http: { headers: [] } } });
    const first = (await begin()).res;
    assert.equal('pricing' in first.locals.rateLimit, false);
    first.json({ text: '"usage":{"total_tokens":1}', usage: { total_tokens: 30 } });
    await uses(30);
    const second = (await begin()).res.writeHead(200, EVENTS);
    second.write(Buffer.from(USAGE.slice(0, 20)));
    second.end(Buffer.from(USAGE.slice(20)).toString('base64'), 'base64');
    await uses(9030);
  });

  const waysToStream = {
    'writes on': async (res, leave) => {
      res.writeHead(200, EVENTS).write('data: {}\n\n');
      await leave();
      res.end(USAGE);
    },
    'was piping a stream': async (res, leave) => {
      const source = new PassThrough();
      source.pipe(res.writeHead(200, EVENTS));
      await leave();
      source.end(`${':\n'.repeat(100_000)}${USAGE}`);
    },
    'then pipes a stream': async (res, leave) => {
      await leave();
      const source = new PassThrough();
      source.pipe(res.writeHead(200, EVENTS));
      source.write(':\n'.repeat(100_000));
      source.end(USAGE);
    },
  };
  for (const [way, stream] of Object.entries(waysToStream)) {
    test(`a client that leaves pays actual, if the handler ${way}`, async (t) => {
      const { uses, begin, metrics } = await limited(t, { policy });
      const { res, leave } = await begin();
      await stream(res, leave);
      await uses(9000);
      assert.match(await metrics(), /^sluicegate_missing_costs_total 0$/m);
    });
  }

  test('a stream that is destroyed with its client keeps its estimate, and is counted', async (t) => {
    const { uses, begin, metrics } = await limited(t, { policy });
    const [{ res, leave }, source] = [await begin(), new PassThrough()];
    pipeline(source, res.writeHead(200, EVENTS), () => {});
    source.write(USAGE.replace('9000', '1'));
    await leave();
    await waitFor('the count', async () => /^sluicegate_missing_costs_total 1$/m.test(await metrics()));
    await uses(4000);
  });

  const waysToReport = {
    actualCost: [{ actualCost: (_req, res) => ({ tokens: res.locals.tokens ?? 4000 }) }, {}],
    costHeader: [{}, { costHeader: 'x-tokens' }],
  };
  for (const [way, [options, keys]] of Object.entries(waysToReport)) {
    test(`a client that leaves frees its slot at once, and pays what ${way} says in the end`, async (t) => {
      const limits = { tokens: { ...tokens, ...keys, refundOn: ['2xx'] }, slots: { concurrency: 1, lease: '1h' } };
      const { uses, begin } = await limited(t, { policy: { prices: [price], limits }, ...options });
      const { res, leave } = await begin();
      await uses(4000, 1);
      await leave();
      await uses(4000, 0);
      res.locals.tokens = 9000;
      res.set('x-tokens', '9000').end();
      await uses(9000, 0);
    });
  }

  const echo = (req, res) => res.json({ body: req.body, coding: req.get('accept-encoding') });
  const orders = {
    before: (app, middleware) => app.use(express.json(), middleware, echo),
    after: (app, middleware) => app.use(middleware, express.json(), echo),
    nowhere: (app, middleware) =>
      app.use(middleware, async (req, res) => echo(Object.assign(req, { body: JSON.parse(await text(req)) }), res)),
  };
  for (const [order, routes] of Object.entries(orders)) {
    test(`with the parser ${order}, a prompt is measured and made to ask for plain text and its usage`, async (t) => {
      const prices = [{ ...policy.prices[0], perByte: { tokens: 1 } }];
      const { client, uses } = await limited(t, { policy: { ...policy, prices } }, routes);
      const prompt = { stream: true, text: 'é'.repeat(20_000) };
      const body = JSON.stringify(prompt);
      for (const framing of [{}, { 'transfer-encoding': 'chunked' }]) {
        const headers = { 'content-type': 'application/json', 'accept-encoding': 'gzip', ...framing };
        const seen = JSON.parse((await client.send(CHAT, { method: 'POST', headers, body })).body);
        assert.deepEqual(seen, { body: { ...prompt, stream_options: { include_usage: true } }, coding: 'identity' });
      }
      await uses(2 * (4000 + Buffer.byteLength(body)));
    });
  }
});
