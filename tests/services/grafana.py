"""Opens a dashboard as Grafana's source says that it does, with queries on a real Prometheus."""

import json
import re

from tests.services.stack import ROOT

_BUILT_IN = {"__range": ["1h"], "__rate_interval": ["1m"]}


class Dashboard:
    """`values` has each variable's chosen values. `linked` are those that a link sets."""

    def __init__(self, name, prometheus, **linked):
        self.json = json.loads((ROOT / f"grafana/dashboards/{name}.json").read_text())
        self.prometheus, self.values, self.offered = prometheus, dict(_BUILT_IN), {}
        for variable in self.json["templating"]["list"]:
            options = self._options(variable) if variable["type"] == "query" else []
            chosen = options if variable.get("includeAll") else options[:1]
            name = variable["name"]
            self.offered[name] = options
            self.values[name] = [linked[name]] if name in linked else chosen or [""]

    def panels(self):
        """Each panel's title, with the results of its queries. A repeated panel comes repeated."""
        shown = {}
        for panel in self.json["panels"]:
            repeat = panel.get("repeat")
            for local in [{repeat: [value]} for value in self.values[repeat]] if repeat else [{}]:
                queries = [self._filled(query["expr"], local) for query in panel.get("targets", ())]
                if queries:
                    title = self._filled(panel["title"], local)
                    shown[title] = [self.prometheus.query(query) for query in queries]
        return shown

    def empty_panels(self):
        return {title for title, results in self.panels().items() if not results[0]}

    def _options(self, variable):
        query = self._filled(variable["query"], {})
        if query.startswith("query_result("):
            samples = self.prometheus.query(query.removeprefix("query_result"))
            pairs = (sample["metric"].items() for sample in samples)
            texts = ("{" + ",".join(f'{k}="{v}"' for k, v in labels) + "} 1 0" for labels in pairs)
            return [re.search(variable["regex"].strip("/"), text)[1] for text in texts]
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query, re.DOTALL).groups()
        return self.prometheus.get(f"/api/v1/label/{label}/values", **{"match[]": series})["data"]

    def _filled(self, text, local):
        def value(variable):
            values = (self.values | local)[variable[1] or variable[2]]
            if not variable[1]:
                return values[0]
            escaped = (re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value) for value in values)
            return f"({'|'.join(escaped)})"

        return re.sub(r"\$\{(\w+):regex\}|\$([a-z_]\w*)", value, text)
