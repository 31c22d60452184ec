// An Express app under the policy file that its argument names.

import express from 'express';
import { rateLimit } from 'sluicegate';

const app = express().use(rateLimit({ policy: process.argv[2] }), (_req, res) => res.send('ok'));
const server = app.listen(0, '127.0.0.1', () => console.log(`gate http://127.0.0.1:${server.address().port}`));
