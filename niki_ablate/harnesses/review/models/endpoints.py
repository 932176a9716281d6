"""Where a provider's requests go, and with which key."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from niki_ablate.core.errors import AblateError
from niki_ablate.core.records import Table
from niki_ablate.harnesses.niki_config import COMPATIBLE_URLS

_ADDRESSES = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "google": "https://generativelanguage.googleapis.com",
    "ollama": "http://localhost:11434/v1",
    **COMPATIBLE_URLS,
}
"""These enter the trials' ids. pydantic-ai has no address for Ollama, and leaves the first three to SDKs whose
versions are in no id. The niki harness needs the rest without pydantic-ai."""
_OTHER_KEY_VARIABLES = {"google": "GEMINI_API_KEY", "zen": "OPENCODE_API_KEY"}
OWN_PROTOCOLS = ("anthropic", "google")
"""Every other provider is spoken to as OpenAI is."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: str
    base_url: str = field(repr=False)
    key: str | None = field(repr=False)

    @property
    def key_variable(self) -> str:
        return _variable(self.provider, "API_KEY")

    @property
    def is_default(self) -> bool:
        return self.base_url == _ADDRESSES.get(self.provider)

    @property
    def lacks_key(self) -> bool:
        """A server of the user's own may not want one."""
        return self.key is None and self.is_default and self.provider != "ollama"

    @property
    def address(self) -> str:
        """The base URL without credentials."""
        parts = urlsplit(self.base_url)
        return parts.netloc.rpartition("@")[2] + parts.path


def endpoint(path: Path, config: Table, provider: str) -> Endpoint:
    """As in niki, the environment beats the arm's `[providers]` entry."""
    entry, variable = config["providers"].get(provider, {}), _variable(provider, "BASE_URL")
    url = os.environ.get(variable, "").strip() or entry.get("base_url") or _ADDRESSES.get(provider)
    if not url:
        raise AblateError(
            f"{path}: providers.{provider}.base_url: missing. Give the address of the provider's "
            f"OpenAI-compatible API there, or in {variable}."
        )
    if not re.fullmatch(r"https?://([^/\s]*@)?([\w.-]+|\[[\w:.]+\])(:\d{1,5})?([/?]\S*)?", url):
        source = variable if os.environ.get(variable) else f"{path}: providers.{provider}.base_url"
        raise AblateError(f"{source}: not an address. Write one such as http://localhost:8000/v1.")
    names = (_variable(provider, "API_KEY"), _OTHER_KEY_VARIABLES.get(provider, ""))
    keys = [*(os.environ.get(name, "") for name in names), entry.get("api_key", "")]
    return Endpoint(provider, _base(provider, url), next(filter(None, map(str.strip, keys)), None))


def _variable(provider: str, suffix: str) -> str:
    return re.sub(r"\W", "_", f"{provider}_{suffix}").upper()


def _base(provider: str, url: str) -> str:
    """What the provider's client wants, from a host, an API root or a whole route."""
    url = re.sub(r"(/chat/completions|/responses|/messages)?/*$", "", url)
    if provider in OWN_PROTOCOLS:
        return re.sub(r"/v1(beta)?$", "", url)
    return url if urlsplit(url).path else f"{url}/v1"
