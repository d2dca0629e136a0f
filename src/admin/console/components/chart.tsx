import { useEffect, useRef } from 'preact/hooks';
import uPlot from 'uplot';
import type { TrafficFigures, TrafficWindow } from '../../api/schemas/agent.js';
import { useGateway } from '../live.js';
import { colorOf, onThemeChange } from '../theme.js';

export interface Series {
  /** The name of a CSS variable. */
  readonly color: string;
  readonly shape: 'bars' | 'line';
  readonly value: (step: TrafficFigures) => number | null;
}

interface ChartProps {
  steps: readonly TrafficFigures[];
  /** Later ones are drawn over earlier ones. The same array on every render. */
  series: readonly Series[];
  label: string;
  /** Called with the step under the pointer, and with nothing when it leaves. */
  onPoint?: (step: number | undefined) => void;
}

/** The whole minutes in which the gateway has run, so that its first calls are not squeezed into a chart's corner. */
export function useUptimeWindow({
  steps,
  from,
  stepMs,
}: TrafficWindow): Pick<TrafficWindow, 'steps' | 'from'> & { minutes: number } {
  const { startedAt } = useGateway();
  const end = from + steps.length * stepMs;
  const minutes = Math.max(1, Math.ceil((end - Math.max(from, startedAt)) / 60_000));
  return { minutes, from: end - minutes * 60_000, steps: steps.slice((-minutes * 60_000) / stepMs) };
}

/** A single value makes no line, so the first few are marked. */
const isSparse = ({ data }: uPlot, series: number) =>
  Array.from(data[series] ?? []).filter((value) => value !== null).length < 5;

function drawingOf({ color, shape }: Series): uPlot.Series {
  const paint = () => colorOf(color);
  return shape === 'bars'
    ? { fill: paint, width: 0, paths: uPlot.paths.bars?.({ size: [0.72] }), points: { show: false } }
    : { stroke: paint, width: 1.5, spanGaps: true, points: { show: isSparse, size: 4, width: 0, fill: paint } };
}

/** A small chart of the traffic window, as large as CSS makes it. */
export function Chart({ steps, series, label, onPoint }: ChartProps) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);

  useEffect(() => {
    const element = box.current;
    if (!element) return;
    const size = () => ({ width: element.clientWidth, height: element.clientHeight });
    const options: uPlot.Options = {
      ...size(),
      padding: [3, 0, series[0]?.shape === 'line' ? 2 : 0, 0],
      legend: { show: false },
      axes: [{ show: false }, { show: false }],
      cursor: { show: Boolean(onPoint), y: false, points: { show: false }, drag: { x: false } },
      scales: {
        x: { time: false, range: (_plot, first, last) => [first - 0.5, last + 0.5] },
        y: { range: (_plot, _least, most) => [0, Math.max(most ?? 0, 2)] },
      },
      series: [{}, ...series.map(drawingOf)],
      hooks: { setCursor: [({ cursor }) => onPoint?.(cursor.idx ?? undefined)] },
    };
    const chart = new uPlot(options, undefined, element);
    plot.current = chart;
    const resizing = new ResizeObserver(() => chart.setSize(size()));
    resizing.observe(element);
    const stopListening = onThemeChange(() => chart.redraw());
    return () => {
      stopListening();
      resizing.disconnect();
      chart.destroy();
    };
  }, [series, onPoint]);

  useEffect(() => {
    plot.current?.setData([steps.map((_step, nth) => nth), ...series.map(({ value }) => steps.map(value))]);
  }, [steps, series]);

  return <div ref={box} class="chart" role="img" aria-label={label} />;
}
