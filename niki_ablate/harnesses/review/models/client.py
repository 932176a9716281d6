"""Sends a request to a provider and meters it. Nothing is cached, and every retry is made here."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from niki_ablate.core.errors import TrialError
from niki_ablate.core.records import Table
from niki_ablate.harnesses.niki_config import Stage
from niki_ablate.harnesses.review.models import failures
from niki_ablate.harnesses.review.models.connections import Connections
from niki_ablate.harnesses.review.models.endpoints import Endpoint
from niki_ablate.harnesses.review.models.meter import ModelCall, total
from niki_ablate.harnesses.review.models.parsing import R, answer_in
from niki_ablate.harnesses.review.models.prices import dollars, is_listed
from niki_ablate.harnesses.review.tool_runner import Clock, OutOfTime
from niki_ablate.harnesses.review.work import GaveUp

_WAITS = 4
_FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 120


@dataclass(slots=True)
class Caller:
    """One trial's requests."""

    connections: Connections
    endpoints: Mapping[str, Endpoint]
    clock: Clock
    replies: str
    prices: Table
    calls: list[ModelCall] = field(default_factory=list)
    unmetered: bool = False
    """A request that is not among the `calls` may have been billed, and brought no usage."""
    interrupted: bool = False
    """Time ran out during a request."""
    wasted_usd: float = 0.0
    """Billed for replies that the provider broke off, and that were asked for again."""

    @property
    def spend_usd(self) -> float | None:
        """What is known to be paid. Where that is nothing and more may be billed, it is unknown, not zero."""
        paid = total([self.wasted_usd, *(call.spend_usd or 0.0 for call in self.calls)])
        return None if self.may_have_paid_more and not paid else paid

    @property
    def may_have_paid_more(self) -> bool:
        return self.unmetered or self.has_unpriced_call

    @property
    def has_unpriced_call(self) -> bool:
        return any(call.spend_usd is None for call in self.calls)

    async def ask(
        self, stage: Stage, system: str, turns: Sequence[str], shape: type[R], schema: dict[str, Any]
    ) -> R:
        """`turns` alternate between the user and the model, beginning and ending with the user."""
        response = await self._send(stage, _history(system, turns), self._parameters(stage, schema))
        call = self._metered(stage, response, turns[-1])
        self.calls.append(call)
        if failure := failures.of_reply(stage, self.endpoints[stage.provider], response):
            raise failure
        try:
            return answer_in(call.reply, shape)
        except ValueError as error:
            raise TrialError(
                f"The reply of the {stage.role} ({stage.model}) {error}. "
                "If that keeps happening, try another value of llm.replies."
            ) from None

    def _parameters(self, stage: Stage, schema: dict[str, Any]) -> ModelRequestParameters:
        mode: Any = self.replies
        if mode == "auto":
            mode = self.connections.reply_mode(self.endpoints[stage.provider], stage)
        purpose = "Your answer."
        return ModelRequestParameters(
            output_mode=mode,
            output_object=OutputObjectDefinition(schema, "answer", purpose),
            output_tools=[
                ToolDefinition(
                    name="answer", description=purpose, parameters_json_schema=schema, kind="output"
                )
            ],
            allow_text_output=mode in ("native", "prompted"),
        )

    async def _send(
        self, stage: Stage, history: list[messages.ModelMessage], parameters: ModelRequestParameters
    ) -> messages.ModelResponse:
        endpoint, not_before = self.endpoints[stage.provider], self.connections.not_before
        route, waits = (endpoint, stage.model), 0
        model, settings = self.connections.model(endpoint, stage), self.connections.settings(endpoint, stage)
        while True:
            start = time.monotonic()
            while (pause := not_before.get(route, 0) - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            self.clock.refund(start)
            start, limit = time.monotonic(), asyncio.timeout(self.clock.remaining())
            try:
                async with limit:
                    response = await model_request(
                        model, history, model_settings=settings, model_request_parameters=parameters
                    )
                if stage.provider != "openrouter" or response.finish_reason != "error":
                    return response
                billed = self._metered(stage, response, "").spend_usd
                self.wasted_usd += billed or 0.0
                self.unmetered |= billed is None
                # 503 is waited out as any busy host is, and unlike 500 counts as no further bill.
                raise exceptions.ModelHTTPError(503, stage.model, "The model's host failed during the reply.")
            except Exception as error:  # three SDKs, each with errors of its own for a broken reply
                if limit.expired():
                    self.unmetered = self.interrupted = True
                    raise OutOfTime from None
                self.unmetered |= failures.may_be_billed(stage, error)
                failure = failures.of_request(stage, endpoint, error)
                if isinstance(failure, GaveUp):
                    raise failure from None
                wait = failure.retry_after or _FIRST_WAIT_SECONDS * 2**waits
                if (
                    failure.fatal
                    or not failures.is_busy(error)
                    or waits == _WAITS
                    or wait > _LONGEST_WAIT_SECONDS
                ):
                    raise failure from None
                not_before[route] = max(not_before.get(route, 0), time.monotonic() + wait)
                self.clock.refund(start)
                waits += 1

    def _metered(self, stage: Stage, response: messages.ModelResponse, prompt: str) -> ModelCall:
        reply = "\n".join(call.args_as_json_str() for call in response.tool_calls) or response.text or ""
        usage, model = response.usage, response.model_name or stage.model
        said = stage.role, model, prompt, reply
        if not usage.input_tokens or (reply and not usage.output_tokens):  # the server did not count
            billed = None if usage.cost is None else float(usage.cost)
            return ModelCall(
                *said, cost_usd=None if is_listed(stage, self.prices) else billed, spend_usd=billed
            )
        return ModelCall(
            *said, usage.input_tokens, usage.output_tokens, *dollars(stage, model, usage, self.prices)
        )


def _history(system: str, turns: Sequence[str]) -> list[messages.ModelMessage]:
    return [
        messages.ModelResponse([messages.TextPart(turn)])
        if number % 2
        else messages.ModelRequest([messages.UserPromptPart(turn)], instructions=system)
        for number, turn in enumerate(turns)
    ]
