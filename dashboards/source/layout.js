import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import { PROMETHEUS } from './panels.js';

const TAG = 'a2a-gateway';
const GRID_WIDTH = 24;

/** The links between dashboards carry variables along, so every dashboard must take All, and several values. */
function labelVariable(name, label, series) {
  return new dashboard.QueryVariableBuilder(name)
    .label(label)
    .datasource(PROMETHEUS)
    .query(`label_values(${series}, ${name})`)
    .refresh(dashboard.VariableRefresh.OnTimeRangeChanged)
    .sort(dashboard.VariableSort.AlphabeticalAsc)
    .multi(true)
    .includeAll(true)
    .allValue('.+')
    .current({ text: 'All', value: '$__all' });
}

/** `sections` maps each row's title to its lines of panels. The panels of a line share its width equally. */
export function layOut({ uid, title, about, variables = [], sections }) {
  const builder = new dashboard.DashboardBuilder(`A2A Gateway / ${title}`)
    .uid(`a2a-gateway-${uid}`)
    .description(about)
    .tags([TAG])
    .refresh('30s')
    .time({ from: 'now-30m', to: 'now' })
    .tooltip(dashboard.DashboardCursorSync.Crosshair)
    .link(
      new dashboard.DashboardLinkBuilder('A2A Gateway')
        .type(dashboard.DashboardLinkType.Dashboards)
        .tags([TAG])
        // The SDK's default tucks the links away in a menu.
        .placement(undefined)
        .includeVars(true)
        .keepTime(true),
    )
    .variables([
      new dashboard.DatasourceVariableBuilder('datasource').label('Metrics').type('prometheus'),
      labelVariable('job', 'Job', 'a2a_gateway_build_info'),
      labelVariable('agent', 'Agent', 'a2a_gateway_tasks_started_total{job=~"$job"}'),
      ...variables,
    ]);
  let id = 0;
  for (const [name, lines] of Object.entries(sections)) {
    builder.withRow(new dashboard.RowBuilder(name).id(++id));
    for (const line of lines)
      for (const panel of line) builder.withPanel(panel.id(++id).span(GRID_WIDTH / line.length));
  }
  return builder;
}
