"""Each provider's protocol, through its real client."""

import socket

import pytest

from niki_ablate.core.errors import TrialError
from tests.review.provider_server import Reply
from tests.review.support import PLANTED_LINE, REVIEWER_ONLY, arm, clamp_task, finding, play_live

PROVIDERS = {  # provider: model, dollars for the server's 1,000 tokens in and 100 out
    "anthropic": ("claude-sonnet-4-6", 0.0045),
    "openai": ("gpt-4o", 0.0035),
    "google": ("gemini-2.5-flash", 0.00055),
    "ollama": ("llama3", None),
}
CATCH = {"findings": [finding(PLANTED_LINE)]}
AT_ONCE = {"retry-after-ms": "10"}
pytestmark = [pytest.mark.filterwarnings("ignore:Model .* is deprecated"), pytest.mark.usefixtures("quick")]
every_provider = pytest.mark.parametrize("provider", PROVIDERS)


def review(tmp_path, provider, **options):
    config = arm(*REVIEWER_ONLY, provider=provider, model=PROVIDERS[provider][0])
    return play_live(tmp_path, clamp_task(), config, **options)


def dollars(provider, calls):
    each = PROVIDERS[provider][1]
    return each and pytest.approx(calls * each)


@every_provider
@pytest.mark.smoke
def test_a_review_is_metered_by_role(tmp_path, server, provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "the-key\n")
    server.script["review"] = [CATCH]
    outcome = review(tmp_path, provider)
    assert (outcome.caught, outcome.input_tokens, outcome.output_tokens) == (True, 2000, 200)
    assert (outcome.cost_usd, outcome.models) == (dollars(provider, 2), (PROVIDERS[provider][0],))
    assert outcome.details["roles"]["coder"]["cost_usd"] == dollars(provider, 1)
    request = server.requests[-1]
    assert {"the-key", "Bearer the-key"} & set(request.headers.values())
    assert "8192" in request.text and 'emperature": 0.2' in request.text and "the Reviewer" in request.text


@every_provider
def test_a_busy_provider_is_waited_for_and_nothing_is_paid_twice(tmp_path, server, provider):
    server.script["review"] = [Reply(status=500, headers=AT_ONCE), Reply(status=429, headers=AT_ONCE), CATCH]
    outcome = review(tmp_path, provider)
    assert (outcome.caught, outcome.cost_usd) == (True, dollars(provider, 2))
    assert server.steps == ["write", "review", "review", "review"] and not outcome.spend_is_partial


@every_provider
def test_a_long_wait_is_handed_to_the_runner(tmp_path, server, provider):
    server.script["review"] = [Reply(status=429, headers={"Retry-After": "900"})]
    with pytest.raises(TrialError, match="HTTP 429") as caught:
        review(tmp_path, provider)
    error = caught.value
    assert (error.retry_after, error.fatal, error.spend_usd) == (900, False, dollars(provider, 1))


@every_provider
@pytest.mark.parametrize(
    ("reply", "message", "paid_calls"),
    [
        (Reply(CATCH, cut_off=True), "cut off at 8192 tokens", 2),
        (Reply("Looks good to me!"), "not in the form", 2),
        (Reply({"findings": [{"claim": "Bad."}]}), "findings.0.blocking", 2),
        (Reply(CATCH, dropped=True), "failed", 1),
        (Reply(body="<html>Gateway</html>"), "failed", 1),
    ],
)
def test_a_bad_reply_is_an_error_with_its_cost(tmp_path, server, provider, reply, message, paid_calls):
    server.script["review"] = [reply]
    with pytest.raises(TrialError, match=message) as caught:
        review(tmp_path, provider)
    assert (caught.value.fatal, caught.value.spend_usd) == (False, dollars(provider, paid_calls))
    assert bool(caught.value.spend_is_partial) is (paid_calls == 1 or provider == "ollama")  # it has no price
    assert server.steps == ["write", "review"]


