"""What each path answers, and what it counts."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import Response

from accel_pipelines.server.admission import Admission, Ticket
from accel_pipelines.server.downloads import Downloads
from accel_pipelines.server.limits import Limits
from accel_pipelines.server.openapi import Endpoint, description_of
from accel_pipelines.server.pairs import language_name
from accel_pipelines.server.schemas import (
    Detection,
    DetectRequest,
    FileRequest,
    FileResponse,
    FrontendSettings,
    Health,
    Language,
    SourceLanguage,
    TranslateRequest,
    TranslateResponse,
)
from accel_pipelines.server.service import Service
from accel_pipelines.server.uploads import SUFFIXES, name_of, parsed_file
from accel_pipelines.translate.interfaces import AUTO

DOWNLOAD = "/download_file/{link}"
_BYTES = "application/octet-stream"
_TYPING_PAUSE = 500  # in milliseconds


class Endpoints:
    """A handler returns a response, or the value of its JSON."""

    def __init__(self, service: Service, limits: Limits, has_keys: bool) -> None:
        self._service, self._limits, self._has_keys = service, limits, has_keys
        self.admission, self.downloads = Admission(limits), Downloads(limits)
        self.metrics = _Metrics(lambda: len(self.admission.places))
        self.all = [
            Endpoint("/translate", self.translate, TranslateResponse, TranslateRequest),
            Endpoint("/detect", self.detect, list[Detection], DetectRequest),
            Endpoint("/translate_file", self.translate_file, FileResponse, FileRequest),
            Endpoint(DOWNLOAD, self.download, _BYTES),
            Endpoint("/languages", self.languages, list[SourceLanguage]),
            Endpoint("/frontend/settings", self.settings, FrontendSettings),
            Endpoint("/health", self.health, Health),
            Endpoint("/metrics", self.show_metrics, "text/plain", is_private=True),
            Endpoint("/openapi.json", self.describe, dict[str, Any]),
            Endpoint("/spec", self.describe, dict[str, Any]),  # LibreTranslate's path for it
        ]  # fmt: skip

    async def translate(self, request: Request, own: TranslateRequest, place: Ticket) -> Any:
        """Translate a text, or a list of them."""
        characters, source = self._size_of(own), _source_of(own.source)
        weight = min(characters * (1 + own.alternatives), self._limits.characters)
        options = source, own.target, own.format == "html", own.alternatives
        work = partial(self._service.texts, own.texts, *options)
        answers = await place.run(work, request, weight)
        self._count(characters, (flag for each in answers for flag in each.flags))
        fields: dict[str, list[Any]] = {"translatedText": [each.text for each in answers]}
        if source is None:
            fields["detectedLanguage"] = [each.detected for each in answers]
        if own.alternatives:
            fields["alternatives"] = [each.alternatives for each in answers]
        fields["flags"] = [each.flags for each in answers]
        return {name: one for name, [one] in fields.items()} if isinstance(own.q, str) else fields

    async def detect(self, request: Request, own: DetectRequest, place: Ticket) -> Any:
        """Find a text's language. A list is taken as one text."""
        self._size_of(own)
        return await place.run(partial(self._service.detections, " ".join(own.texts)), request)

    async def translate_file(self, request: Request, own: FileRequest, place: Ticket) -> Any:
        """Translate a file, and give a link to the result."""
        columns = [own.column] if isinstance(own.column, str) else own.column
        read = partial(
            parsed_file, own.file, columns=columns, encoding=own.encoding, limits=self._limits
        )
        work = partial(self._service.file, read, _source_of(own.source), own.target)
        data, flags, characters = await place.run(
            work, request, self._limits.characters, self.downloads.make_room
        )
        self._count(characters, flags)
        name = name_of(own.file)
        suffix = ".po" if name.suffix.lower() == ".pot" else name.suffix
        link = self.downloads.add(
            f"{name.stem}.{own.target}{suffix}", own.file.data if data is None else data
        )
        url = str(request.base_url).rstrip("/") + DOWNLOAD.format(link=link)
        return {"translatedFileUrl": url, "flags": flags}

    def download(self, request: Request) -> Response:
        """Fetch a translated file."""
        file = self.downloads.fetch(request.path_params["link"])
        name = quote(file.name, safe="", errors="replace")
        headers = {
            "content-disposition": f"attachment; filename*=UTF-8''{name}",
            "cache-control": "no-store",
        }
        return Response(file.data, headers=headers, media_type=_BYTES)

    def languages(self, request: Request) -> Any:
        """List the languages, each with the targets that it can be translated into."""
        return self._languages

    @cached_property
    def _languages(self) -> list[dict[str, Any]]:
        pairs = self._service.pairs
        codes = sorted({*pairs.sources, *pairs.targets})
        return [_named(code) | {"targets": sorted(pairs.targets_of(code))} for code in codes]

    def settings(self, request: Request) -> Any:
        """Give what a client's page needs to know."""
        source, target = map(_named, self._service.pairs.first)
        return FrontendSettings(
            apiKeys=self._has_keys,
            keyRequired=self._has_keys,
            charLimit=self._limits.characters,
            frontendTimeout=_TYPING_PAUSE,
            filesTranslation=True,
            supportedFilesFormat=SUFFIXES,
            suggestions=False,
            language={"source": Language(**source), "target": Language(**target)},
        ).model_dump()

    def health(self, request: Request) -> Any:
        """Say whether the server takes requests."""
        self.admission.check_open()
        return {"status": "ok"}

    def show_metrics(self, request: Request) -> Response:
        """Give Prometheus metrics."""
        return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def describe(self, request: Request) -> Any:
        """Give this description."""
        return description_of(self.all)

    def _size_of(self, own: DetectRequest) -> int:
        characters = sum(len(text) or 1 for text in own.texts)
        if characters > self._limits.characters:
            raise self._limits.too_large(has_file=False)
        return characters

    def _count(self, characters: int, flags: Iterable[dict[str, Any]]) -> None:
        self.metrics.characters.inc(characters)
        for flag in flags:
            self.metrics.flags.labels(flag["reason"]).inc()


def _source_of(code: str) -> str | None:
    return None if code.lower() == AUTO else code


def _named(code: str) -> dict[str, Any]:
    return {"code": code, "name": language_name(code)}


_SECONDS = 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 600


class _Metrics:
    """For Prometheus. No label holds anything that a client wrote."""

    def __init__(self, queue_length: Callable[[], float]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "accel_requests", "Status 499 is a hang-up.", ["path", "status"], registry=registry
        )
        self.seconds = Histogram(
            "accel_request_seconds", "Of successes", ["path"], registry=registry, buckets=_SECONDS
        )
        self.characters = Counter("accel_characters", "Of translated texts", registry=registry)
        self.flags = Counter("accel_flags", "Doubtful translations", ["reason"], registry=registry)
        queue = Gauge("accel_queue_length", "Requests accepted and not done", registry=registry)
        queue.set_function(queue_length)
