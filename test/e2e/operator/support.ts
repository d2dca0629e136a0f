/** The part of a config that lets a test act with no token. */
export const LOCAL_OPERATOR = { admin: { operators: ['(local)'] } };

/** An action's status and answer. */
export async function act({ adminUrl }, path, body = {}, headers = {}) {
  const response = await fetch(`${adminUrl}/api${path}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  });
  return { status: response.status, ...(await response.json()) };
}

export const bearer = (token) => ({ authorization: `Bearer ${token}` });

export const audited = async (site, query = '', headers = {}) =>
  (await site.admin(`/api/audit?${query}`, { headers })).records;
