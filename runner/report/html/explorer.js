// Draws the views of explorer.py. Plotly's legend hides a series on a click.
(async () => {
  const text = id => document.getElementById(id).textContent;
  const packed = Uint8Array.from(atob(text("plotly")), letter => letter.charCodeAt(0));
  const source = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(source).text();
  document.head.append(script);

  const views = JSON.parse(text("views"));
  const plot = document.getElementById("plot");
  const form = document.getElementById("choice");
  const symbols = {
    o: "circle", s: "square", D: "diamond", P: "cross", X: "x", "*": "star", h: "hexagon",
    p: "pentagon", d: "diamond-tall", "^": "triangle-up", v: "triangle-down",
    "<": "triangle-left", ">": "triangle-right",
  };
  const units = [["s", 1], ["ms", 1e-3], ["µs", 1e-6], ["ns", 1e-9]];
  const number = value => Number(value.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 9 });
  const time = seconds => {
    const [unit, scale] = units.find(([, scale]) => seconds >= 0.9995 * scale) ?? units.at(-1);
    return `${number(seconds / scale)} ${unit}`;
  };

  function traces(view, series, index, asRate) {
    const [color, marker] = series.look;
    const y = times => times.map((t, at) => (asRate ? (series.rate[at] * series.time[at]) / t : t));
    const band = {
      x: [...series.x, ...[...series.x].reverse()], y: [...y(series.low), ...y(series.high).reverse()],
      mode: "none", fill: "toself", fillcolor: `${color}26`, hoverinfo: "skip", showlegend: false,
    };
    const labels = series.x.map((size, at) => [
      `<b>${series.name}</b>`,
      `${view.sizes[size]}: ${time(series.time[at])}` + (view.rate ? `, ${number(series.rate[at])} GB/s` : ""),
      ...series.spread[at],
    ].join("<br>"));
    const line = {
      x: series.x, y: y(series.time), name: series.name, hovertext: labels, hoverinfo: "text",
      mode: "lines+markers", line: { color }, marker: { symbol: symbols[marker], size: 8 },
    };
    return [band, line].map((trace, part) => ({ ...trace, legendgroup: `${index}`, uid: `s${index}-${part}` }));
  }

  function draw() {
    const view = views[form.elements.view.value];
    form.elements.measure[0].disabled = !view.rate;
    if (!view.rate) form.elements.measure.value = "time";
    const asRate = form.elements.measure.value === "rate";
    const sizes = Object.keys(view.sizes).map(Number).sort((a, b) => a - b);
    const step = Math.ceil((sizes.length * 75) / plot.clientWidth);
    const ticks = sizes.filter((_, at) => at % step === 0);
    const times = view.series.flatMap(series => series.time);
    const steps = Math.max(...times) / Math.min(...times) < 100 ? [1, 2, 5] : [1];
    const decades = Array.from({ length: 14 }, (_, power) => steps.map(by => by * 10 ** (power - 9))).flat();
    const narrow = Math.max(...times) / Math.min(...times) < 5;
    const timeAxis = narrow
      ? { type: "linear", rangemode: "tozero", ticksuffix: "s", exponentformat: "SI", minexponent: 0 }
      : { type: "log", tickvals: decades, ticktext: decades.map(time) };
    const axis = title => ({ title: { text: title, standoff: 8 }, automargin: true, zeroline: false });
    Plotly.react(plot, view.series.flatMap((series, index) => traces(view, series, index, asRate)), {
      xaxis: { ...axis(view.x), type: "log", tickvals: ticks, ticktext: ticks.map(size => view.sizes[size]) },
      yaxis: asRate ? { ...axis(view.rate), type: "linear", rangemode: "tozero" } : { ...axis("Time per call"), ...timeAxis },
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", tracegroupgap: 0, uirevision: view.name },
      margin: { l: 10, r: 10, t: 10, b: 10 },
      font: { family: "system-ui, sans-serif", size: 13 },
      hovermode: "closest",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
    }, { displayModeBar: false, responsive: true, showTips: false });
  }

  form.addEventListener("change", draw);
  draw();
})();