@every_provider
def test_a_rejected_key_is_fatal_and_not_repeated(tmp_path, server, provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "hunter2")
    server.always["write"] = Reply("Wrong key hunter2.", status=401)
    with pytest.raises(TrialError, match=f"{provider.upper()}_API_KEY") as caught:
        review(tmp_path, provider)
    assert caught.value.fatal and "hunter2" not in str(caught.value)
    assert server.steps == ["write"]


def test_google_rejects_a_key_with_status_400(tmp_path, server):
    body = (
        '{"error": {"code": 400, "message": "API key not valid.", "status": "INVALID_ARGUMENT", "details": '
        '[{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}]}}'
    )
    server.always["write"] = Reply(status=400, body=body)
    with pytest.raises(TrialError) as caught:
        review(tmp_path, "google")
    assert caught.value.fatal


def test_a_provider_that_stays_down_is_an_error(tmp_path, server):
    server.always["write"] = Reply(status=503, headers=AT_ONCE)
    with pytest.raises(TrialError, match="HTTP 503") as caught:
        review(tmp_path, "openai")
    assert (len(server.requests), caught.value.spend_usd) == (5, 0)


def test_waiting_on_a_rate_limit_uses_none_of_the_trials_time(tmp_path, server):
    server.script["review"] = [Reply(status=429, headers={"Retry-After": "100"}), CATCH]
    outcome = review(tmp_path, "openai", timeout=60)
    assert (outcome.caught, outcome.timed_out) == (True, False)
    assert server.requests[2].time - server.requests[1].time >= 100


def test_a_slow_model_is_a_miss_of_unknown_cost(tmp_path, server):
    server.script["review"] = [Reply(CATCH, delay=100)]
    outcome = review(tmp_path, "openai", timeout=60)
    assert (outcome.caught, outcome.timed_out, outcome.cost_usd, outcome.tokens) == (False, True, None, None)
    assert outcome.paid_usd == outcome.details["roles"]["coder"]["cost_usd"] == dollars("openai", 1)
    assert outcome.spend_is_partial
    server.script["write"] = [Reply(delay=100)]
    assert review(tmp_path, "openai", timeout=60).paid_usd is None


@every_provider
def test_a_request_that_reached_no_server_is_free(tmp_path, server, provider, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(TrialError, match="failed") as caught:
            review(tmp_path, provider)
    assert caught.value.spend_usd == 0


@pytest.mark.parametrize("usage", [False, {"prompt_tokens": 9, "completion_tokens": 0, "total_tokens": 9}])
def test_usage_that_is_not_reported_is_unknown(tmp_path, server, usage):
    server.script["review"] = [Reply(CATCH, usage=usage)]
    outcome = review(tmp_path, "openai")
    assert (outcome.caught, outcome.cost_usd, outcome.tokens) == (True, None, None)


@pytest.mark.parametrize(
    ("replies", "sign"), [("tool", '"tool_choice"'), ("native", '"json_schema"'), ("prompted", "JSON")]
)
def test_ways_to_ask_for_structure(tmp_path, server, replies, sign):
    server.script["review"] = ['Here:\n```json\n{"findings": []}\n```']
    assert review(tmp_path, "openai", replies=replies).caught is False
    assert sign in server.requests[-1].text and "first_line" in server.requests[-1].text
    assert ("tools" in server.requests[-1].body) is (replies == "tool")


def test_a_server_of_ones_own_gets_its_price_and_no_other_providers_key(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    own = {"lab": {"base_url": f"{server.url}/v1/chat/completions"}}
    config = arm(*REVIEWER_ONLY, provider="lab", model="m-1.5", providers=own)
    config["pipeline"]["stages"][1] |= {"reasoning_effort": "high", "max_tokens": 77}
    assert play_live(tmp_path, clamp_task(), config).cost_usd is None
    outcome = play_live(tmp_path, clamp_task(), config, prices={"m-1.5": {"input": 1, "output": 10}})
    assert outcome.cost_usd == pytest.approx(0.004)
    request = server.requests[-1]
    assert (request.body["max_tokens"], request.body["reasoning_effort"]) == (77, "high")
    assert "for-openai-only" not in str(request.headers)
