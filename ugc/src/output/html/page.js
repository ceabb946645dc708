// Lays the page out: the findings first, and then the evidence for them.

function header() {
  const hint =
    'Drag across a chart to zoom. On the keyboard, ← and → go from point to point, ' +
    '+ and − zoom, and Shift with an arrow moves the period.';
  return element(
    'header',
    element('h1', 'Garbage collection report'),
    element('p', `${periodName(whole)} · ${duration(lengthOf(whole))} · ugc ${page.version}`),
    element('p.hint', hint),
  );
}

function layOut() {
  if (page.services.length === 0)
    return [element('h1', 'No process was traced, or its recording is faulty')];
  const stops = page.services.map(unpackStops);
  const services = page.services.map((section, at) => service(section, stops[at], at));
  // They are in order, worst first. No table of healthy services comes before a sick one.
  const sick = Math.max(page.services.filter((section) => section.has_alarm).length, 1);
  return [
    header(),
    periodBar(),
    element(
      'section.findings',
      element('h2', 'Findings', wholeTraceTag()),
      findingList(page.findings),
    ),
    ...services.slice(0, sick),
    element(
      'section.worst',
      element('h2', 'The worst pauses and stalls', periodTag()),
      following('div', () => worstTable(stops)),
    ),
    ...(services.length > 1 ? [overview()] : []),
    ...services.slice(sick),
  ];
}

/**
 * A canvas keeps its colours and its width, so the charts are drawn anew for the paper.
 * @param {boolean} isPrinting
 */
function redraw(isPrinting) {
  document.documentElement.classList.toggle('printing', isPrinting);
  drawCharts();
}

byId('main').append(...layOut());
drawCharts();
addEventListener('popstate', showAddressedPeriod);
// A phone changes the window's height whenever it scrolls.
addEventListener('resize', () => {
  if (charts.some(({ plot, holder }) => plot && plot.width !== holder.clientWidth)) drawCharts();
});
addEventListener('beforeprint', () => redraw(true));
addEventListener('afterprint', () => redraw(false));
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', drawCharts);
