import type { Settings } from '../config/settings.js';
import type { ModelTokens, Spend, TokenReport } from '../model/usage.js';
import { NO_SPEND, plus } from '../tasks/lifecycle/tally.js';

/** Each part goes by the price of the model that it names, else that of the agent's `usage.model`, else `default`. */
export function priceOf(report: TokenReport, prices: Settings['prices'], agentModel: string | undefined): Spend {
  function price({ input, output, model = report.model }: ModelTokens): Spend {
    const name = [model, agentModel, 'default'].find((it) => it !== undefined && Object.hasOwn(prices, it));
    const rate = name === undefined ? undefined : prices[name];
    if (!rate) return { input, output, cost: 0, unpriced: input + output };
    return { input, output, cost: (input * rate.input + output * rate.output) / 1e6, unpriced: 0 };
  }
  const named = (report.models ?? []).reduce<Spend>((sum, part) => plus(sum, price(part)), NO_SPEND);
  return plus(named, price({ input: report.input - named.input, output: report.output - named.output }));
}
