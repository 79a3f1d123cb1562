"""Opens a dashboard as Grafana's source says that it does, with queries on a real Prometheus."""

import json
import re

from tests.services.stack import ROOT

_BUILT_IN = {"__range": ["1h"], "__rate_interval": ["1m"]}
_VARIABLE = re.compile(r"\$\{(?P<name>\w+):(?P<format>\w+)\}|\$(?P<bare>[a-z_]\w*)")


class Dashboard:
    """`values` has each variable's chosen values. `linked` are those that a link sets."""

    def __init__(self, name, prometheus, **linked):
        self.json = json.loads((ROOT / f"grafana/dashboards/{name}.json").read_text())
        self.prometheus, self.values, self.offered = prometheus, dict(_BUILT_IN), {}
        self._texts = {}
        for variable in self.json["templating"]["list"]:
            texts = self._options(variable) if variable["type"] == "query" else {}
            options = list(texts)
            chosen = options if variable.get("includeAll") else options[:1]
            name = variable["name"]
            self.offered[name], self._texts[name] = options, texts
            self.values[name] = [linked[name]] if name in linked else chosen or [""]

    def panels(self):
        """Each panel's title, with the results of its queries. A repeated panel comes repeated."""
        shown = {}
        for panel in self.json["panels"]:
            repeat = panel.get("repeat")
            for local in [{repeat: [value]} for value in self.values[repeat]] if repeat else [{}]:
                queries = [self._filled(query["expr"], local) for query in panel.get("targets", ())]
                if queries:
                    title = self._filled(panel["title"], local, as_text=True)
                    shown[title] = [self.prometheus.query(query) for query in queries]
        return shown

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
        for sample in self.prometheus.query(query.removeprefix("query_result")):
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
