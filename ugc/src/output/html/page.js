// Lays the page out: the findings first, and then the evidence for them.
/* global page, byId, element, duration, size, percent, growth, count, seconds, moment */
/* global timeLeft, stopsChart, heapChart, distributionChart, drawCharts, zoomTo, whole */

/** @param {Summary} summary */
const nameOf = ({ service, pid }) => (pid === undefined ? service : `${service} (${pid})`);

/** @type {(summary: Summary) => Pick<Kind, 'count'> & Partial<Kind>} */
const pausesOf = (summary) => summary.all_pauses || { count: 0 };

/** @type {(text: string, section: number | null) => HTMLElement | string} */
function link(text, section) {
  if (section === null) return text;
  return Object.assign(element('a', text), { href: `#service-${section}` });
}

/**
 * @param {string[]} titles those that start with `>` head a column of figures
 * @param {(Node | string)[][]} rows
 */
function table(titles, rows) {
  /** @type {(tag: string, cells: (Node | string)[]) => HTMLElement} */
  const row = (tag, cells) =>
    element(
      'tr',
      ...cells.map((cell, at) => element(titles[at][0] === '>' ? `${tag}.figure` : tag, cell)),
    );
  const head = element(
    'thead',
    row(
      'th',
      titles.map((title) => title.replace('>', '')),
    ),
  );
  return element(
    'div.table',
    element('table', head, element('tbody', ...rows.map((cells) => row('td', cells)))),
  );
}

/** @param {Summary} s */
function memoryOf(s) {
  return s.live_last_bytes !== undefined || s.rss_first_bytes === undefined
    ? {
        name: 'Live heap',
        bytes: size(s.live_last_bytes),
        rate: growth(s.live_bytes_per_second),
        note: '',
      }
    : {
        name: 'Resident',
        bytes: size(s.rss_bytes),
        rate: growth(s.rss_bytes_per_second),
        note: ' resident',
      };
}

function header() {
  const starts = page.services.map(({ summary }) => summary.start_ns);
  const ends = page.services.map(({ summary }) => summary.start_ns + summary.elapsed_ns);
  const [start, end] = [Math.min(...starts), Math.max(...ends)];
  const zone = page.clock.length === 0 ? '' : ' UTC';
  const span = `${moment(start)} to ${moment(end)}${zone} · ${duration(end - start)}`;
  const reset = element('button', 'Reset zoom');
  reset.addEventListener('click', () => zoomTo(whole));
  const line = element('p', `${span} · ugc ${page.version}`);
  return element('header', element('h1', 'Garbage collection report'), line, reset);
}

function findings() {
  const items = page.services.flatMap(({ summary }, index) =>
    summary.findings.map(({ name, alarm, text, advice, next_step: step }) => {
      const tone = alarm ? 'alarm' : name === 'nothing-wrong' ? 'clear' : 'remark';
      const who = element('b', link(nameOf(summary), index));
      const said = element('span', who, ': ', text);
      if (advice) said.append(element('code.advice', advice.setting));
      if (step) said.append(element('code.advice', step));
      return element(`li.${tone}`, element('span.tag', name), said);
    }),
  );
  return element('section.findings', element('h2', 'Findings'), element('ul', ...items));
}

function overview() {
  const rows = page.services.map(({ summary: s, longest_ns: longest }, index) => {
    const memory = memoryOf(s);
    return [
      link(nameOf(s), index),
      s.language,
      count(s.processes || 1),
      count(pausesOf(s).count),
      percent(s.collector_cpu_fraction),
      percent(s.stopped_fraction),
      duration(pausesOf(s).p99_ns),
      duration(longest),
      duration(s.thread_stalled_ns || undefined),
      memory.bytes + memory.note,
      memory.rate,
    ];
  });
  const titles = ['Service', 'Runtime', '>Processes', '>Pauses', '>CPU in GC', '>Stopped'];
  const omitted = page.omitted
    ? `${count(page.omitted)} more, which lost less time, are left out.`
    : '';
  return element(
    'section.overview',
    element('h2', 'Services, worst first'),
    table([...titles, '>p99', '>Worst', '>Threads stalled', '>Live heap', '>Trend'], rows),
    element('p.note', omitted),
  );
}

function worst() {
  const rows = page.worst.map(({ start_ns: start, duration_ns: length, ...stop }) => {
    const when = element('span.when', link(moment(start), stop.section));
    const margin = Math.max(length * 10, 5e8);
    when.addEventListener('click', () =>
      zoomTo({ min: seconds(start - margin), max: seconds(start + length + margin) }),
    );
    const cause = stop.causes.join(' · ') || 'not recorded';
    return [
      element('b', duration(length)),
      when,
      `${stop.service} (${stop.pid})`,
      stop.what,
      cause,
    ];
  });
  const titles = ['>Length', 'Began', 'Service', 'What', 'Cause'];
  return element(
    'section.worst',
    element('h2', 'The worst pauses and stalls'),
    table(titles, rows),
  );
}

