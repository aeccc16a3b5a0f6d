"""The instruction sets for byte dot products, and the choice of one for this process."""

from typing import NamedTuple

from llvmlite import binding
from numba.core.registry import cpu_target

# LLVM compiles this to `sdot` on an Arm CPU that has it. Its feature list omits what the CPU's name implies.
DOT_PRODUCT_PROBE = """
define i32 @probe(<16 x i8> %a, <16 x i8> %b) {
  %x = sext <16 x i8> %a to <16 x i32>
  %y = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
"""


class InstructionSet(NamedTuple):
    name: str
    feature: str  # as LLVM names it
    intrinsic: str  # "" for portable code
    register_bytes: int
    word_bytes: int  # the byte products that are summed in one lane; with 4, the instruction also accumulates
    lane_count: int  # of a `simd.Vector`, such that the accumulators of four vectors stay in registers
    has_unsigned_operand: bool = True


ARM_DOT_PRODUCT = InstructionSet(
    "Arm dot product", "dotprod", "aarch64.neon.sdot.v4i32.v16i8", 16, 4, 16, False
)
PORTABLE = InstructionSet("portable", "", "", 32, 2, 16)
INSTRUCTION_SETS = (  # in order of preference
    InstructionSet("AVX-512 VNNI", "avx512vnni", "x86.avx512.vpdpbusd.512", 64, 4, 32),
    InstructionSet("AVX-VNNI", "avxvnni", "x86.avx512.vpdpbusd.256", 32, 4, 16),
    InstructionSet("AVX2", "avx2", "x86.avx2.pmadd.ub.sw", 32, 2, 16),
    ARM_DOT_PRODUCT,
)


def select_instruction_set(triple: str, cpu_name: str, features: str) -> InstructionSet:
    """Return the best instruction set of an LLVM target."""
    enabled = features.split(",")
    if triple.startswith(("aarch64", "arm64")):
        machine = binding.Target.from_triple(triple).create_target_machine(cpu_name, features)
        if "sdot" in machine.emit_assembly(binding.parse_assembly(DOT_PRODUCT_PROBE)):
            return ARM_DOT_PRODUCT
    return next((entry for entry in INSTRUCTION_SETS if f"+{entry.feature}" in enabled), PORTABLE)


# Numba's target is the host, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES is set. Its cache is keyed by the target too.
INSTRUCTION_SET = select_instruction_set(*cpu_target.target_context.codegen().magic_tuple())
