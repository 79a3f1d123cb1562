// Renews the parts of a page that are marked data-live. Scrolling and forms are left alone.
const seconds = Number(document.currentScript.dataset.seconds);

async function renew() {
  if (document.hidden || String(getSelection())) return;
  const unanswered = document.getElementById("unanswered");
  try {
    const response = await fetch(location.origin + location.pathname + location.search, {
      headers: { accept: "text/html" },
      signal: AbortSignal.timeout(30_000),
    });
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const open of document.querySelectorAll("details[id][open]")) {
      fresh.getElementById(open.id)?.setAttribute("open", "");
    }
    for (const part of document.querySelectorAll("[data-live]")) {
      const renewed = fresh.getElementById(part.id);
      if (!renewed.isEqualNode(part)) part.replaceWith(renewed);
    }
    document.title = fresh.title;
    unanswered.hidden = true;
  } catch {
    unanswered.hidden = false;
  }
}

setInterval(renew, seconds * 1000);
document.addEventListener("visibilitychange", renew);

for (const name of document.querySelectorAll("input[name=by]")) {
  name.value ||= localStorage.getItem("fairmon.by") ?? "";
  name.addEventListener("change", () => localStorage.setItem("fairmon.by", name.value));
}
