// The part of D3 that the viewer uses, which is alike in releases 5 to 7.

declare namespace d3 {
  type Span = [number, number];

  interface Picked {
    call<Rest extends unknown[]>(to: (picked: Picked, ...rest: Rest) => void, ...rest: Rest): this;
  }
  function select(element: Element): Picked;

  interface Scale {
    (value: number): number;
    invert(position: number): number;
    domain(): Span;
    domain(span: Span): this;
    range(): Span;
    range(span: Span): this;
    ticks(count: number): number[];
  }
  function scaleLinear(): Scale;
  function ticks(start: number, stop: number, count: number): number[];
  function bisectLeft(sorted: ArrayLike<number>, value: number): number;
  function bisectRight(sorted: ArrayLike<number>, value: number): number;

  interface Axis {
    (picked: Picked): void;
    tickValues(values: number[]): this;
    tickFormat(format: (value: number) => string): this;
    tickSize(pixels: number): this;
    tickPadding(pixels: number): this;
  }
  function axisBottom(scale: Scale): Axis;
  function axisLeft(scale: Scale): Axis;

  interface Curve {
    readonly isCurve: unique symbol;
  }
  const curveStepAfter: Curve;
  interface Shape<T> {
    (points: T[]): string | null;
    curve(curve: Curve): this;
    x(of: (point: T, index: number) => number): this;
    y(of: (point: T, index: number) => number): this;
    y0(of: (point: T, index: number) => number): this;
    y1(of: (point: T, index: number) => number): this;
  }
  function area<T>(): Shape<T>;
  function line<T>(): Shape<T>;

  interface Brush {
    (picked: Picked): void;
    extent(corners: [Span, Span]): this;
    on(type: "end", listener: () => void): this;
    move(picked: Picked, to: Span | null): void;
  }
  function brushX(): Brush;
  function brushSelection(element: Element): Span | null;

  interface Tree<T> {
    data: T;
    depth: number;
    height: number;
    value: number;
    parent: Tree<T> | null;
    children?: Tree<T>[];
    x0: number; // These two are set by partition().
    x1: number;
    sum(of: (data: T) => number): this;
    sort(order: (a: Tree<T>, b: Tree<T>) => number): this;
    ancestors(): Tree<T>[];
    descendants(): Tree<T>[];
  }
  function hierarchy<T>(root: T, children: (data: T) => T[]): Tree<T>;
  function partition<T>(): (root: Tree<T>) => Tree<T>;
}
