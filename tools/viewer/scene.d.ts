// What the viewer's modules pass to each other.

type Content = Node | string | null | undefined | false;

/** One device of one process, which is what the page shows at a time. */
interface Scene {
  process: Process;
  name: string;
  device: Device | undefined;
  past: Past | null;
  /** The failure that the page leads with. */
  oom: Oom | undefined;
  /** The words of the search, in lower case. */
  terms: string[];
  /** By section. Each applies `terms`, and says what it found, or nothing. */
  searchers: Map<string, () => string>;
  /** Each is told of the moment that the reader picks. */
  followers: ((moment: Moment) => void)[];
}

/** A device's charts, unpacked. */
interface Past {
  charts: Charts;
  chart: DeviceChart;
  outline: Series;
  detail: Series;
  /** For each moment of the outline. */
  totals: Float64Array;
  peak: number;
}

interface Series {
  packed: PackedSeries;
  times: Float64Array;
  events: Float64Array;
  keys: Uint32Array;
  /** Where each moment's changes end. */
  ends: Uint32Array;
}

interface Moment {
  time: number;
  /** Otherwise it is the nearest to the one asked for. */
  isExact: boolean;
  shares: Share[];
  /** What only a sample tells of. */
  unlisted: number;
}

/** One stripe of the timeline, with its size at each moment of the outline. */
interface Layer {
  name: string;
  fill: string;
  values: Float64Array;
}

/** The timeline's horizontal measure, which is time or the count of events. */
interface Ruler {
  name: string;
  /** Of each moment of the outline. */
  places: Float64Array;
  /** From the first moment to the end of the recording. */
  whole: d3.Span;
  place(time: number): number;
  ticks(span: d3.Span, count: number): { values: number[]; label(value: number): string };
}

/** What the timeline draws on. */
interface Canvas {
  scene: Scene;
  past: Past;
  ruler: Ruler;
  x: d3.Scale;
  y: d3.Scale;
  /** The height of the layers that are shown, at each moment. */
  heights: Float64Array;
  /** Whether every layer is. */
  isWhole: boolean;
}

/** A row of labelled stretches of time, above the chart. */
interface Strip {
  name: string;
  spans: {
    begin: number;
    end: number;
    /** The longest that fits is shown, and the first when pointed at. */
    labels: string[];
    /** How much of its height is filled, from 0 to 1. */
    share?: number;
  }[];
}
