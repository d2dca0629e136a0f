// Apart from the schemas, so that the console's bundle needs no zod.

export const AGENTS_PER_PAGE = 20;
/** Of sources and of keys. */
export const CONFIG_PAGE_SIZE = 50;
