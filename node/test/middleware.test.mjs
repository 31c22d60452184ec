import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { test } from 'node:test';
import { Limiter, rateLimit } from 'sluicegate';
import { ok, onEachExpress, serve, withHeaders } from './support/http.mjs';

const user = (name) => withHeaders({ user: name });

onEachExpress((express) => {
  const limited = (t, options) => serve(t, express().use(rateLimit(options)));

  test('admits up to the rate, then refuses with a wait and a problem body', async (t) => {
    const client = await limited(t, { name: 'api', rate: '2/hour' });
    const { headers } = await client.send();
    assert.equal(headers['ratelimit-policy'], '"api";q=2;w=3600');
    assert.match(headers.ratelimit, /^"api";r=1;t=\d+$/);
    assert.equal(headers['x-ratelimit-remaining'], '1');
    assert.equal(await client.status(), 200);

    const refusal = await client.send();
    assert.equal(refusal.status, 429);
    assert.ok(refusal.headers['retry-after'] > 3400);
    assert.equal(refusal.headers['content-type'], 'application/problem+json');
    assert.deepEqual(JSON.parse(refusal.body)['violated-policies'], ['api']);
  });

  test('the next handler finds the decision, and keeps its own async context', async (t) => {
    const context = new AsyncLocalStorage();
    const app = express().use((req, _res, next) => context.run(req.path, next), rateLimit({ rate: '5/min' }));
    const client = await serve(
      t,
      app.use((_req, res) => res.json([context.getStore(), res.locals.rateLimit.limits])),
    );
    const limit = { name: '5/min', allowed: true, limit: 5, remaining: 4, resetMs: 60_000 };
    assert.deepEqual(JSON.parse((await client.send()).body), ['/', [limit]]);
    const paths = ['/a', '/b', '/c', '/d'];
    const replies = await Promise.all(paths.map((path) => client.send(path)));
    assert.deepEqual(
      replies.map(({ body }) => JSON.parse(body)[0]),
      paths,
    );
  });

  for (const [kind, wrap] of Object.entries({ sync: (compute) => compute, async: (f) => async (req) => f(req) })) {
    test(`a ${kind} key picks the counter, and the address stands in for a missing one`, async (t) => {
      const client = await limited(t, { rate: '1/hour', key: wrap((req) => req.get('user')) });
      assert.deepEqual(await client.statuses(2, '/', user('ann')), [200, 429]);
      assert.deepEqual(await client.statuses(2, '/', user('127.0.0.1')), [200, 429]);
      assert.deepEqual(await client.statuses(2), [200, 429]);
    });

    test(`${kind} attributes, cost and skip all apply`, async (t) => {
      const client = await limited(t, {
        per: 'user',
        rate: { default: '2/hour', pro: '4/hour' },
        attributes: wrap((req) => ({ user: req.get('user'), tier: req.query.tier })),
        cost: wrap(() => 2),
        skip: wrap((req) => req.path === '/free'),
      });
      assert.deepEqual(await client.statuses(2, '/', user('ann')), [200, 429]);
      assert.deepEqual(await client.statuses(3, '/?tier=pro', user('bob')), [200, 200, 429]);
      const skipped = await client.send('/free', user('ann'));
      assert.deepEqual([skipped.status, skipped.headers.ratelimit], [200, undefined]);
    });

    test(`a ${kind} rate is computed for each request, and usage carries over`, async (t) => {
      const client = await limited(t, { rate: wrap((req) => req.query.rate) });
      assert.deepEqual(await client.statuses(2, '/?rate=1/hour'), [200, 429]);
      assert.deepEqual(await client.statuses(3, '/?rate=3/hour'), [200, 200, 429]);
      assert.equal(await client.status('/?rate=unlimited'), 200);
      assert.match((await client.send()).body, /`rate` must return text/);
      assert.match((await client.send('/?rate=lots')).body, /^SLUICEGATE_INPUT/);
    });

    test(`what a ${kind} function throws goes to the error handler, even if it is no error`, async (t) => {
      for (const option of ['key', 'attributes', 'cost', 'skip', 'rate', 'onRefused']) {
        for (const thrown of [new Error('no'), undefined, 'route']) {
          const fail = () => {
            throw thrown;
          };
          const client = await limited(t, { rate: '0/min', [option]: wrap(fail) });
          assert.equal(await client.status(), 500, `${option} throwing ${thrown}`);
        }
      }
    });
  }

  test('a custom refusal starts with the status and headers set', async (t) => {
    const onRefused = (_req, res, _next, decision) => res.json({ why: decision.reason });
    const client = await limited(t, { rate: '1/hour', status: 503, onRefused });
    await client.send();
    const { status, headers, body } = await client.send();
    assert.deepEqual([status, body], [503, '{"why":"over-limit"}']);
    assert.match(headers['content-type'], /^application\/json/);
    assert.ok(headers['retry-after'] > 0);
  });

  test('the http option picks header families and adds to a refusal', async (t) => {
    const http = { headers: ['draft-6'], refusalBody: 'no', refusalHeaders: { 'access-control-allow-origin': '*' } };
    const { headers, body } = await (await limited(t, { rate: '0/min', http })).send();
    assert.deepEqual([body, headers['access-control-allow-origin']], ['no', '*']);
    assert.deepEqual([headers['ratelimit-limit'], headers['x-ratelimit-limit']], ['0', undefined]);
  });

  test('two middlewares with the same options count apart, and one on two routes counts together', async (t) => {
    const shared = rateLimit({ rate: '1/hour' });
    const app = express().get('/a', shared, ok).get('/b', shared, ok);
    const client = await serve(t, app.get('/c', rateLimit({ rate: '1/hour' }), ok));
    assert.deepEqual(
      [await client.status('/a'), await client.status('/b'), await client.status('/c')],
      [200, 429, 200],
    );
  });

  test('stacked middlewares merge their headers, whichever is tighter', async (t) => {
    const [tight, loose] = [
      { name: 'tight', rate: '1/hour' },
      { name: 'loose', rate: '9/hour' },
    ];
    for (const stack of [
      [tight, loose],
      [loose, tight],
    ]) {
      const client = await serve(t, express().use(stack.map(rateLimit)));
      const { headers } = await client.send();
      assert.deepEqual(headers.ratelimit.match(/"\w+";r=\d/g).sort(), ['"loose";r=8', '"tight";r=0']);
      assert.deepEqual([headers['x-ratelimit-limit'], headers['x-ratelimit-remaining']], ['1', '0']);
      const refusal = await client.send();
      assert.equal(refusal.headers.ratelimit.includes('loose'), stack[0] === loose);
      assert.equal(refusal.headers['x-ratelimit-limit'], '1');
    }
  });

  test('one policy charges all of its limits or none', async (t) => {
    const limits = { all: { rate: '3/hour' }, upload: { rate: '1/hour', when: { path: '/upload' } } };
    const client = await limited(t, { policy: { limits } });
    assert.deepEqual(await client.statuses(3, '/upload'), [200, 429, 429]);
    assert.deepEqual(await client.statuses(3), [200, 200, 429]);
  });

  test("a given limiter's counters and rates by name serve the middleware", async (t) => {
    const limiter = new Limiter({ policy: { limits: { api: { per: 'key', rate: '1/hour' } } } });
    const client = await limited(t, { limiter, key: () => 'ann', rates: () => ({ api: '2/hour' }) });
    assert.deepEqual(await client.statuses(3), [200, 200, 429]);
    await limiter.reset('ann');
    assert.equal(await client.status(), 200);
  });

  test('a value that cannot be decided is an error that charges nothing', async (t) => {
    const key = (req) => req.query.key ?? 'ann';
    const client = await limited(t, { rate: '1/hour', key, cost: (req) => Number(req.query.cost ?? 1) });
    for (const query of ['cost=x', 'cost=-1', 'cost=1.5', 'cost=1e30', 'cost=Infinity', 'key=a&key=b']) {
      const { status, body } = await client.send(`/?${query}`);
      assert.deepEqual([status, body.split(':')[0]], [400, 'SLUICEGATE_INPUT'], query);
    }
    assert.equal(await client.status(`/${'a'.repeat(8000)}`), 414);
    assert.deepEqual(await client.statuses(2), [200, 429]);
  });

  test('a response that has begun is left alone', async (t) => {
    const begin = (_req, res, next) => res.write('begun', () => next());
    const app = express().use(begin, rateLimit({ rate: '1/hour' }), (_req, res) => res.end(' and served'));
    const client = await serve(t, app);
    assert.deepEqual([(await client.send()).body, (await client.send()).body], ['begun and served', 'begun']);
  });
});
