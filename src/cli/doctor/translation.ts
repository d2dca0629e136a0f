import type { SdkIssue } from '../../a2a/card/sdk-issues.js';
import { valuesFor } from '../../a2a/card/spelling.js';
import type { CardSnapshot } from '../../cards/snapshot.js';

/** Translation is on by default, so a client whose webhooks worked in 0.3 can lose them by switching to 1.0. */
export function translationSdkIssues({ translations, distinctCards, location }: CardSnapshot): SdkIssue[] {
  const crossing = translations.find(({ from, to }) => from.version !== to.version);
  const capabilities = distinctCards.flatMap((card) => valuesFor(card, 'capabilities'));
  const pushes = capabilities.some((it) => valuesFor(it, 'pushNotifications').includes(true));
  if (!crossing || !pushes || location.settings.push.mode !== 'passthrough') return [];
  const { from, to } = crossing;
  const switches = from.version === '1.0' ? ' One that can fall back to 0.3 now chooses 1.0.' : '';
  return [
    {
      sdks: from.version === '1.0' ? 'any 1.x SDK' : 'any SDK before 1.0',
      message: `Its webhooks are refused, because the agent notifies in ${to.version} and only the relay translates that.${switches}`,
      remedy: 'Set `push.mode: relay`, or `translate: false` to offer only what the agent speaks.',
    },
  ];
}
