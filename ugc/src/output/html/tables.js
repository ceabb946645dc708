// The tables, and the lists of findings.

const WORST_COUNT = 10;

/**
 * On a narrow screen each row becomes a card, so each cell knows its title.
 * @param {string[]} titles those that start with `>` head a column of figures
 * @param {(Node | string)[][]} rows
 */
function table(titles, rows) {
  /** @type {(tag: string, content: Node | string, at: number) => HTMLElement} */
  const cell = (tag, content, at) => {
    const isFigure = titles[at][0] === '>';
    const text = typeof content === 'string' && !isFigure ? wrapped(content) : content;
    const made = element(isFigure ? `${tag}.figure` : tag, text);
    made.classList.toggle('unknown', content === '–' || content === '');
    made.dataset.title = titles[at].replace('>', '');
    return made;
  };
  /** @type {(tag: string, cells: (Node | string)[]) => HTMLElement} */
  const row = (tag, cells) => element('tr', ...cells.map((it, at) => cell(tag, it, at)));
  const head = titles.map((title) => title.replace('>', ''));
  const body = rows.map((cells) => row('td', cells));
  return element('table', element('thead', row('th', head)), element('tbody', ...body));
}

/** @param {Summary} summary */
const nameOf = ({ service, pid }) => (pid === undefined ? service : `${service} (${pid})`);
/** @param {Summary} summary */
const hasSeveral = ({ processes = 1 }) => processes > 1;

/**
 * A link to a service's section. It keeps the period, unless it is given another.
 * @param {string} text
 * @param {number | null} section
 * @param {Period} [period]
 */
function link(text, section, period) {
  if (section === null) return element('span', text);
  const id = `service-${section}`;
  const made = Object.assign(element('a', text), { href: period ? addressOf(period) : `#${id}` });
  made.addEventListener('click', (event) => {
    event.preventDefault();
    // With an entry of its own in the history, Back returns to the link.
    history.pushState(null, '', period ? addressOf(period) : location.href);
    showAddressedPeriod();
    byId(id).scrollIntoView();
    byId(id).focus({ preventScroll: true });
  });
  return made;
}

/** @param {Page['findings']} all */
function findingList(all) {
  const items = all.map(([section, { name, alarm, text, advice, next_step: step }]) => {
    const tone = alarm ? 'alarm' : name === 'nothing-wrong' ? 'clear' : 'remark';
    const said = element('span', wrapped(text));
    if (section !== null) {
      said.prepend(element('b', link(nameOf(page.services[section].summary), section)), ': ');
    }
    if (advice) said.append(element('code.advice', wrapped(advice.setting)));
    if (step) said.append(element('code.advice', step));
    return element(`li.${tone}`, element('span.tag', name), said);
  });
  return element('ul.verdicts', ...items);
}

/** @param {Summary} s */
function memoryOf(s) {
  const isLive = s.live_last_bytes !== undefined || s.rss_first_bytes === undefined;
  return {
    isLive,
    bytes: size(isLive ? s.live_last_bytes : s.rss_bytes),
    rate: growth(isLive ? s.live_bytes_per_second : s.rss_bytes_per_second),
  };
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
      memory.bytes + (memory.isLive ? '' : ' resident'),
      memory.rate,
    ];
  });
  const titles = ['Service', 'Runtime', '>Processes', '>Pauses', '>CPU in GC', '>Stopped'];
  const notes = [
    page.services.some(({ summary }) => hasSeveral(summary)) ? page.of_several : '',
    page.omitted ? `${count(page.omitted)} more, which lost less time, are left out.` : '',
  ];
  return element(
    'section.overview',
    element('h2', 'Services, worst first', wholeTraceTag()),
    table([...titles, '>p99', '>Worst', '>Threads stalled', '>Live heap', '>Trend'], rows),
    element('p.note', notes.join(' ').trim()),
  );
}

/**
 * The worst of the period, among the stops that are drawn. Most is known of the whole trace's.
 * @param {Stops[]} stops of each service
 * @returns {Worst[]}
 */
function worstInView(stops) {
  const known = page.worst.filter((stop) => overlaps(stop, view));
  const others = stops.flatMap(({ drawn }, section) => {
    const { service } = page.services[section].summary;
    const isNew = (/** @type {Stop} */ { from, to, pid }) =>
      !known.some((it) => it.from === from && it.to === to && it.pid === pid);
    const inView = drawn.filter((stop) => overlaps(stop, view) && isNew(stop));
    return inView.map((stop) => ({ ...stop, section, service, heap: null }));
  });
  const all = [...known, ...others].sort((a, b) => lengthOf(b) - lengthOf(a));
  return all.slice(0, WORST_COUNT);
}

/** @param {Stops[]} stops of each service */
function worstTable(stops) {
  const worst = worstInView(stops);
  const hasCauses = worst.some(({ causes }) => causes.length > 0);
  const rows = worst.map(({ from, to, section, service, pid, what, heap, causes }) => {
    const margin = Math.max((to - from) * 10, SECOND / 2);
    const cause = element('div', ...causes.map((it) => element('div', wrapped(it))));
    return [
      element('b', duration(to - from)),
      element('span.when', link(moment(from), section, { from: from - margin, to: to + margin })),
      pid === undefined ? service : `${service} (${pid})`,
      element('div', wrapped(what), element('div.note', heap || '')),
      ...(hasCauses ? [causes.length > 0 ? cause : '–'] : []),
    ];
  });
  const titles = ['>Length', 'Began', 'Service', 'What', ...(hasCauses ? ['Cause'] : [])];
  const { longest } = totalsOf(
    stops.flatMap((it) => it.undrawn),
    view,
  );
  const least = worst.length < WORST_COUNT ? 0 : lengthOf(worst[WORST_COUNT - 1]);
  const notes = [
    worst.length > 0 && !hasCauses ? 'No cause of these was recorded.' : '',
    worst.length === 0 && longest === 0 ? 'None was seen.' : '',
    longest > least ? `Some that are not drawn, of up to ${duration(longest)}, are left out.` : '',
  ];
  const note = element('p.note', notes.join(' ').trim());
  return worst.length > 0 ? [table(titles, rows), note] : [note];
}

/** @param {Kind[]} all */
function kindsTable(all) {
  const rows = all.map((kind) => [
    kind.name,
    count(kind.count),
    ...[kind.total_ns, kind.median_ns, kind.p99_ns, kind.max_ns].map(duration),
  ]);
  return table(['Kind', '>Count', '>Total', '>Median', '>p99', '>Max'], rows);
}

/** @param {Reason[]} all */
function reasonsTable(all) {
  const rows = all.map((reason) => [
    reason.reason,
    reason.pause ? reason.name : `${reason.name} (no pause)`,
    count(reason.count),
    duration(reason.total_ns),
    percent(reason.gc_share),
    reason.meaning || '',
  ]);
  return table(['Reason', 'Kind', '>Count', '>Total', '>Of pauses', 'It collected because'], rows);
}

/** @param {Trigger[]} all */
function triggersTable(all) {
  const rows = all.map((trigger) => [
    element('code', wrapped(trigger.at)),
    !trigger.pause ? 'stall' : trigger.explicit ? 'explicit' : 'automatic',
    count(trigger.count),
    ...[trigger.total_ns, trigger.max_ns].map(duration),
  ]);
  const note = 'An automatic collection came at that line, but any may have filled the heap.';
  return element(
    'div',
    table(['Trigger', 'Kind', '>Count', '>Total', '>Max'], rows),
    element('p.note', all.some((trigger) => trigger.pause && !trigger.explicit) ? note : ''),
  );
}
