"""Who may use the server: the API key, and the defences against other sites' pages."""

import hmac
import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.requests import Request

from accel_pipelines.server.limits import Refusal

_PORT = re.compile(r":\d*$")
_ORIGIN = re.compile(r"\*|[a-z][a-z\d+.-]*://[^/?#@*\s]+")


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def origin_of(text: str) -> str:
    """As a browser sends it."""
    if not _ORIGIN.fullmatch(origin := text.lower().removesuffix("/")):
        raise ValueError(
            f"--allow-origin takes an origin such as https://example.org, not {text!r}."
        )
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


def host_of(text: str) -> str:
    return _PORT.sub("", text.lower()).strip("[]").removesuffix(".")


@dataclass(frozen=True)
class Access:
    keys: Sequence[str] = ()
    origins: Sequence[str] = ()
    hosts: Sequence[str] | None = ()  # beside loopback's own names; None for any

    def check_site(self, request: Request, may_be_a_link: bool) -> None:
        """A page can send a form to any address, and point a name of its own at loopback."""
        headers = request.headers
        host = host_of(headers.get("host", "localhost"))
        if not (self.hosts is None or host in ("localhost", *self.hosts) or is_loopback(host)):
            raise Refusal(
                403, f"This server is not {host!r}. To allow that name, pass --allow-host."
            )
        origin = headers.get("origin")
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_a_pages = origin is not None or (is_foreign and not may_be_a_link)
        if is_a_pages and not self._allows(origin):
            raise Refusal(403, "Pages of other sites need the server's --allow-origin.")

    def cors_headers(self, request: Request) -> dict[str, str]:
        if (origin := request.headers.get("origin")) is None or not self._allows(origin):
            return {}
        return {
            "access-control-allow-origin": origin,
            "access-control-allow-headers": "authorization, *",
            "access-control-allow-private-network": "true",
            "access-control-expose-headers": "content-disposition, retry-after",
            "vary": "origin",
        }

    def _allows(self, origin: str | None) -> bool:
        return origin in self.origins or "*" in self.origins

    def has_key(self, request: Request, given: object) -> bool:
        """`given` is the field's. Without keys any will do, as some clients must send one."""
        return not self.keys or any(
            hmac.compare_digest(each, key.encode())
            for each in _offered(request, given)
            for key in self.keys
        )

    def check_key(self, request: Request, given: object) -> None:
        if not self.has_key(request, given):
            is_wrong = any(_offered(request, given))
            raise Refusal(403, "The API key is wrong." if is_wrong else "An api_key is needed.")


def _offered(request: Request, given: object) -> list[bytes]:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    offered = [given, token.strip() if scheme.lower() == "bearer" else None]
    return [each.encode(errors="surrogatepass") for each in offered if isinstance(each, str)]
