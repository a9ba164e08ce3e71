"""The layout that most decoder-only families share with Llama, under its config's names."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import AttentionKind, Heads
from accel_pipelines.models.blocks import (
    AttentionSpec,
    BlockSpec,
    ExpertsSpec,
    FeedForwardSpec,
    MatrixSpec,
    NormSpec,
    activation_named,
    rms_norm,
)
from accel_pipelines.models.rotary import rope_parameters, rotary_spec
from accel_pipelines.models.spec import Layer, ModelSpec, StackSpec, TransformerSpec

FULL, SLIDING = "full_attention", "sliding_attention"
FREQUENCIES = "model.rotary_emb.inv_freq"
_Block = TypeVar("_Block", bound=BlockSpec)


def projection(*modules: str, has_bias: bool = False, **fields: Any) -> MatrixSpec:
    return MatrixSpec(modules, has_bias, has_massive_inputs=True, **fields)


@dataclass(frozen=True)
class LlamaLayout:
    """Further keywords replace the fields of a block."""

    config: Any
    gain_offset: float = 0.0  # of all its norms
    activation: str | None = None  # in place of `hidden_act`
    by_layer: tuple[str, ...] = ()  # the fields that its `per_layer_config` may set

    def __post_init__(self) -> None:
        varying = getattr(self.config, "per_layer_attributes", None) or ()
        if others := sorted({*varying} - {*self.by_layer}):
            raise UnsupportedError(f"the engine has no {others[0]} by layer for this family")

    @property
    def heads(self) -> Heads:
        config, count = self.config, self.config.num_attention_heads
        size = getattr(config, "head_dim", None) or config.hidden_size // count
        return Heads(count, size, count // config.num_key_value_heads)

    @property
    def full_layers(self) -> list[str]:
        """For a model without a mask for a window. Its cache would forget what lies before one."""
        config = self.config
        if getattr(config, "sliding_window", None) or getattr(config, "attention_chunk_size", None):
            raise UnsupportedError(f"the engine has no sliding_window for {config.model_type}")
        return [FULL] * config.num_hidden_layers

    @property
    def equal_layers(self) -> list[str]:
        """For a model whose window, if it has one, holds in every layer."""
        layer_type = FULL if getattr(self.config, "sliding_window", None) is None else SLIDING
        return [layer_type] * self.config.num_hidden_layers

    @property
    def head_norms(self) -> tuple[NormSpec, NormSpec]:
        return self.norm("self_attn.q_norm"), self.norm("self_attn.k_norm")

    def norm(self, module: str | None) -> NormSpec:
        return rms_norm(module, self.config.rms_norm_eps, self.gain_offset)

    def attention(self, layer_type: str, has_bias: bool = False, **fields: Any) -> AttentionSpec:
        if layer_type not in (FULL, SLIDING):
            raise UnsupportedError(f"the engine has no layer type {layer_type!r}")
        if layer_type == SLIDING and not getattr(self.config, "sliding_window", None):
            raise UnsupportedError("the config has sliding layers, but no sliding_window")
        heads = self.heads
        if "rotary" not in fields:
            parameters = rope_parameters(self.config, layer_type)
            fields["rotary"] = rotary_spec(parameters, heads.head_dim, FREQUENCIES)
        block = AttentionSpec(
            self.norm("input_layernorm"),
            projection(*(f"self_attn.{name}_proj" for name in "qkv"), has_bias=has_bias),
            projection("self_attn.o_proj", has_bias=has_bias),
            AttentionKind.PAGED,
            heads,
            query_scale=heads.head_dim**-0.5,
            window=self.config.sliding_window if layer_type == SLIDING else 0,
        )
        return replace(block, **fields)

    def feed_forward(
        self, module: str = "mlp", width: int | None = None, has_bias: bool = False, **fields: Any
    ) -> FeedForwardSpec:
        block = FeedForwardSpec(
            self.norm("post_attention_layernorm"),
            projection(f"{module}.gate_proj", f"{module}.up_proj", has_bias=has_bias),
            projection(f"{module}.down_proj", has_bias=has_bias),
            self.config.intermediate_size if width is None else width,
            activation_named(self.activation or self.config.hidden_act, gated=True),
        )
        return replace(block, **fields)

    def experts(
        self, module: str, width: int, count: int, per_entry: int, *router: str, **fields: Any
    ) -> ExpertsSpec:
        """A choice of experts is sensitive, so the `router` keeps its precision."""
        block = ExpertsSpec(
            **vars(self.feed_forward(module + ".{}", width)),
            stacked=(f"{module}.gate_up_proj", f"{module}.down_proj"),
            count=count,
            per_entry=per_entry,
            router=projection(*router, precision="float32"),
        )
        return replace(block, **fields)

    def model(
        self, layers: Iterable[Layer], embedding_scale: float = 1.0, **fields: Any
    ) -> ModelSpec:
        config = self.config
        own = tuple(layers)[: config.num_hidden_layers]
        decoder = TransformerSpec(
            "model.embed_tokens.weight",
            config.vocab_size,
            StackSpec("model.layers.{}.", config.hidden_size, own),
            embedding_scale,
            final_norm=self.norm("model.norm"),
        )
        ignored = "*.rotary_emb*", "*.embed_scale", *fields.pop("ignored", ())
        return ModelSpec(None, decoder, None, base_prefix="model.", ignored=ignored, **fields)


def with_output(block: _Block, **fields: Any) -> _Block:
    return replace(block, output=replace(block.output, **fields))


def text_part(spec: ModelSpec, *others: str) -> ModelSpec:
    """Of a multimodal model, whose `others` are the modules that text never meets."""
    renamed = (
        (r"^(model\.language_model|language_model\.model)\.", "model."),
        (r"^language_model\.lm_head\.", "lm_head."),
        *((rf"^{name}\.", f"model.{name}.") for name in others),
    )
    unused = tuple(f"model.{name}.*" for name in others)
    return replace(spec, renamed=renamed + spec.renamed, unused=unused + spec.unused)
