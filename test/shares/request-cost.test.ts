import { expect, test } from 'vitest';
import { RequestCost } from '../../src/shares/request-cost.js';

/** What a request is charged after a sample in which the event loop was busy for `busyMs`. */
function costAfter(requests, busyMs, timedMs = 0) {
  const cost = new RequestCost();
  cost.sample(0);
  for (let count = 0; count < requests; count++) cost.next();
  cost.timed(timedMs);
  cost.sample(busyMs);
  return cost.next();
}

test('a flood is charged the time that it takes on a slow machine, within bounds', () => {
  expect([costAfter(250, 500), costAfter(400, 500), costAfter(5000, 500), costAfter(50, 500)]).toEqual([
    2, 1.25, 0.25, 2,
  ]);
});

test("light callers are not charged for others' large bodies, or for work in the background", () => {
  expect([costAfter(100, 500, 450), costAfter(20, 500)]).toEqual([0.5, 0.25]);
});
