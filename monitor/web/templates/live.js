// Renews the parts that are marked data-live. Only what has changed is replaced, so that a
// selection, the focus and forms stay.
const seconds = Number(document.currentScript.dataset.seconds);

function update(part, renewed) {
  if (renewed.isEqualNode(part)) return;
  const children = [...part.childNodes], renewedChildren = [...renewed.childNodes];
  const isSame = part.cloneNode().isEqualNode(renewed.cloneNode());
  if (!isSame || children.length !== renewedChildren.length) return part.replaceWith(renewed);
  children.forEach((child, place) => update(child, renewedChildren[place]));
}

async function renew() {
  if (document.hidden) return;
  const unanswered = document.getElementById("unanswered");
  try {
    const response = await fetch(location.origin + location.pathname + location.search, {
      headers: { accept: "text/html" },
      signal: AbortSignal.timeout(30_000),
    });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const open of document.querySelectorAll("details[id][open]")) {
      fresh.getElementById(open.id)?.setAttribute("open", "");
    }
    const focused = document.activeElement;
    for (const part of document.querySelectorAll("[data-live]")) {
      update(part, fresh.getElementById(part.id)); // a page of error has no such part
    }
    if (!focused.isConnected) {
      const alike = [...document.querySelectorAll(focused.tagName)];
      alike.find((one) => one.isEqualNode(focused))?.focus({ preventScroll: true });
    }
    document.title = fresh.title;
    unanswered.hidden = true;
  } catch {
    unanswered.hidden = false;
  }
  // Sending a form to nobody would lose what was typed.
  for (const button of document.querySelectorAll("form button")) button.disabled = !unanswered.hidden;
}

setInterval(renew, seconds * 1000);
document.addEventListener("visibilitychange", renew);

for (const name of document.querySelectorAll("input[name=by]")) {
  name.value ||= localStorage.getItem("fairmon.by") ?? "";
  name.addEventListener("change", () => localStorage.setItem("fairmon.by", name.value));
}
