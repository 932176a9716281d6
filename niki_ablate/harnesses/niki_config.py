"""Reads an arm that is an ordinary niki.toml: its effective config, and the chain of roles that it names."""

import copy
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from niki_ablate.core.errors import AblateError
from niki_ablate.core.records import Arm, Notice, Table
from niki_ablate.system import schemas

MULTI_AGENT = "multiagent"
SINGLE_AGENT = "singleagent"

PROVIDERS = (
    *("anthropic", "openai", "google", "ollama", "openrouter", "nvidia", "together", "groq", "deepseek"),
    *("zen", "kimi", "kilo", "mock"),
)
"""The providers that niki knows. Any other needs a `[providers]` entry with a `base_url`."""

COMPATIBLE_URLS = {
    "openrouter": "https://openrouter.ai/api/v1",
    "nvidia": "https://integrate.api.nvidia.com/v1",
    "together": "https://api.together.xyz/v1",
    "groq": "https://api.groq.com/openai/v1",
    "deepseek": "https://api.deepseek.com/v1",
}
"""Where the providers that speak OpenAI's protocol are, unless an arm or the environment says otherwise."""

_HARNESSES = {"offline", "llm", "niki"}
_DEFAULT_CHAIN = ("planner", "coder", "tester", "reviewer")
_EFFORTS = {
    "low": {"max_tokens": 4096, "temperature": 0.0},
    "medium": {"max_tokens": 8192, "temperature": 0.2},
    "high": {"max_tokens": 16384, "temperature": 0.4},
}
_SONNET = {"provider": "anthropic", "model": "claude-sonnet-4-20250514"}
_DEFAULTS: Table = {
    "general": {
        "max_revision_rounds": 3,
        "output_dir": ".niki",
        "spend_cap_usd": 0.0,
        "max_diff_lines": 0,
        "max_context_chars": 48000,
    },
    "providers": {},
    "agents": {
        **dict.fromkeys(("planner", "coder", "reviewer", "synthesizer", "security_auditor"), _SONNET),
        "tester": {"provider": "openai", "model": "gpt-4o-mini"},
        "red": {"provider": "anthropic", "model": "claude-opus-4"},
    },
    "pipeline": {"topology": "auto", "stages": [], "single_agent_max_complexity": "low"},
    "red_blue": {"enabled": False},
    "security": {"enabled": False},
    "parallel": {"enabled": False, "coder_count": 2},
    "risk": {"mode": "auto", "file_count_threshold": 9},
    "critic": {"enabled": True},
    "budget": {"max_steps": 0, "max_usd": 0.0, "max_wallclock_secs": 0},
    "knowledge": {"doc_globs": [], "urls": [], "max_source_chars": 8000},
}


@dataclass(frozen=True, slots=True)
class Stage:
    """One role and the model call that plays it."""

    role: str
    provider: str
    model: str
    max_tokens: int
    temperature: float
    fallbacks: tuple[str, ...] = ()
    reasoning_effort: str | None = None


@dataclass(frozen=True, slots=True)
class Chain:
    """The stages that run, in order. `rounds` is the greatest number of passes, the first included."""

    stages: tuple[Stage, ...]
    topology: str
    rounds: int

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(stage.role for stage in self.stages)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(sorted({stage.model for stage in self.stages}))


def effective_config(arm: Arm) -> dict[str, Any]:
    """The arm, validated, with defaults filled in and one spelling per value.

    Topology `auto` becomes `multiagent`, as it runs, so that the two never pass for different arms.
    """
    given = copy.deepcopy(dict(arm.config))
    if isinstance(pipeline := given.get("pipeline"), dict) and isinstance(pipeline.get("topology"), str):
        pipeline["topology"] = _topology(arm)
    schemas.validate(given, "niki-arm", arm.path)
    given.pop("schema_version", None)
    config = given | {name: copy.deepcopy(table) | given.get(name, {}) for name, table in _DEFAULTS.items()}
    config["agents"] = {role: _with_limits(agent) for role, agent in config["agents"].items()}
    pipeline = config["pipeline"]
    pipeline["stages"] = [
        _with_limits({"skip": False, **_with_model(arm, config, stage)}) for stage in pipeline["stages"]
    ]
    if pipeline["topology"] == "auto":
        pipeline["topology"] = MULTI_AGENT
    _check_values(arm, config)
    return config


def topology_notes(arm: Arm) -> tuple[str, ...]:
    """What a result must say about an arm that leaves its topology to niki."""
    if _topology(arm) != "auto":
        return ()
    return (
        'Topology "auto" was run as "multiagent": niki would choose anew for each task, '
        "and that would be a second difference between the arms.",
    )


def default_model_warnings(chains: Iterable[Chain]) -> list[Notice]:
    """Unlike `doctor`'s check of every model, this needs no extra."""
    defaults = {agent["model"] for agent in _DEFAULTS["agents"].values()}
    used = sorted(defaults.intersection(model for each in chains for model in each.models))
    message = (
        f"niki's default models are retired or about to be, and the arms use {', '.join(used)}. Name others."
    )
    return [Notice("default-model", message)] if used else []


