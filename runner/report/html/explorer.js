// Draws the views of explorer.py. plotly.js only paints: the legend, the values and the zoom are
// here, so that a mouse, a finger and a keyboard can all do the same.
(async () => {
  const byId = id => document.getElementById(id);
  const packed = Uint8Array.from(atob(byId("plotly").textContent), letter => letter.charCodeAt(0));
  const source = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(source).text();
  document.head.append(script);

  const views = JSON.parse(byId("views").textContent);
  const form = byId("choice"), chart = byId("chart"), plot = byId("plot"), legend = byId("legend");
  const MARKERS = { // matplotlib's name: plotly's name, and a letter of that shape
    o: ["circle", "●"], s: ["square", "■"], D: ["diamond", "◆"], P: ["cross", "✚"], X: ["x", "✖"],
    "*": ["star", "★"], h: ["hexagon", "⬢"], p: ["pentagon", "⬟"], d: ["diamond-tall", "⧫"],
    H: ["hexagon2", "⬣"], 8: ["octagon", "⯃"],
    "^": ["triangle-up", "▲"], v: ["triangle-down", "▼"], "<": ["triangle-left", "◀"], ">": ["triangle-right", "▶"],
  };
  const TIME_UNITS = [["s", 1], ["ms", 1e-3], ["µs", 1e-6], ["ns", 1e-9]];
  // Pixels.
  const MARGIN = { l: 66, r: 4, t: 8, b: 48 };
  const LETTER_WIDTH = 8;
  const LEAST_DRAG = 12;

  let view;
  let labelWidth; // of the view's longest size
  let hidden; // the series that are switched off
  let first, last; // the sizes in sight, as places in view.sizes
  let chosen; // the place of the size whose values the legend gives

  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  const showsRate = () => form.elements.measure.value === "rate";
  const isZoomed = () => last - first < view.sizes.length - 1;
  const placesInSight = () => Array.from({ length: last - first + 1 }, (_, step) => first + step);

  // The axes

  const inset = () => labelWidth / 2; // between an end of the x axis and the nearest size
  const logSize = place => Math.log10(view.sizes[place]);
  const pixelsPerDecade = () => (chart.clientWidth - MARGIN.l - MARGIN.r - 2 * inset()) / (logSize(last) - logSize(first));
  const pixelOf = place => MARGIN.l + inset() + (logSize(place) - logSize(first)) * pixelsPerDecade();

  function placeNearest(pixel) {
    const distance = place => Math.abs(pixelOf(place) - pixel);
    return placesInSight().reduce((best, place) => (distance(place) < distance(best) ? place : best));
  }

  function xAxis() {
    const ticks = [];
    for (const place of placesInSight()) {
      if (!ticks.length || pixelOf(place) - pixelOf(ticks.at(-1)) >= labelWidth + LETTER_WIDTH) ticks.push(place);
    }
    const room = inset() / pixelsPerDecade();
    return {
      title: { text: view.x, standoff: 8 }, type: "log", range: [logSize(first) - room, logSize(last) + room],
      tickvals: ticks.map(place => view.sizes[place]), ticktext: ticks.map(place => view.labels[place]), tickangle: 0,
    };
  }

  // Returns the height at which a point would stand if it had taken this time.
  const height = (point, time) => (showsRate() ? (point.rate * point.time) / time : time);

  function heightsInSight() {
    const pointsOf = list => list.flatMap(series => series.points).filter(({ place }) => first <= place && place <= last);
    const shown = pointsOf(view.series.filter(series => !hidden.has(series)));
    const points = shown.length ? shown : pointsOf(view.series);
    return points.flatMap(point => [point.low, point.time, point.high].map(time => height(point, time)));
  }

  function timeText(seconds) {
    const [unit, length] = TIME_UNITS.find(([, length]) => seconds >= 0.9995 * length) ?? TIME_UNITS.at(-1);
    return seconds ? `${Number((seconds / length).toPrecision(4))} ${unit}` : "0";
  }

  // Returns 1, 2 and 5 times each power of ten, or with `factors` of [1] the powers alone.
  function roundNumbers(factors) {
    return Array.from({ length: 25 }, (_, power) => factors.map(factor => factor * 10 ** (power - 15))).flat();
  }

  // The axis fits what is in sight. A linear one starts at 0 until the reader zooms in.
  function yAxis() {
    const heights = heightsInSight().filter(value => value > 0);
    const least = Math.min(...heights), most = Math.max(...heights);
    const title = { text: showsRate() ? view.rate : "Time per call", standoff: 4 };
    const text = showsRate() ? value => `${Number(value.toPrecision(4))}` : timeText;
    if (!showsRate() && most / least >= 5) {
      const tickvals = roundNumbers(most / least < 100 ? [1, 2, 5] : [1]);
      const room = 0.05 * Math.log10(most / least);
      return { title, type: "log", range: [Math.log10(least) - room, Math.log10(most) + room], tickvals, ticktext: tickvals.map(text) };
    }
    const room = Math.max(0.06 * (isZoomed() ? most - least : most), 0.02 * most);
    const bottom = isZoomed() ? Math.max(0, least - room) : 0, top = most + room;
    const step = roundNumbers([1, 2, 5]).find(step => (top - bottom) / step <= 8);
    const tickvals = Array.from({ length: 9 }, (_, count) => (Math.ceil(bottom / step) + count) * step);
    return { title, type: "linear", range: [bottom, top], tickvals, ticktext: tickvals.map(text) };
  }

  // Drawing

  function traces({ points, look: [color, marker, dash] }) {
    const x = points.map(point => view.sizes[point.place]);
    const y = key => points.map(point => height(point, point[key]));
    if (!marker && dash !== "solid") return [{ x, y: y("time"), mode: "lines", line: { color, dash, width: 1.5 } }];
    if (!marker) return [{ x, y: y("time"), mode: "lines", line: { color, width: 8 }, opacity: 0.3 }];
    const band = {
      x: [...x, ...[...x].reverse()], y: [...y("low"), ...y("high").reverse()],
      mode: "none", fill: "toself", fillcolor: `${color}26`,
    };
    return [band, { x, y: y("time"), mode: "lines+markers", line: { color, dash }, marker: { symbol: MARKERS[marker][0], size: 8 } }];
  }

  function draw() {
    const publishedFirst = (a, b) => Boolean(a.look[1]) - Boolean(b.look[1]);
    Plotly.react(plot, view.series.filter(series => !hidden.has(series)).sort(publishedFirst).flatMap(traces), {
      xaxis: xAxis(), yaxis: { ...yAxis(), zeroline: false },
      width: chart.clientWidth, height: chart.clientHeight, margin: MARGIN,
      showlegend: false, font: { family: "system-ui, sans-serif", size: 12 },
    }, { staticPlot: true });
    // A button that is `disabled` would drop the keyboard's focus.
    form.elements.zoomIn.ariaDisabled = last - first === 1;
    form.elements.zoomOut.ariaDisabled = form.elements.whole.ariaDisabled = !isZoomed();
    choose(chosen);
  }

  function choose(place) {
    chosen = clamp(place, first, last);
    byId("cursor").style.left = `${pixelOf(chosen)}px`;
    byId("size").textContent = view.labels[chosen];
    const spoken = [view.labels[chosen]];
    view.series.forEach((series, row) => {
      const point = series.points.find(point => point.place === chosen);
      const values = point?.values ?? "no value";
      legend.children[row].querySelector(".values").textContent = values;
      legend.children[row].querySelector(".note").textContent = point?.spread ?? "";
      if (!hidden.has(series)) spoken.push(`${series.name}: ${values}`);
    });
    chart.ariaValueMax = view.sizes.length - 1;
    chart.ariaValueNow = chosen;
    chart.ariaValueText = spoken.join(". ");
  }

  function legendEntry(series) {
    const entry = byId("legend-entry").content.cloneNode(true);
    const [color, marker, dash] = series.look;
    const stroke = dash === "solid" ? "▬" : "╌";
    entry.querySelector(".marker").textContent = marker ? `${MARKERS[marker][1]}\ufe0e` : stroke; // FE0E: no emoji
    entry.querySelector(".marker").style.color = color;
    entry.querySelector(".name").textContent = series.name;
    entry.querySelector("input").addEventListener("change", event => {
      if (event.target.checked) hidden.delete(series);
      else hidden.add(series);
      draw();
    });
    return entry;
  }

  function openView() {
    view = views[form.elements.view.value];
    form.elements.measure[0].disabled = !view.rate;
    if (!view.rate) form.elements.measure.value = "time";
    labelWidth = LETTER_WIDTH * Math.max(...view.labels.map(label => label.length));
    hidden = new Set();
    byId("credit").textContent = view.credit;
    legend.replaceChildren(...view.series.map(legendEntry));
    chosen = view.sizes.length - 1;
    showAll();
  }

  // Zooming. Two measured sizes always stay in sight, so each axis always has numbers.

  function show(start, steps) {
    const end = view.sizes.length - 1;
    steps = clamp(steps, 1, end);
    first = clamp(start, 0, end - steps);
    last = first + steps;
    draw();
  }

  const showAll = () => show(0, Infinity);
  const showAround = (place, steps) => show(Math.ceil(place - steps / 2), steps);
  const zoomIn = () => showAround(chosen, Math.floor((last - first) / 2));
  const zoomOut = () => showAround(chosen, 2 * (last - first) + 1);

  // Chooses a size, and moves along the axis if that size is out of sight.
  function goTo(place) {
    chosen = clamp(place, 0, view.sizes.length - 1);
    if (chosen < first) show(chosen, last - first);
    else if (chosen > last) show(chosen - (last - first), last - first);
    else choose(chosen);
  }

  // The keyboard

  const KEYS = {
    ArrowLeft: () => goTo(chosen - 1), ArrowRight: () => goTo(chosen + 1), Home: () => goTo(0), End: () => goTo(Infinity),
    "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: showAll, Escape: showAll,
  };
  chart.addEventListener("keydown", event => {
    if (event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
    event.preventDefault();
    KEYS[event.key]();
  });

  // The mouse and fingers. page.css leaves upward swipes to the browser, which scrolls the page.

  const pressed = new Map(); // where each pointer that is down stands
  let dragStart = null; // the mouse's pixel when its button went down
  let pinch = null; // how things stood when the second finger went down
  const pixelAt = event => event.clientX - chart.getBoundingClientRect().left;
  const fingersApart = () => {
    const [one, other] = pressed.values();
    return Math.max(Math.hypot(one.x - other.x, one.y - other.y), 1);
  };

  function markDrag(from, to) {
    Object.assign(byId("dragged").style, { left: `${Math.min(from, to)}px`, width: `${Math.abs(to - from)}px` });
  }

  function release(event) {
    pressed.delete(event.pointerId);
    dragStart = pinch = null;
    markDrag(0, 0);
  }

  chart.addEventListener("pointerdown", event => {
    if (event.button !== 0) return;
    chart.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, { x: pixelAt(event), y: event.clientY });
    if (event.pointerType === "mouse") dragStart = pixelAt(event);
    if (pressed.size === 2) {
      const [one, other] = pressed.values();
      pinch = { apart: fingersApart(), steps: last - first, middle: placeNearest((one.x + other.x) / 2) };
    }
    choose(pinch ? pinch.middle : placeNearest(pixelAt(event)));
  });
  chart.addEventListener("pointermove", event => {
    const pixel = clamp(pixelAt(event), 0, chart.clientWidth);
    if (pressed.has(event.pointerId)) pressed.set(event.pointerId, { x: pixel, y: event.clientY });
    if (pinch) {
      const steps = clamp(Math.round((pinch.steps * pinch.apart) / fingersApart()), 1, view.sizes.length - 1);
      if (steps !== last - first) showAround(pinch.middle, steps);
      return;
    }
    if (dragStart !== null) markDrag(dragStart, pixel);
    choose(placeNearest(pixel));
  });
  chart.addEventListener("pointerup", event => {
    if (dragStart !== null && Math.abs(pixelAt(event) - dragStart) >= LEAST_DRAG) {
      const ends = [dragStart, pixelAt(event)].map(placeNearest);
      show(Math.min(...ends), Math.abs(ends[1] - ends[0]));
    }
    release(event);
  });
  chart.addEventListener("pointercancel", release);
  chart.addEventListener("dblclick", showAll);

  form.elements.zoomIn.addEventListener("click", zoomIn);
  form.elements.zoomOut.addEventListener("click", zoomOut);
  form.elements.whole.addEventListener("click", showAll);
  form.addEventListener("change", event => (event.target.name === "view" ? openView() : draw()));
  openView();
  new ResizeObserver(draw).observe(chart);
})();
