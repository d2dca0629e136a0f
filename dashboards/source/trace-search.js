// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Grafana fills them in
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import * as table from '@grafana/grafana-foundation-sdk/table';
import * as tempo from '@grafana/grafana-foundation-sdk/tempo';
import { layOut } from './layout.js';

const TEMPO = { type: 'tempo', uid: '${traces}' };
// Backticks, because TraceQL would read the backslashes of an escaped name inside double quotes.
const OF_AGENT = 'span.gen_ai.agent.name =~ `${agent:regex}`';
const COLUMNS = 'span.a2a.task.id, span.gen_ai.conversation.id, span.a2a.task.state, span.a2a_gateway.caller';

export const traceSearch = () =>
  layOut({
    uid: 'traces',
    title: 'Trace search',
    about: 'Finds traces in Tempo by task id, context id or agent.',
    variables: [
      new dashboard.DatasourceVariableBuilder('traces').label('Traces').type('tempo'),
      new dashboard.TextBoxVariableBuilder('task').label('Task id').defaultValue(''),
      new dashboard.TextBoxVariableBuilder('context').label('Context id').defaultValue(''),
    ],
    sections: {
      'By id': [
        [
          search('Calls on the task', 'Type a task id above.', 'span.a2a.task.id = ${task:doublequote}'),
          search(
            'Calls in the context',
            'Type a context id above.',
            'span.gen_ai.conversation.id = ${context:doublequote}',
          ),
        ],
      ],
      'By agent': [
        [search('Failures', 'Refusals, errors from the agent, and failed tasks.', `${OF_AGENT} && status = error`)],
        [search('Calls', 'Calls to the chosen agents, and their push notifications.', OF_AGENT)],
      ],
    },
  });

function search(title, about, condition) {
  const query = new tempo.DataqueryBuilder()
    .refId('A')
    .datasource(TEMPO)
    .queryType('traceql')
    // Without the hint, Tempo stops at the first matches that it comes across.
    .query(`{ ${condition} } | select(name, ${COLUMNS}, span.error.type) with (most_recent=true)`)
    .tableType(tempo.SearchTableType.Spans)
    .limit(50)
    .spss(20);
  return new table.PanelBuilder()
    .title(title)
    .description(`${about} The newest 50 traces are shown. A span id opens its trace.`)
    .datasource(TEMPO)
    .height(10)
    .withTarget(query);
}