/** @param {Section} section */
function tiles({ summary: s, longest_ns: longest }) {
  const [memory, pauses] = [memoryOf(s), pausesOf(s)];
  const perSecond = (/** @type {number} */ amount) => amount / Math.max(s.elapsed_ns / 1e9, 1e-9);
  const all = [
    ['Time stopped', percent(s.stopped_fraction), `${duration(s.stopped_ns)} in all`],
    ['Pauses', count(pauses.count), `${perSecond(pauses.count).toFixed(1)} a second`],
    ['Median pause', duration(pauses.median_ns), `p99 ${duration(pauses.p99_ns)}`],
    [
      'Worst stop',
      duration(longest),
      s.thread_stalled_ns ? `threads stalled ${duration(s.thread_stalled_ns)}` : '',
    ],
    [memory.name, memory.bytes, memory.bytes === '–' ? 'not seen in this time' : memory.rate],
  ];
  if (s.collector_cpu_fraction !== undefined) {
    const used = `${duration(s.collector_cpu_ns)} in all`;
    all.unshift(['CPU in GC', percent(s.collector_cpu_fraction), used]);
  }
  if (s.limit !== undefined) {
    all.push(['Memory limit', size(s.limit_bytes), timeLeft(s) || `of its ${s.limit}`]);
  }
  if (s.collected_bytes !== undefined) {
    all.push([
      'Collected',
      `${size(perSecond(s.collected_bytes))}/s`,
      `${size(s.collected_bytes)} in all`,
    ]);
  }
  const tile = (/** @type {string[]} */ [name, value, note]) =>
    element('div', element('span', name), element('b', value), element('span', note));
  return element('div.tiles', ...all.map(tile));
}

/** @param {Trigger[]} all */
function triggers(all) {
  const rows = all.map((trigger) => [
    element('code', trigger.at),
    !trigger.pause ? 'stall' : trigger.explicit ? 'explicit' : 'automatic',
    count(trigger.count),
    ...[trigger.total_ns, trigger.max_ns].map(duration),
  ]);
  const note = 'An automatic collection came at that line, but any may have filled the heap.';
  return element(
    'div.triggers',
    table(['Trigger', 'Kind', '>Count', '>Total', '>Max'], rows),
    element('p.note', all.some((trigger) => trigger.pause && !trigger.explicit) ? note : ''),
  );
}

/** @param {Reason[]} all */
function reasons(all) {
  const rows = all.map((reason) => [
    reason.reason,
    reason.pause ? reason.name : `${reason.name} (no pause)`,
    count(reason.count),
    duration(reason.total_ns),
    percent(reason.gc_share),
    reason.meaning || '',
  ]);
  const titles = ['Reason', 'Kind', '>Count', '>Total', '>Of pauses', 'It collected because'];
  return element('div.reasons', table(titles, rows));
}

/** @param {Section['settings']} all */
function settings(all) {
  const items = all.map(([name, value]) => element('code', `${name}=${value}`));
  return element('p.settings', element('b', 'Settings'), ...items);
}

/** @type {(section: Section, index: number) => HTMLElement} */
function service(section, index) {
  const { summary, timeline } = section;
  const processes = (summary.processes || 1) > 1 ? ` · ${summary.processes} processes` : '';
  const title = element('h2', nameOf(summary), element('small', summary.language + processes));
  const made = Object.assign(element('section.service', title, tiles(section)), {
    id: `service-${index}`,
  });
  if (timeline.stops.length > 0) made.append(stopsChart(timeline));
  const kinds = [...summary.kinds, ...summary.stalls];
  const drawn = timeline.stops
    .flatMap(({ points }) => points)
    .reduce((sum, [, , merged]) => sum + merged, 0);
  if (drawn < pausesOf(summary).count) {
    made.append(element('p.note', 'There were too many services to keep all of this timeline.'));
  }
  if (timeline.heaps.length > 0) made.append(heapChart(timeline, summary));
  const rows = kinds.map((kind) => [
    kind.name,
    count(kind.count),
    ...[kind.total_ns, kind.median_ns, kind.p99_ns, kind.max_ns].map(duration),
  ]);
  const details = summary.histogram.length > 0 ? [distributionChart(summary.histogram)] : [];
  if (rows.length > 0)
    details.push(table(['Kind', '>Count', '>Total', '>Median', '>p99', '>Max'], rows));
  made.append(element('div.columns', ...details));
  if (summary.reasons) made.append(reasons(summary.reasons));
  if (summary.triggers) made.append(triggers(summary.triggers));
  if (section.settings.length > 0) made.append(settings(section.settings));
  return made;
}

function layOut() {
  if (page.services.length === 0)
    return [element('h1', 'No process was traced, or its recording is faulty')];
  const hint = element('p.note.hint', 'Drag across a chart to zoom, and double-click to zoom out.');
  const services = [hint, ...page.services.map(service)];
  const longest = page.worst.length > 0 ? [worst()] : [];
  const rest =
    page.services.length > 1 ? [overview(), ...longest, ...services] : [...services, ...longest];
  return [header(), findings(), ...rest];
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
addEventListener('resize', drawCharts);
addEventListener('beforeprint', () => redraw(true));
addEventListener('afterprint', () => redraw(false));
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', drawCharts);
