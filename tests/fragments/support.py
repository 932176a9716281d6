"""Configs, tables and reports for the fragment tests."""

import json
from pathlib import Path

from niki_ablate.api import fragments

HEADER = "spawn_id,fragment,included,outcome"
CONFIG = """
[[fragments]]
id = "tip"
text = "Run the tests."

[[fragments]]
id = "map"
text = "Code is in src."
"""
EVERYTHING = "Run the tests.\n\nCode is in src."


def rows(name, with_it, without):
    """Table rows for arms given as (clean, spawns)."""
    return [
        f"{name}-{included}-{number},{name},{included},{'clean' if number < clean else 'crashed'}"
        for included, (clean, spawns) in (("true", with_it), ("false", without))
        for number in range(spawns)
    ]


def table(lines, name="spawns.csv", header=HEADER):
    Path(name).write_text("\n".join([header, *lines]) + "\n", encoding="utf-8")
    return name


def report(*sources, **options):
    return json.loads(fragments.render(fragments.report(*sources, **options), "json"))


def judge(with_it, without, **options):
    (result,) = report(table(rows("tip", with_it, without)), **options)["fragments"]
    return result


def by_name(document):
    return {result["name"]: result for result in document["fragments"]}


def codes(notices):
    return [notice["code"] for notice in notices]


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines() if line]


def words(text):
    return " ".join(text.split())
