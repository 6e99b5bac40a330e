"""Element types and reductions, with the spellings that people use for them."""

FLOAT8 = ("float8_e4m3", "float8_e5m2")
ITEMSIZE = {"float32": 4, "float64": 8, "float16": 2, "bfloat16": 2, "int32": 4, "int64": 8}
ITEMSIZE |= dict.fromkeys(("int8", "uint8", *FLOAT8), 1)
_SPELLINGS = {
    "float32": ("fp32", "f32", "float", "single"),
    "float64": ("fp64", "f64", "double"),
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16",),
    "int32": ("i32", "int"),
    "int64": ("i64", "long"),
    "int8": ("i8", "char"),
    "uint8": ("u8", "byte"),
    "float8_e4m3": ("float8_e4m3fn", "fp8_e4m3", "f8e4m3", "e4m3"),
    "float8_e5m2": ("fp8_e5m2", "f8e5m2", "e5m2"),
}
DTYPE_ALIASES = {
    prefix + alias: name
    for name, aliases in _SPELLINGS.items()
    for alias in (name, *aliases)
    for prefix in ("", "torch.")
}
REDUCE_OPS = ("sum", "prod", "min", "max", "avg")
REDUCE_OP_ALIASES = {"mean": "avg", "average": "avg", "product": "prod", "add": "sum"}
