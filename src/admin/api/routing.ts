import type { FastifyInstance, FastifySchema, FastifyTypeProvider } from 'fastify';
import { z } from 'zod';

interface ZodTypes extends FastifyTypeProvider {
  validator: z.output<this['schema']>;
  serializer: z.output<this['schema']>;
}

export type Api = ReturnType<typeof withZodSchemas>;

/** One zod schema then checks a route's input, types its handler and describes it in OpenAPI. */
export function withZodSchemas(app: FastifyInstance) {
  app.setValidatorCompiler<z.ZodObject>(({ schema }) => (input: unknown) => {
    if (typeof input !== 'object' || !input || Array.isArray(input))
      return { error: new Error('Send a JSON object, such as {}.') };
    // `?agent=&state=` is a form with nothing chosen.
    const result = schema.safeParse(Object.fromEntries(Object.entries(input).filter(([, value]) => value !== '')));
    return result.success ? { value: result.data } : { error: new Error(describe(result.error, schema)) };
  });
  app.setSerializerCompiler(() => (reply) => JSON.stringify(reply));
  return app.withTypeProvider<ZodTypes>();
}

function describe({ issues }: z.ZodError, schema: z.ZodObject): string {
  const sentences = issues.map((issue) =>
    issue.code === 'unrecognized_keys'
      ? `There is no parameter ${issue.keys.join(' or ')}. Use ${Object.keys(schema.shape).join(', ')}.`
      : `${issue.path.join('.')}: ${issue.message}.`,
  );
  return sentences.join(' ');
}

/** A route's schemas as JSON Schema, for @fastify/swagger. */
export function toJsonSchemas({ params, querystring, body, response = {}, ...rest }: FastifySchema): FastifySchema {
  const convert = (schema: unknown, io: 'input' | 'output') => z.toJSONSchema(schema as z.ZodType, { io });
  const replies = Object.entries(response as object).map(([status, schema]) => [
    status,
    { description: status === '200' ? rest.summary : 'A failure', ...convert(schema, 'output') },
  ]);
  return {
    ...rest,
    ...(params ? { params: convert(params, 'input') } : {}),
    ...(querystring ? { querystring: convert(querystring, 'input') } : {}),
    ...(body ? { body: convert(body, 'input') } : {}),
    response: Object.fromEntries(replies),
  };
}

export const filter = (what: string) => z.string().max(1024).optional().describe(what);

export const flag = (what: string) => z.enum(['true', 'false']).optional().describe(`true: ${what}`);

export const pageSize = z.coerce.number().int().min(1).max(500).default(50).describe('The most items on a page.');

const problem = z.object({ error: z.string().describe('The cause, and what to do about it.') });

/** The response schemas of a route. */
export const replies = <Schema extends z.ZodType>(success: Schema) => ({ 200: success, default: problem });
