import { type ASTNode, Environment } from '@marcbachmann/cel-js';
import { messageOf } from '../util/logger.js';
import { OPERATIONS } from './call.js';
import type { Caller } from './caller.js';

/** The `operation` of a request for a card that needs a credential. */
export const GET_CARD = 'GetAgentCard';

const OPERATION_NAMES: readonly unknown[] = [...OPERATIONS, GET_CARD, '_OTHER'];

interface RuleInput {
  readonly caller?: Caller;
  readonly claims?: Record<string, unknown>;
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
  const patterns = nodesUnder(environment.parse(expression).ast).flatMap((node) =>
    node.op === 'rcall' && node.args[0] === 'matches' ? literalsOf(node.args[2]) : [],
  );
  for (const pattern of patterns) {
    try {
      new RegExp(pattern);
    } catch (error) {
      return `${messageOf(error)}; mend the pattern of matches()`;
    }
  }
  // A misspelt name after != would admit the very operation that the rule is meant to refuse.
  const unknown = comparedWith(expression, 'operation').find((it) => !OPERATION_NAMES.includes(it));
  return unknown === undefined ? undefined : `"${unknown}" is no operation; write one of ${OPERATION_NAMES.join(', ')}`;
}

/** Whether the rule has any use for the caller's identity. */
export function readsCaller(expression: string): boolean {
  return nodesUnder(environment.parse(expression).ast).some(
    ({ op, args }) => op === 'id' && (args === 'caller' || args === 'claims'),
  );
}

/** The strings that a rule compares with a variable such as `caller.name`, or with the items of `caller.groups`. */
export function comparedWith(expression: string, variable: string): string[] {
  const compared = (root: unknown, name: string): string[] =>
    nodesUnder(name && root).flatMap((node) => {
      // A macro, as in caller.groups.exists(group, group == "ops").
      if (node.op === 'rcall' && pathOf(node.args[1]) === name) return compared(node.args[2], pathOf(node.args[2][0]));
      const isComparison = node.op === '==' || node.op === '!=' || node.op === 'in';
      return isComparison && node.args.some((operand) => pathOf(operand) === name) ? literalsOf(node.args) : [];
    });
  return compared(environment.parse(expression).ast, variable);
}

function literalsOf(nodes: readonly ASTNode[]): string[] {
  return nodes.flatMap(({ op, args }) => {
    if (op === 'list') return literalsOf(args);
    return op === 'value' && typeof args === 'string' ? args : [];
  });
}

/** Such as `caller.name`. Empty for anything but a variable or its field. */
function pathOf(node: ASTNode | undefined): string {
  if (node?.op === '.') return `${pathOf(node.args[0])}.${node.args[1]}`;
  return node?.op === 'id' ? node.args : '';
}

function nodesUnder(value: unknown): ASTNode[] {
  if (Array.isArray(value)) return value.flatMap(nodesUnder);
  return isNode(value) ? [value, ...nodesUnder(value.args)] : [];
}

function isNode(value: unknown): value is ASTNode {
  return typeof value === 'object' && value !== null && 'op' in value;
}
