// How often each store finds a fact, by the fact's age and the store's size, and over time.

import { range } from "./address.js";
import { getOfRange } from "./api.js";
import { chartGrid } from "./charts.js";
import { element, muted, panel, percent, sentence } from "./dom.js";
import { count, show } from "./format.js";
import { rangeName } from "./range.js";

function bands(title, all) {
  const row = ({ name, rate, low, high, n }) => [
    element("span", {}, name),
    element(
      "svg",
      { role: "img", "aria-label": `${show(low, "ratio")} to ${show(high, "ratio")}, from ${count(n, "search", "searches")}` },
      element("rect", { class: "track", width: "100%", height: "100%", rx: 3 }),
      element("rect", { width: percent(rate), height: "100%", rx: 3 }),
      element("line", { x1: percent(low), x2: percent(high), y1: "50%", y2: "50%" }),
    ),
    element("b", {}, show(rate, "ratio")),
  ];
  return all.length > 0 && element("figure", { class: "bars" }, element("figcaption", {}, title), all.map(row));
}

function storePanel({ schedule, store, text, is_notes: isNotes, by_age: byAge, by_size: bySize }) {
  const titles = isNotes ? ["Found lately, by the note's age", "Found, by the number of notes"] : ["Found lately, by the fact's age", "Young facts found, by the store's size"];
  return panel(`${schedule} on ${store}`, muted(sentence(text)), element("div", { class: "split even" }, bands(titles[0], byAge), bands(titles[1], bySize)));
}

export async function* retrievalView(status) {
  yield { range: status.range };
  const { stores, range: shown } = await getOfRange("retrieval", range());
  if (!stores.length) {
    yield { body: panel("Retrieval", muted(sentence(`No memory was searched in ${rangeName(shown)}. A \`recall\` schedule searches a store, or with \`notes\` your agent's own notes.`))), tail: null };
    return;
  }
  yield { body: [muted(`In ${rangeName(shown)}. “Lately” is its last third, and the thin lines are 95% intervals.`), stores.map(storePanel)] };
  yield { tail: await chartGrid({ ...range(), of: "retrieval" }) };
}
