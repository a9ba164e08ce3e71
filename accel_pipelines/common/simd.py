"""The CPU's vector extensions, as NumPy finds them on Linux, macOS and Windows."""


def simd_extensions() -> set[str]:
    import numpy as np

    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return {*extensions.get("baseline", ()), *extensions.get("found", ())}


def has_fast_int8() -> bool:
    """Without loading Numba. Newer NumPy names AVX2 by its level of x86."""
    return bool(simd_extensions() & {"AVX2", "X86_V3", "ASIMDDP"})
