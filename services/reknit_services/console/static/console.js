// Keeps figures current, and announces any other change, so that nothing moves under a reader.
// Without this script, everything still works by reloading.

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
const news = document.querySelector("#news");
const title = document.title;
const live = "time, svg, .live";
let pulse;

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// The second click of a double click may land on whatever the first one has put in its place.
main.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

news.querySelector("button").addEventListener("click", () => location.reload());

function figures(root) {
  return [...root.querySelectorAll(live)].filter((figure) => !figure.parentElement.closest(live));
}

function withoutFigures(root) {
  const copy = root.cloneNode(true);
  figures(copy).forEach((figure) => figure.remove());
  return copy.innerHTML;
}

function items(root) {
  return [...root.querySelectorAll("tbody > tr, .cards > li, .timeline > li")].map(
    (item) => item.dataset.id ?? item.querySelector("a")?.getAttribute("href") ?? withoutFigures(item),
  );
}

function places() {
  return [...main.querySelectorAll("a, button, summary, pre")].flatMap((it) => {
    const { left, top } = it.getBoundingClientRect();
    return [left, top];
  });
}

const shown = withoutFigures(main);
const known = new Set(items(main));

function updateFigures(fresh) {
  const before = places();
  const latest = figures(fresh);
  const changed = figures(main)
    .map((figure, index) => [figure, latest[index]])
    .filter(([old, figure]) => old.outerHTML !== figure.outerHTML);
  changed.forEach(([old, figure]) => old.replaceWith(figure));
  if (places().every((place, index) => Math.abs(place - before[index]) < 3)) return true;
  changed.forEach(([old, figure]) => figure.replaceWith(old));
  return changed.every(([old]) => old.matches("time")); // the passing of time is no news
}

function announce(count) {
  const text = count ? `${count} new ${count === 1 ? "item" : "items"}.` : "This page has changed.";
  if (news.hidden || news.firstElementChild.textContent !== text) news.firstElementChild.textContent = text;
  news.hidden = false;
  document.title = `(${count || "•"}) ${title}`;
}

async function refresh() {
  const answer = await fetch("/pulse");
  if (!answer.ok) throw new Error(answer.statusText);
  const latest = await answer.text();
  if (latest === pulse || !getSelection().isCollapsed) return;
  const page = await fetch(location.href, { referrer: document.referrer });
  const fresh = new DOMParser().parseFromString(await page.text(), "text/html").querySelector("main");
  if (!fresh) throw new Error(page.statusText);
  pulse = latest;
  if (withoutFigures(fresh) === shown && updateFigures(fresh)) {
    news.hidden = true;
    document.title = title;
  } else {
    announce(items(fresh).filter((item) => !known.has(item)).length);
  }
}

async function keepCurrent() {
  const began = performance.now();
  try {
    if (!document.hidden) await refresh();
    connection.textContent = "";
  } catch {
    connection.textContent = "Not connected. This page may be out of date.";
  }
  setTimeout(keepCurrent, Math.max(1000, 10 * (performance.now() - began)));
}

if (!main.querySelector("[data-still]")) setTimeout(keepCurrent, 1000);
