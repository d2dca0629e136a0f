import { TASK_STATES } from '../../../model/task-state.js';
import type { TaskPage, TaskSummary } from '../../api/schemas/task.js';
import { TaskBadges } from '../components/badges.js';
import {
  AgentFilter,
  CallerFilter,
  ChoiceFilter,
  FlagFilter,
  RecentFilter,
  TextFilter,
} from '../components/filters.js';
import { Empty, Page, Pending } from '../components/layout.js';
import { CallerCell, hasFilter, List, olderPage, Row, Table, useList } from '../components/list.js';
import { ago, dateTime, duration, humanize } from '../format.js';
import { useGateway } from '../live.js';
import { linkTo, type Query } from '../route.js';

const STATES = [['', 'All states'] as const, ...TASK_STATES.map((state) => [state, humanize(state)] as const)];
const FLAGS = ['open', 'stuck', 'unobserved', 'abandoned'];

export function TasksView({ query }: { query: Query }) {
  const live = useList<TaskPage>('tasks', query);
  const { store } = useGateway();
  const page = live.data;
  const filters = (
    <>
      <TextFilter name="search" label="Search by id, state, agent or caller" query={query} />
      <AgentFilter query={query} />
      <ChoiceFilter name="state" label="State" query={query} choices={STATES} />
      <CallerFilter query={query} />
      <TextFilter name="context" label="Context id" query={query} />
      <div class="flags">
        {FLAGS.map((flag) => (
          <FlagFilter key={flag} name={flag} label={humanize(flag)} query={query} />
        ))}
        <RecentFilter query={query} />
      </div>
    </>
  );
  const source = store === 'redis' ? 'any gateway that shares this Redis' : 'the gateway';
  return (
    <Page title="Tasks" lead={`The tasks that have passed through ${source}, latest change first.`}>
      <List section="tasks" query={query} next={page?.next} filters={filters}>
        <Pending live={live} />
        {page && (page.tasks.length > 0 ? <TaskTable {...page} /> : <NoTasks query={query} next={page.next} />)}
      </List>
    </Page>
  );
}

function NoTasks({ query, next }: { query: Query; next?: string }) {
  if (next) {
    return (
      <Empty title="No match so far">
        There are more tasks than one search looks at. <a href={olderPage(query, next)}>Search older tasks</a>
      </Empty>
    );
  }
  if (hasFilter(query) || query.cursor) {
    return (
      <Empty title="No task matches">
        {(query.caller || query.context) && <p>A caller or a context must be given in full.</p>}
        <a href="#/tasks">Show all tasks</a>
      </Empty>
    );
  }
  return (
    <Empty title="No tasks yet">
      A task shows up as soon as an agent starts one. An agent that answers with a plain message starts none: see{' '}
      <a href="#/calls">Calls</a>.
    </Empty>
  );
}

/** How long a task took, or has taken so far. Nobody knows that of an abandoned one. */
export function lifetime({ startedAt, finishedAt, abandoned }: TaskSummary, now: number): string {
  return abandoned ? '–' : duration((finishedAt ?? now) - startedAt);
}

function TaskTable({ tasks, now }: TaskPage) {
  return (
    <Table name="tasks" columns={['Task', 'State', 'Agent', 'Caller']} numbers={['Duration', 'Changed']}>
      {tasks.map((task) => (
        <Row key={`${task.agent} ${task.id}`}>
          <td class="first">
            <a class="clip" href={linkTo(['tasks', task.agent, task.id])} data-row>
              {task.unnamed ? 'Blocking send' : <code>{task.id}</code>}
            </a>
          </td>
          <td class="status">
            <TaskBadges task={task} />
          </td>
          <td>{task.agent}</td>
          <CallerCell name={task.owner} />
          <td class="number">{lifetime(task, now)}</td>
          <td class="number muted last" title={dateTime(task.changedAt)}>
            {ago(task.changedAt, now)}
          </td>
        </Row>
      ))}
    </Table>
  );
}
