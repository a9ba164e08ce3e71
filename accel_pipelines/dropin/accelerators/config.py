"""The keywords that `pipeline` adds, checked before anything is loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import torch

from accel_pipelines.common.precisions import PRECISIONS, QUANTIZED
from accel_pipelines.dropin.accelerators.names import ALIASES, AUTO, NAMES, NONE, TORCHSCRIPT
from accel_pipelines.dropin.accelerators.registry import ACCELERATORS, accelerator_named
from accel_pipelines.dropin.loading.arguments import PipelineArguments, dtype_name
from accel_pipelines.errors import AccelerationWarning, UnsupportedError, suggestion, warn
from accel_pipelines.shortlist import Shortlist
from accel_pipelines.weights.manifest import Manifest

_KEYWORDS = ("accelerator", "accelerator_options", "precision", "threads", "fallback", "shortlist")


@dataclass(frozen=True)
class AcceleratorConfig:
    accelerator: str  # as the caller spelt it
    named: str  # the one to try first
    options: Mapping[str, Any]
    precision: str | None  # as asked for, by `precision` or by `dtype`
    dtype_given: bool
    exported_precision: str | None
    threads: int | None
    fallback: bool
    shortlist: Shortlist | None = None  # with the special tokens

    @classmethod
    def parse(
        cls,
        accelerator: str | None,
        options: Mapping[str, Any] | None,
        precision: object,
        threads: int | None,
        fallback: bool,
        arguments: PipelineArguments,
        export: Manifest | None = None,
    ) -> "AcceleratorConfig":
        for name in arguments.options:
            if hint := suggestion(name, _KEYWORDS, cutoff=0.8):
                raise ValueError(f"Unknown keyword {name!r}.{hint}")
        accelerator = AUTO if accelerator is None else accelerator
        _choose("accelerator", accelerator, (AUTO, NONE, *NAMES, *ALIASES))
        named = ALIASES.get(accelerator, accelerator)
        if named == AUTO and options:  # Its only one is TorchScript's.
            named = TORCHSCRIPT
        _check_options(named, accelerator, options)
        if threads is not None and not (isinstance(threads, Integral) and threads > 0):
            raise ValueError(f"threads must be a whole number from 1 up, not {threads!r}.")
        if not isinstance(fallback, bool):
            raise ValueError(f"fallback must be True or False, not {fallback!r}.")

        dtype = dtype_name(arguments.dtype) if isinstance(arguments.dtype, torch.dtype) else None
        if precision is not None:
            precision = dtype_name(precision)
            _check_precision(precision, dtype, accelerator, arguments.device)
        return cls(
            accelerator,
            named,
            dict(options or {}),
            precision or dtype,
            dtype is not None,
            export.precision if export else None,
            threads and int(threads),
            fallback,
        )

    @classmethod
    def automatic(cls) -> "AcceleratorConfig":
        return cls.parse(AUTO, None, None, None, True, PipelineArguments())

    def title_of(self, name: str) -> str:
        """A message speaks of an accelerator only to a caller who named it."""
        is_named = name == self.named and self.accelerator != AUTO
        return f"the {name} accelerator" if is_named else accelerator_named(name).title

    @property
    def is_default(self) -> bool:
        return self.named == AUTO and self.precision is None

    @property
    def float_dtype(self) -> torch.dtype | None:
        """What a transformers model must be converted to, to run in the precision asked for."""
        is_float = self.precision not in (None, *QUANTIZED)
        return getattr(torch, str(self.precision)) if is_float else None

    def applied_to(self, arguments: PipelineArguments) -> PipelineArguments:
        """The dtype and the device to load with. Accelerators start from the stored dtype."""
        if self.accelerator == NONE:  # transformers takes any GPU that it finds.
            return replace(arguments, dtype=self.float_dtype or arguments.dtype).with_device(None)
        precision = self.precision or self.exported_precision
        on_gpu = torch.cuda.is_available() and precision not in QUANTIZED
        return arguments.with_device(None if on_gpu else "cpu")

    def fall_back(self, reason: str, instead: str = NONE) -> None:
        if not self.fallback:
            raise UnsupportedError(f"Cannot accelerate with fallback=False: {reason}.")
        way = "the slow way, through transformers" if instead == NONE else f"on {instead!r} instead"
        warn(f"Running {way}: {reason}", AccelerationWarning)

    def warn_of_slow_path(self, reason: str, is_unexpected: bool = False) -> None:
        """For one that is never an error. "auto" may choose it, and then a note is enough."""
        if is_unexpected or self.named != AUTO or not self.fallback:
            warn(f"Running the slow way, through transformers: {reason}", AccelerationWarning)


def _choose(what: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        listed = ", ".join(map(repr, choices)) or "none"
        raise ValueError(
            f"Unknown {what} {value!r}. The choices are: {listed}.{suggestion(value, choices)}"
        )


def _check_options(chosen: str, spelt: str, options: Mapping[str, Any] | None) -> None:
    if options is not None and not isinstance(options, Mapping):
        raise ValueError(f"accelerator_options must be a mapping, not {options!r}.")
    types = {} if chosen in (AUTO, NONE) else ACCELERATORS[chosen].option_types
    for name, value in (options or {}).items():
        _choose(f"{spelt!r} accelerator option", name, tuple(types))
        if not isinstance(value, types[name]):
            kind = getattr(types[name], "__name__", types[name])
            raise ValueError(f"The option {name!r} takes a {kind}, not {value!r}.")


def _check_precision(precision: str, dtype: str | None, accelerator: str, device: object) -> None:
    _choose("precision", precision, PRECISIONS)
    if dtype not in (None, precision):
        raise ValueError(f"precision={precision!r} conflicts with dtype={dtype}. Pass only one.")
    if precision in QUANTIZED and accelerator == NONE:
        raise ValueError(
            f"precision={precision!r} needs an accelerator, and accelerator='none' has none."
        )
    by_number = device is None or isinstance(device, int)
    on_cpu = str(device) in ("cpu", "-1") or (by_number and not torch.accelerator.is_available())
    if precision == "float16" and on_cpu:
        raise ValueError("precision='float16' needs a GPU. On a CPU, use 'bfloat16' or 'int8'.")