def chain(config: Table) -> Chain:
    """The roles that an effective config says run."""
    pipeline, agents = config["pipeline"], config["agents"]
    listed = pipeline["stages"] or [{"role": role, **agents[role]} for role in _DEFAULT_CHAIN]
    named = {entry["role"] for entry in listed}
    stages = [_stage(entry["role"], entry) for entry in listed if not entry.get("skip")]
    roles = [stage.role for stage in stages]
    if pipeline["topology"] == SINGLE_AGENT:
        stages = [
            stages[roles.index(role)] if role in roles else agent_stage(config, role)
            for role in ("planner", "coder")
            if role in roles or role not in named
        ]
    else:
        if config["red_blue"]["enabled"] and "red" not in named and "reviewer" in roles:
            stages.insert(roles.index("reviewer"), _switched_on(config, "red_blue", "red"))
        if config["security"]["enabled"] and "security_auditor" not in named:
            stages.append(_switched_on(config, "security", "security_auditor"))
    rounds = pipeline.get("max_revision_rounds", config["general"]["max_revision_rounds"])
    return Chain(tuple(stages), pipeline["topology"], int(rounds))


def with_stages_listed(a: Table, b: Table, harnesses: Collection[str]) -> tuple[Table, Table]:
    """Two effective configs whose stages differ, each with those that it runs: no stage listed is the default chain.

    Any other two, such as those of a harness whose arms are no niki.toml, are returned as they are.
    """
    if not _HARNESSES.issuperset(harnesses) or a["pipeline"]["stages"] == b["pipeline"]["stages"]:
        return a, b

    def listed(config: Table) -> Table:
        entries = config["pipeline"]["stages"]
        stages = [_stage(entry["role"], entry) for entry in entries if not entry.get("skip")]
        if not entries:
            stages = [agent_stage(config, role) for role in _DEFAULT_CHAIN]
        if set(harnesses) == {"niki"} and all(stage.role != "planner" for stage in stages):
            stages.insert(0, agent_stage(config, "planner"))  # niki itself cannot run without one
        tables = [asdict(stage) | {"fallbacks": list(stage.fallbacks)} for stage in stages]
        return {**config, "pipeline": {**config["pipeline"], "stages": tables}}

    return listed(a), listed(b)


def agent_stage(config: Table, role: str) -> Stage:
    """The stage that `[agents]` gives a role."""
    return _stage(role, config["agents"][role])


def _switched_on(config: Table, section: str, role: str) -> Stage:
    overrides = {key: config[section][key] for key in ("provider", "model") if key in config[section]}
    return replace(agent_stage(config, role), **overrides)


def _stage(role: str, entry: Table) -> Stage:
    limits = {**_EFFORTS[entry.get("effort", "medium")], **entry}
    return Stage(
        role,
        entry["provider"],
        entry["model"],
        int(limits["max_tokens"]),
        float(limits["temperature"]),
        tuple(entry["fallbacks"]),
        entry.get("reasoning_effort"),
    )


def _topology(arm: Arm) -> str:
    return re.sub(r"[-_ ]", "", arm.config.get("pipeline", {}).get("topology", "auto")).lower()


def _with_model(arm: Arm, config: Table, stage: Table) -> Table:
    """A stage that names no model plays its role as `[agents]` says."""
    if "model" in stage and "provider" in stage:
        return stage
    if "model" in stage or "provider" in stage or stage["role"] not in config["agents"]:
        raise AblateError(
            f"{arm.path}: pipeline.stages: {stage['role']} needs both provider and model, or neither "
            f"and an [agents.{stage['role']}]."
        )
    usual = agent_stage(config, stage["role"])
    settings = asdict(usual) | {"fallbacks": list(usual.fallbacks)}
    return {key: value for key, value in settings.items() if value is not None} | dict(stage)


def _with_limits(entry: Table) -> dict[str, Any]:
    """To niki, 0 tokens means the default. Limits that follow from an `effort` are left to `chain`."""
    given = {key: value for key, value in entry.items() if (key, value) != ("max_tokens", 0)}
    if "temperature" in given:
        given["temperature"] = float(given["temperature"])
    defaults = {} if "effort" in given else _EFFORTS["medium"]
    return given | {key: value for key, value in {**defaults, "fallbacks": []}.items() if key not in given}


def _check_values(arm: Arm, config: Table) -> None:
    """What the schema cannot say."""
    known = [*PROVIDERS, *(name for name, entry in config["providers"].items() if "base_url" in entry)]
    named = [(f"providers.{name}", name) for name in config["providers"]]
    for key, value in _leaves(config):
        if isinstance(value, float) and not math.isfinite(value):
            raise AblateError(
                f"{arm.path}: {key}: {value} is not a usable number. Give one, or omit the key."
            )
        if re.fullmatch(r"(agents|pipeline|red_blue|security|critic)\b.*\.(provider|fallbacks\[\d+\])", key):
            named.append((key, value))
    for key, name in named:
        if name not in known:
            raise AblateError(
                f"{arm.path}: {key}: unknown provider {name!r}. {schemas.suggestion(name, known)} "
                f"A provider of your own needs a base_url under [providers.{name}]."
            )
    if not chain(config).stages:
        raise AblateError(f"{arm.path}: pipeline.stages: every stage is skipped. Let at least one run.")


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _leaves(item, f"{key}[{number}]")
    else:
        yield key, value
