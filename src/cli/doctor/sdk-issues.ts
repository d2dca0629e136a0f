import { BINDING_LABELS } from '../../a2a/card/interfaces.js';
import type { SdkIssue } from '../../a2a/card/sdk-issues.js';
import { valuesFor } from '../../a2a/card/spelling.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import type { AgentSettings, Settings } from '../../config/settings.js';
import { commaList } from '../../util/text.js';

// The problems that official clients have with how the gateway serves an agent. `cardSdkIssues` has those of its card.

const LOSES_NAME: SdkIssue = {
  sdks: 'JS and .NET',
  message: "They drop the agent's name from a URL that has no trailing slash, and get a 404.",
  remedy: 'Hand out the URL as it is printed here, with its slash.',
};

const ASKS_ROOT: SdkIssue = {
  sdks: 'Java 0.3',
  message: "It looks for the card only at the root of a host, where this agent's is not served.",
  remedy: 'Give the agent a host name of its own in `host`.',
};

const SAME_ORIGIN: SdkIssue = {
  sdks: 'Google ADK',
  message: 'It rejects a card whose endpoints are on another origin, and these are all on that of `publicUrl`.',
  remedy: 'Have it fetch the card through `publicUrl`, not through another name or port of the gateway.',
};

export function urlSdkIssues({ host }: AgentSettings, { agents, publicUrl }: Settings): SdkIssue[] {
  const ownsRoot = Object.keys(agents).length === 1 && (!publicUrl || new URL(publicUrl).pathname === '/');
  return [LOSES_NAME, ...(host || ownsRoot ? [] : [ASKS_ROOT]), ...(publicUrl ? [SAME_ORIGIN] : [])];
}

/** Translation is on by default, so a client whose webhooks worked in 0.3 can lose them by switching to 1.0. */
export function translationSdkIssues({ translations, distinctCards, location, summary }: CardSnapshot): SdkIssue[] {
  const crossings = translations.filter(({ from, to }) => from.version !== to.version);
  const [crossing] = crossings;
  const capabilities = distinctCards.flatMap((card) => valuesFor(card, 'capabilities'));
  const pushes = capabilities.some((it) => valuesFor(it, 'pushNotifications').includes(true));
  if (!crossing || !pushes || location.settings.push.mode !== 'passthrough') return [];
  const { from, to } = crossing;
  // An agent that speaks both versions is asked in the other one only on the bindings that it lacks.
  const speaksBoth = summary.versions.includes(from.version);
  const bindings = crossings.flatMap(({ from }) => (from.binding === 'http' ? [] : BINDING_LABELS[from.binding]));
  const webhooks = speaksBoth ? `Its webhooks over ${commaList(bindings)}` : 'Its webhooks';
  const switches = from.version === '1.0' && !speaksBoth ? ' One that can fall back to 0.3 now chooses 1.0.' : '';
  return [
    {
      sdks: from.version === '1.0' ? 'any 1.x SDK' : 'any SDK before 1.0',
      message: `${webhooks} are refused, because the agent notifies in ${to.version} and only the relay translates that.${switches}`,
      remedy: 'Set `push.mode: relay`, or `translate: false` to offer only what the agent speaks.',
    },
  ];
}
