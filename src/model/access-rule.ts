import { type ASTNode, Environment } from '@marcbachmann/cel-js';
import type { JsonObject } from '../util/json.js';
import { messageOf } from '../util/logger.js';
import { OPERATIONS } from './call.js';
import type { Caller } from './caller.js';

/** The `operation` of a request for a card that needs a credential. */
export const GET_CARD = 'GetAgentCard';

const OPERATION_NAMES: readonly unknown[] = [...OPERATIONS, GET_CARD, '_OTHER'];

export interface RuleInput {
  readonly caller?: Caller;
  readonly claims?: JsonObject;
  readonly agent: string;
  readonly operation?: string;
  readonly tenant?: string;
  readonly address?: string;
}

/** An agent's `require`. Returns why the call is denied, or undefined when the rule holds. */
export type AccessRule = (input: RuleInput) => string | undefined;

/** `caller` as a rule sees it. What is unset is empty, so that comparing it is no error. */
class RuleCaller {
  readonly name: string;
  readonly issuer: string;
  readonly team: string;
  readonly groups: readonly string[];

  constructor(caller?: Caller) {
    this.name = caller?.name ?? '';
    this.issuer = caller?.issuer ?? '';
    this.team = caller?.team ?? '';
    this.groups = caller?.groups ?? [];
  }
}

const environment = new Environment({ enableOptionalTypes: true })
  .registerType('Caller', {
    ctor: RuleCaller,
    fields: { name: 'string', issuer: 'string', team: 'string', groups: 'list<string>' },
  })
  .registerVariable('caller', 'Caller')
  .registerVariable('claims', 'map<string, dyn>')
  .registerVariable('agent', 'string')
  .registerVariable('operation', 'string')
  .registerVariable('tenant', 'string')
  .registerVariable('address', 'string');

/** Takes an expression that `ruleProblem` has passed. */
export function compileRule(expression: string): AccessRule {
  const evaluate = environment.parse(expression);
  return ({ caller, claims = {}, agent, operation = '', tenant = '', address = '' }) => {
    try {
      const result = evaluate({ caller: new RuleCaller(caller), claims, agent, operation, tenant, address });
      if (result === true) return undefined;
      return result === false ? 'is false' : 'is neither true nor false';
    } catch (error) {
      return `cannot be evaluated (${messageOf(error).split('\n')[0]})`;
    }
  };
}

/** What is wrong with an expression, with the remedy. */
export function ruleProblem(expression: string): string | undefined {
  const { type, error } = environment.check(expression);
  if (error) {
    const rest = expression.slice(error.range?.start ?? 0).split('\n')[0] ?? '';
    const place = rest === '' ? 'at its end' : `at \`${rest.slice(0, 30)}\``;
    const names = 'caller (name, issuer, team, groups), claims, agent, operation, tenant and address';
    return `${error.summary}, ${place}; write a CEL expression over ${names}`;
  }
  if (type !== 'bool' && type !== 'dyn') return `gives a ${type}; write an expression that is true or false`;
  // A misspelt name after != would admit the very operation that the rule is meant to guard.
  const unknown = comparedOperations(environment.parse(expression).ast).find((it) => !OPERATION_NAMES.includes(it));
  return unknown === undefined ? undefined : `"${unknown}" is no operation; write one of ${OPERATION_NAMES.join(', ')}`;
}

/** The literals that an expression compares with `operation`. */
function comparedOperations(node: unknown): unknown[] {
  if (Array.isArray(node)) return node.flatMap(comparedOperations);
  if (!isNode(node)) return [];
  const isComparison = node.op === '==' || node.op === '!=' || node.op === 'in';
  if (!isComparison || !node.args.some(({ op, args }) => op === 'id' && args === 'operation')) {
    return comparedOperations(node.args);
  }
  const operands = node.args.flatMap((operand) => (operand.op === 'list' ? operand.args : [operand]));
  return operands.flatMap((operand) => (operand.op === 'value' ? [operand.args] : []));
}

function isNode(value: unknown): value is ASTNode {
  return typeof value === 'object' && value !== null && 'op' in value;
}
