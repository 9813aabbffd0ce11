// Replaces the sections of the status page with the HTML that the daemon renders, and shows a banner if updates stop.
"use strict";

const STALE_THRESHOLD_MS = 5000;
const REQUEST_TIMEOUT_MS = 15000;
const RETRY_DELAY_MS = 1000;
const FIGURE_INTERVAL_MS = 2000;
const STALE_CHECK_INTERVAL_MS = 500;

const campaignName = document.title;
const htmlBySectionId = {};
let snapshotTimeMs = Date.now();

const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

// An event that the user has expanded stays expanded, and stays on the page after newer events have displaced it.
function replaceSection(id, html) {
  if (htmlBySectionId[id] === html) return;
  htmlBySectionId[id] = html;
  const section = document.getElementById(id);
  const expandedEvents = [...section.querySelectorAll("details[open]")];
  section.innerHTML = html;
  for (const details of expandedEvents) {
    const replacement = document.getElementById(details.id);
    if (replacement) replacement.open = true;
    else section.append(details);
  }
}

async function fetchJson(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

// Long polling: the daemon delays each response until it has a snapshot that is newer than `version`.
async function pollSections() {
  let version = 0;
  for (;;) {
    try {
      const update = await fetchJson(`live.json?after=${version}`);
      version = update.version;
      snapshotTimeMs = Date.now() - update.age_ms;
      document.getElementById("time").textContent = update.time;
      for (const [id, html] of Object.entries(update.sections)) replaceSection(id, html);
      updateStaleBanner();
    } catch {
      await sleep(RETRY_DELAY_MS);
    }
  }
}

async function pollFigures() {
  for (;;) {
    await sleep(FIGURE_INTERVAL_MS);
    if (document.hidden) continue;
    try {
      replaceSection("figures", (await fetchJson("figures.json")).figures);
    } catch {
      // The old figures stay. The stale banner reports a daemon that does not respond.
    }
  }
}

function getTitlePrefix(isStale) {
  if (isStale) return "STALE: ";
  return document.querySelector(".headline.bad") ? "ALERT: " : "";
}

function updateStaleBanner() {
  const ageS = Math.round((Date.now() - snapshotTimeMs) / 1000);
  // The age is negative if the browser's clock has been set back.
  const isStale = Math.abs(ageS) * 1000 > STALE_THRESHOLD_MS;
  const ageText = ageS < 120 ? `${ageS} s` : `${Math.round(ageS / 60)} min`;
  const banner = document.getElementById("stale");
  banner.hidden = !isStale;
  banner.textContent = `✕ STALE: no update from the daemon for ${ageText}. The data below may be out of date.`;
  document.body.classList.toggle("stale", isStale);
  document.title = getTitlePrefix(isStale) + campaignName;
}

pollSections();
pollFigures();
setInterval(updateStaleBanner, STALE_CHECK_INTERVAL_MS);
