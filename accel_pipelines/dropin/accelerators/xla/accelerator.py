"""Converts a model, and checks its TensorFlow twin against it."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch

from accel_pipelines.dropin.accelerators.examples import (
    check_against,
    compare,
    examples_for,
    failing_as_unsupported,
)
from accel_pipelines.dropin.accelerators.protocol import Accelerated, Accelerator, Plan
from accel_pipelines.dropin.accelerators.xla import generation
from accel_pipelines.dropin.accelerators.xla.forward import XlaForward
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.dropin.hf.customization import refuse_customized
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.xla.conversion import in_tensorflow
from accel_pipelines.xla.library import limit_threads, tensorflow_obstacle
from accel_pipelines.xla.strategies import as_strategy


class Xla(Accelerator):
    option_types: ClassVar[Mapping[str, Any]] = {"strategy": object}

    def obstacle(self) -> str | None:
        return tensorflow_obstacle()

    def seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        twin, converted, strategy, notes = _converted(model, plan)
        if plan.shortlist or not converted.supports_xla_generation:
            raise UnsupportedError(
                "it has no shortlist" if plan.shortlist else "the model does not compile"
            )
        inputs = examples_for(twin)[-1]
        inputs["decoder_input_ids"] = inputs["input_ids"]
        with failing_as_unsupported("running it in TensorFlow"), torch.no_grad():
            found = converted({name: each.int().numpy() for name, each in inputs.items()}).logits
            compare(
                {"logits": twin(**inputs).logits}, {"logits": torch.tensor(found.numpy())}, True
            )
        run = generation.Generation(converted, strategy)
        return Accelerated(run, notes, (), generation.unsupported, shapes=run.compiled.shapes)

    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        twin, converted, strategy, notes = _converted(model, plan)
        run = XlaForward(twin, converted, strategy)
        with failing_as_unsupported("compiling"):
            check_against(twin, run, exact=True, shapes=1)
        return Accelerated(run, notes, (), run.unsupported, shapes=run.compiled.shapes)


def _converted(model: Any, plan: Plan) -> tuple[Any, Any, Any, tuple[str, ...]]:
    if plan.precision != "float32":
        raise UnsupportedError(f"it runs in float32, and not in {plan.precision}")
    refuse_customized(model)
    held = limit_threads(plan.threads)
    strategy = as_strategy(
        plan.options.get("strategy", "gpu" if plan.device.type == "cuda" else "cpu")
    )
    notes = [f"TensorFlow runs it on {', '.join(strategy.extended.worker_devices)}"]
    if not held:
        notes.append(f"TensorFlow had started already, so it is not held to {plan.threads} threads")
    twin = shared_copy(model, torch.float32).eval()
    with failing_as_unsupported("converting to TensorFlow"), strategy.scope():
        return twin, in_tensorflow(twin), strategy, tuple(notes)
