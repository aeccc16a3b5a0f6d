import pytest
from llvmlite import binding

from dpngram_kernels.instruction_sets import select_instruction_set

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ((X86, "sapphirerapids", "+avx2,+avx512vnni,+avxvnni"), "AVX-512 VNNI"),
        ((X86, "alderlake", "+avx2,-avx512vnni,+avxvnni"), "AVX-VNNI"),
        ((X86, "znver3", "+avx2,-avx512vnni,-avxvnni,-avxvnniint8"), "AVX2"),
        ((X86, "generic", ""), "portable"),
        (("arm64-apple-darwin", "apple-m1", ""), "Arm dot product"),
        ((ARM, "neoverse-n1", "+neon"), "Arm dot product"),
        ((ARM, "cortex-a72", "+neon"), "portable"),
    ],
)
def test_the_best_instruction_set_of_the_target_is_selected(target, expected):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    assert select_instruction_set(*target).name == expected
