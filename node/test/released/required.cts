// Written against release 0.1.0, and never edited to pass: if it fails, mend the package.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import sluicegate = require('sluicegate');

test('require gives what import does', async () => {
  const imported = await import('sluicegate');
  assert.equal(sluicegate.default, imported.default);
  assert.equal(sluicegate.rateLimit, imported.rateLimit);
  assert.equal(sluicegate.SluicegateError, imported.SluicegateError);
  assert.equal(require('sluicegate/package.json').name, 'sluicegate');

  const decision: sluicegate.Decision = await new sluicegate.Limiter({ rate: '1/min' }).check('ann');
  assert.equal(decision.allowed, true);
});
