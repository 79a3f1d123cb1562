"""Opens a dashboard as Grafana's source says that it does, with queries on a real Prometheus."""

import json
import re
import time
from urllib.parse import parse_qsl, urlsplit

from tests.services.stack import ROOT

_VARIABLE = re.compile(r"\$\{(?P<name>\w+):(?P<format>\w+)\}|\$(?P<bare>[a-z_]\w*)")


class Dashboard:
    """`values` has each variable's chosen values. `linked` are those that a link sets.

    With a `span` of its start, end and step, its panels show that range, and otherwise the present.
    """

    def __init__(self, name, prometheus, span=None, **linked):
        self.json = json.loads((ROOT / f"grafana/dashboards/{name}.json").read_text())
        self.prometheus, self.span, self.offered, self._texts = prometheus, span, {}, {}
        self.values = {"__rate_interval": [f"{span[2] + 15 if span else 60}s"]}
        self.linked = linked
        for variable in self.json["templating"]["list"]:
            name, has_all = variable["name"], variable.get("includeAll")
            if variable["type"] != "query":
                self.values[name] = [linked.get(name, "")]
                continue
            self._texts[name] = texts = self._options(variable)
            self.offered[name] = options = list(texts)
            # A value that is not on offer gives way to the default.
            chosen = [linked[name]] if linked.get(name) in options else None
            self.values[name] = chosen or (options if has_all else options[:1]) or [""]

    @classmethod
    def at(cls, url, prometheus, after=None):
        """Follows a link. What it does not set stays as it was on the dashboard `after`."""
        parts = urlsplit(url)
        query = parse_qsl(parts.query, keep_blank_values=True)
        linked = {key.removeprefix("var-"): value for key, value in query if "var-" in key}
        linked = (after.linked if after else {}) | linked
        return cls(parts.path.rpartition("/d/fairmon-")[2], prometheus, **linked)

    def panels(self):
        """Each panel's title, with the results of its queries. A repeated panel comes repeated."""
        shown = {}
        for panel in self.json["panels"]:
            repeat = panel.get("repeat")
            for local in [{repeat: [value]} for value in self.values[repeat]] if repeat else [{}]:
                if targets := panel.get("targets"):
                    title = self._filled(panel["title"], local, as_text=True)
                    shown[title] = [self._result(target, local) for target in targets]
        return shown

    def _result(self, target, local):
        query = self._filled(target["expr"], local)
        if not (self.span and target.get("range")):
            return self._at_end(query)
        span = dict(zip(("start", "end", "step"), self.span, strict=True))
        return self.prometheus.get("/api/v1/query_range", query=query, **span)["data"]["result"]

    def _at_end(self, query):
        end = self.span[1] if self.span else time.time()
        return self.prometheus.get("/api/v1/query", query=query, time=end)["data"]["result"]

    def empty_panels(self):
        return {title for title, results in self.panels().items() if not results[0]}

    def _options(self, variable):
        """Each value, with the text that is shown for it."""
        query = self._filled(variable["query"], {})
        if query.startswith("label_values("):
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query, re.DOTALL).groups()
            answer = self.prometheus.get(f"/api/v1/label/{label}/values", **{"match[]": series})
            return {value: value for value in answer["data"]}
        pattern, options = variable["regex"].strip("/").replace("(?<", "(?P<"), {}
        for sample in self._at_end(query.removeprefix("query_result")):
            labels = ",".join(f'{name}="{value}"' for name, value in sample["metric"].items())
            found = re.search(pattern, f"{{{labels}}} 1 0")
            options[found.groupdict().get("value", found[1])] = found[1]
        return options

    def _filled(self, text, local, as_text=False):
        def filled(variable):
            name = variable["name"] or variable["bare"]
            values = (self.values | local)[name]
            if as_text:
                return self._texts[name].get(values[0], values[0])
            if variable["format"] == "pipe":
                return "|".join(values)
            if variable["format"] == "regex":
                escaped = (re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value) for value in values)
                return f"({'|'.join(escaped)})"
            return values[0]

        return _VARIABLE.sub(filled, text)
