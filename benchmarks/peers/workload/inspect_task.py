"""One arm as an Inspect task."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate, prompt_template

PROMPTS = json.loads(Path("prompts.json").read_text())


def arm(name):
    return Task(
        json_dataset("cases.jsonl", FieldSpec(input="question", target="answer")),
        solver=[prompt_template(PROMPTS[name] + " {prompt}"), generate()],
        scorer=match(location="exact"),
    )


@task
def plain():
    return arm("plain")


@task
def careful():
    return arm("careful")
