"""Matrix products on packed weights, in float32, bfloat16 and int8."""
