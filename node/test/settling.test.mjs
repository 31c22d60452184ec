import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { PassThrough } from 'node:stream';
import { describe, test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { rateLimit } from 'sluicegate';
import { onEachExpress, serve } from './support/http.mjs';
import { startRedis, waitFor } from './support/servers.mjs';

const stores = { memory: async () => 'memory', Redis: async (t) => (await startRedis(t)).store };

onEachExpress((express) => {
  for (const [name, openStore] of Object.entries(stores)) {
    describe(name, () => settlingTests(express, openStore));
  }
});

function settlingTests(express, openStore) {
  /** `/hold` leaves its response open. Any other path answers with the status and cost in its query. */
  async function limited(t, options) {
    const middleware = rateLimit({ ...options, store: await openStore(t) });
    t.after(() => middleware.limiter.close());
    const held = [];
    const app = express().use(middleware);
    app.get('/hold', (_req, res) => held.push(res));
    app.use(({ query: { status = 200, cost = '' } }, res) => {
      res.status(Number(status)).set('x-cost', cost).json(res.locals.rateLimit);
    });
    const client = await serve(t, app);

    const remaining = async () => {
      const { limits } = await middleware.limiter.peek({ attributes: { ip: '127.0.0.1' } });
      return limits[0].remaining;
    };
    const hold = async () => {
      const request = client.open('/hold').on('error', () => {});
      return { request, response: await waitFor('the handler', () => held.pop()) };
    };
    const remains = (amount) => waitFor(`${amount} to remain`, async () => (await remaining()) === amount);
    return { client, held, hold, remaining, remains };
  }

  test('a listed status is refunded, and the ticket stays hidden', async (t) => {
    const { client, remains } = await limited(t, { rate: '3/hour', refundOn: ['2xx'] });
    await client.send('/?status=401');
    const decision = JSON.parse((await client.send()).body);
    assert.deepEqual([decision.limits[0].remaining, decision.ticket], [1, undefined]);
    await remains(2);
  });

  test('a client that leaves before the response frees its slot and gets no refund', async (t) => {
    const limits = { slots: { concurrency: 1 }, tries: { rate: '1/hour', refundOn: ['2xx'] } };
    const store = await openStore(t);
    const middleware = rateLimit({ policy: { limits, store: store === 'memory' ? undefined : store } });
    t.after(() => middleware.limiter.close());
    const app = express().use(middleware, (req) => req.socket.destroy());
    await assert.rejects((await serve(t, app)).send());
    const [, tries] = await waitFor('the slot', async () => {
      const { limits } = await middleware.limiter.peek({ attributes: { ip: '127.0.0.1' } });
      return limits[0].remaining === 1 && limits;
    });
    assert.equal(tries.remaining, 0);
  });

  test('a slot is held until the response ends or the client goes away', async (t) => {
    const { client, hold, remains } = await limited(t, { concurrency: 2, lease: '1h' });
    const [first, second] = [await hold(), await hold()];
    assert.equal(await client.status(), 429);
    first.response.end();
    await remains(1);
    second.request.destroy();
    await remains(2);
  });

  /** Hangs up, and waits until the server has noticed. */
  async function leave({ request, response }) {
    request.destroy();
    await once(response, 'close');
  }

  const waysToFinish = {
    'ends the response': (res) => res.json({}),
    'destroys the response': (res) => res.destroy(),
    'pipes a stream to the response': (res) => new PassThrough().pipe(res),
  };
  for (const [way, finish] of Object.entries(waysToFinish)) {
    test(`a held slot outlasts its client until the handler ${way}`, async (t) => {
      const { client, hold, remains } = await limited(t, { concurrency: 1, lease: '1h', onDisconnect: 'hold' });
      assert.equal(await client.status(), 200);
      await remains(1);
      const held = await hold();
      await leave(held);
      assert.equal(await client.status(), 429);
      finish(held.response);
      await remains(1);
    });
  }

  test('a held slot is freed when a download is broken off', async (t) => {
    const { hold, remains } = await limited(t, { concurrency: 1, lease: '1h', onDisconnect: 'hold' });
    const held = await hold();
    new PassThrough().pipe(held.response);
    await leave(held);
    await remains(1);
  });

  test('a handler that never finishes loses its held slot after ten leases', async (t) => {
    const { hold, remains } = await limited(t, { concurrency: 1, lease: '100ms', onDisconnect: 'hold' });
    await leave(await hold());
    await remains(1);
  });

  test('a slot is renewed past its lease', async (t) => {
    const { hold, remaining } = await limited(t, { concurrency: 1, lease: '1500ms' });
    await hold();
    await setTimeout(1700);
    assert.equal(await remaining(), 0);
  });

  test('pipelined requests free their slots when the connection closes', async (t) => {
    const { client, held, remaining, remains } = await limited(t, { concurrency: 3, lease: '1h' });
    const socket = connect(client.port, '127.0.0.1');
    socket.write('GET /hold HTTP/1.1\r\nHost: a.test\r\n\r\n'.repeat(3));
    await waitFor('all three', () => held.length === 3);
    assert.equal(await remaining(), 0);
    socket.destroy();
    await remains(3);
  });

  test('a client that leaves while its key is looked up does not keep a slot', async (t) => {
    const attributes = (req, res) => {
      req.socket.destroy();
      return once(res, 'close').then(() => ({}));
    };
    const { client, held, remains } = await limited(t, { concurrency: 1, lease: '1h', attributes });
    await assert.rejects(client.send('/hold'));
    await waitFor('the handler', () => held.length);
    await remains(1);
  });

  const trueCosts = {
    actualCost: async (req) => ({ tokens: Number(req.query.cost) }),
    costHeader: 'x-cost',
  };
  for (const [option, value] of Object.entries(trueCosts)) {
    test(`${option} corrects an estimate down or up, and a wrong one lets it stand`, async (t) => {
      const options = { rate: '1000/hour', unit: 'tokens', cost: { tokens: 100 }, [option]: value };
      const { client, remains } = await limited(t, options);
      for (const [cost, left] of [
        [30, 970],
        ['wrong', 870],
        [500, 370],
      ]) {
        assert.equal(await client.status(`/?cost=${cost}`), 200);
        await remains(left);
      }
    });
  }
}
