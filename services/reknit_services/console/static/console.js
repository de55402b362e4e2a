// Keeps the page current. Without this script, everything still works by reloading.

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
const focusable = "a, button, summary, pre, input, select";
let pulse, markup;

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

function isInUse() {
  const typed = [...main.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  return typed || main.querySelector("input:focus, select:focus, :active") || !getSelection().isCollapsed;
}

function replace(fresh) {
  const focused = main.contains(document.activeElement) && document.activeElement;
  const place = [...main.querySelectorAll(focusable)].indexOf(focused);
  const opened = [...main.querySelectorAll("details")].map((details) => details.open);
  main.replaceChildren(...fresh.childNodes);
  main.querySelectorAll("details").forEach((details, index) => (details.open = opened[index] ?? details.open));

  // Never leave the focus on a button that now means something else.
  const successor = main.querySelectorAll(focusable)[place];
  const isSame = successor && successor.href === focused.href && successor.form?.action === focused.form?.action;
  if (focused) (isSame ? successor : main).focus({ preventScroll: true });
}

async function refresh() {
  const answer = await fetch("/pulse");
  if (!answer.ok) throw new Error(answer.statusText);
  const latest = await answer.text();
  if (latest === pulse || isInUse()) return;
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh || isInUse()) return;
  pulse = latest;
  if (fresh.innerHTML === markup) return;
  markup = fresh.innerHTML;
  replace(fresh);
}

async function keepCurrent() {
  const began = performance.now();
  try {
    if (!document.hidden) await refresh();
    connection.textContent = "";
  } catch {
    connection.textContent = "Not connected. This page may be out of date.";
  }
  setTimeout(keepCurrent, Math.max(1000, 4 * (performance.now() - began)));
}

markup = main.innerHTML;
if (!main.querySelector("[data-still]")) setTimeout(keepCurrent, 1000);
