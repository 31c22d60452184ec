// Run it with `node app.mjs`. PORT picks the port, and REDIS_URL shares the limits between processes.

import express from 'express';
import { rateLimit } from 'sluicegate';

const store = process.env.REDIS_URL;
const app = express();

app.use(rateLimit({ name: 'api', rate: '100/min', store }));

app.get('/', (_req, res) => res.json({ hello: 'world' }));

const uploads = rateLimit({ name: 'upload', rate: '100/hour', algorithm: 'token-bucket', burst: 10, store });
app.post('/api/upload', uploads, (_req, res) => res.sendStatus(201));

const server = app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', (error) => {
  if (error) throw error;
  console.log(`listening on http://127.0.0.1:${server.address().port}`);
});
