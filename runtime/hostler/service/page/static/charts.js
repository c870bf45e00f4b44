// Lines over time. A live chart's times are Unix times, and a report's are seconds from its start.

const CHART_HEIGHT = 130;
const LIVE_SPAN_S = 30;

class Charts {
  plots = new Map();
  charts = [];

  constructor(container) {
    this.container = container;
    new ResizeObserver(() => this.fit()).observe(container);
  }

  show(charts) {
    this.charts = charts;
    for (const chart of charts) {
      const data = [chart.times_s, ...Object.values(chart.series)];
      if (!this.plots.has(chart.title)) this.plots.set(chart.title, this.plot(chart));
      this.plots.get(chart.title).setData(data);
    }
    this.fit();
  }

  fit() {
    for (const plot of this.plots.values()) {
      const width = plot.root.parentElement.clientWidth;
      if (width && width !== plot.width) plot.setSize({ width, height: CHART_HEIGHT });
    }
  }

  repaint() {
    for (const plot of this.plots.values()) plot.destroy();
    this.plots.clear();
    fill(this.container);
    this.show(this.charts);
  }

  plot(chart) {
    const holder = el("div");
    this.container.append(el("section.card", el("h2", chart.title, el("span.dim", ` · ${chart.unit}`)), holder));
    const [unit, lengthS] = timeUnit(chart.times_s.at(-1));
    const time = source.live ? clockTime : (seconds) => `${number(seconds / lengthS)} ${unit}`;
    const axis = {
      stroke: cssColour("dim"),
      font: `11px ${getComputedStyle(document.body).fontFamily}`,
      grid: { stroke: cssColour("soft"), width: 1 },
      ticks: { show: false },
    };
    const steps = source.live ? [5, 10, 15, 30, 60, 120, 300] : ROUND_STEPS.map((step) => step * lengthS);
    const isCount = chart.unit === "pods" || chart.unit === "messages";
    const lines = Object.keys(chart.series).map((label, index, all) => ({
      label,
      stroke: cssColour(`series-${index % 7}`),
      fill: all.length === 1 ? `${cssColour("series-0")}22` : undefined,
      width: 1.5,
      spanGaps: true,
      points: { show: (plot) => plot.data[index + 1].filter((value) => value !== null).length < 5 },
      // Away from the pointer, a live legend shows the latest values.
      value: (plot, value, series, at) => {
        const shown = at === null && source.live ? plot.data[series]?.at(-1) : value;
        return shown === null || shown === undefined ? "" : number(shown);
      },
    }));
    const options = {
      width: holder.clientWidth,
      height: CHART_HEIGHT,
      padding: [8, 22, 0, 0],
      cursor: { y: false, drag: { x: false }, sync: { key: "charts" } },
      legend: { markers: { width: 0, fill: (plot, series) => plot.series[series].stroke() } },
      scales: {
        x: { time: false, range: (_, min, max) => [source.live ? Math.min(min, max - LIVE_SPAN_S) : 0, max] },
        y: { range: (_, min, max) => [0, 1.1 * max || 1] },
      },
      axes: [
        { ...axis, size: 22, space: 80, incrs: steps, values: (_, ticks) => ticks.map(time) },
        {
          ...axis,
          size: 50,
          space: 26,
          incrs: ROUND_STEPS.filter((step) => !isCount || step >= 1),
          values: (_, ticks) => ticks.map(number),
        },
      ],
      series: [{ class: "time", label: "at", value: (_, at) => (at === null ? "" : time(at)) }, ...lines],
    };
    return new uPlot(options, [[], ...lines.map(() => [])], holder);
  }
}

const ROUND_STEPS = Array.from({ length: 36 }, (_, n) => +`${[1, 2, 5][n % 3]}e${Math.floor(n / 3) - 3}`);
const timeUnit = (spanS) => TIME_UNITS.slice(0, 3).find(([, s]) => spanS >= 3 * s) ?? ["s", 1];
