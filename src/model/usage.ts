interface Tokens {
  readonly input: number;
  readonly output: number;
}

export interface ModelTokens extends Tokens {
  readonly model?: string;
}

/** Tokens that an agent reported in one place of one message. */
export interface TokenReport extends ModelTokens {
  /** `call` is one model call, and `total` all that the task has used so far. */
  readonly kind: 'call' | 'total';
  /** The parts that name their model. */
  readonly models?: readonly ModelTokens[];
  /** These tell apart calls with equal counts: the framework's id of the event, and the artifact or message it is on. */
  readonly eventId?: string;
  readonly carrierId?: string;
  /** Set on the status that ends a turn, which may repeat the turn's last call. */
  readonly endingId?: string;
}

export type IgnoredReason = 'absurd' | 'too_large' | 'too_many';

export type UsageReport =
  TokenReport | { readonly kind: 'ignored'; readonly reason: IgnoredReason; readonly id: string };

/** Where an agent of no known framework reports. */
export interface UsageKey {
  readonly key?: string;
  readonly counts?: TokenReport['kind'];
}

/** Who is charged: the caller at the root of a tree of tasks. Both are unset for an anonymous one. */
export interface Payer {
  readonly name?: string;
  readonly team?: string;
}

export interface Spend extends Tokens {
  readonly cost: number;
  /** The tokens for which there was no price. */
  readonly unpriced: number;
}

/** What one observation adds to a payer's usage. */
export interface Charge extends Spend {
  readonly id: string;
  readonly at: number;
  readonly payer: Payer;
  /** It is the first for its task or message. */
  readonly isFirst: boolean;
}
