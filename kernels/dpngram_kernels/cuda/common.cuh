// Definitions that several kernels share.

// The bits of `a` where `mask` has ones, and of `b` elsewhere.
__device__ __forceinline__ unsigned blend(unsigned mask, unsigned a, unsigned b) { return (a & mask) | (b & ~mask); }

#if __CUDA_ARCH__ < 800
template <class Sums>
INSTRUCTION Sums mma16(uint2 a0, uint2 a1, Half2 b0, Half2 b1, Sums c) { return mma8(a1, b1, mma8(a0, b0, c)); }
INSTRUCTION Half2 max2(Half2 a, Half2 b) { return blend(compare_ge2(a, b), a, b); }
#endif

// A window or a path: a row of `Spans` in interface.py, and a score. A window's is the least that a path needs.
struct Span {
  int row, top, bottom, column, left, right;
  float score;
};

__device__ __forceinline__ int get_thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
