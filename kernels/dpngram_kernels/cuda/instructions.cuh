// Wrappers of the PTX instructions that the kernels use. The host tests replace this file with C++ equivalents.

typedef unsigned Half2;  // two float16
constexpr unsigned FULL_MASK = ~0u;

#define INSTRUCTION __device__ __forceinline__

// float32, rounded once. As inline PTX these are never fused, and preserve subnormals although CuPy passes -ftz.
INSTRUCTION float add(float a, float b) {
  asm("add.rn.f32 %0,%1,%2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}
INSTRUCTION float add_clamped(float a, float b) {  // to [0, 1]
  asm("add.rn.sat.f32 %0,%1,%2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}
INSTRUCTION float multiply(float a, float b) {
  asm("mul.rn.f32 %0,%1,%2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}

INSTRUCTION int dot4(unsigned a, unsigned b, int sum) {  // of signed bytes
  asm("dp4a.s32.s32 %0,%1,%2,%3;" : "=r"(sum) : "r"(a), "r"(b), "r"(sum));
  return sum;
}

INSTRUCTION Half2 pack_half2(float low, float high) {
  Half2 packed;
  asm("{.reg .f16 a, b; cvt.rn.f16.f32 a,%1; cvt.rn.f16.f32 b,%2; mov.b32 %0,{a,b};}"
      : "=r"(packed) : "f"(low), "f"(high));
  return packed;
}
INSTRUCTION unsigned compare_ge2(Half2 a, Half2 b) {  // a mask of each half
  asm("set.ge.u32.f16x2 %0,%1,%2;" : "=r"(a) : "r"(a), "r"(b));
  return a;
}
INSTRUCTION Half2 fma2(Half2 a, Half2 b, Half2 c) {
  asm("fma.rn.f16x2 %0,%1,%2,%3;" : "=r"(a) : "r"(a), "r"(b), "r"(c));
  return a;
}
INSTRUCTION Half2 multiply2(Half2 a, Half2 b) {
  asm("mul.rn.f16x2 %0,%1,%2;" : "=r"(a) : "r"(a), "r"(b));
  return a;
}
INSTRUCTION Half2 fma2_clamped(Half2 a, Half2 b, Half2 c) {  // to [0, 1]
  asm("fma.rn.sat.f16x2 %0,%1,%2,%3;" : "=r"(a) : "r"(a), "r"(b), "r"(c));
  return a;
}
INSTRUCTION Half2 add2_clamped(Half2 a, Half2 b) {  // to [0, 1]; NaN becomes 0
  asm("add.rn.sat.f16x2 %0,%1,%2;" : "=r"(a) : "r"(a), "r"(b));
  return a;
}

// c + a x b, for a 16 x 8 matrix a that is distributed over the lanes of a warp.
INSTRUCTION uint2 mma8(uint2 a, Half2 b, uint2 c) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1},{%2,%3},{%4},{%5,%6};"
               : "=r"(c.x), "=r"(c.y) : "r"(a.x), "r"(a.y), "r"(b), "r"(c.x), "r"(c.y));
  return c;
}

// The same with float32 sums.
INSTRUCTION float4 mma8(uint2 a, Half2 b, float4 c) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3};"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w) : "r"(a.x), "r"(a.y), "r"(b));
  return c;
}

#if __CUDA_ARCH__ >= 800
// Two mma8 products in one instruction.
INSTRUCTION uint2 mma16(uint2 a0, uint2 a1, Half2 b0, Half2 b1, uint2 c) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1},{%2,%3,%4,%5},{%6,%7},{%8,%9};"
               : "=r"(c.x), "=r"(c.y)
               : "r"(a0.x), "r"(a0.y), "r"(a1.x), "r"(a1.y), "r"(b0), "r"(b1), "r"(c.x), "r"(c.y));
  return c;
}
INSTRUCTION float4 mma16(uint2 a0, uint2 a1, Half2 b0, Half2 b1, float4 c) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
               : "r"(a0.x), "r"(a0.y), "r"(a1.x), "r"(a1.y), "r"(b0), "r"(b1));
  return c;
}
INSTRUCTION Half2 max2(Half2 a, Half2 b) {
  asm("max.f16x2 %0,%1,%2;" : "=r"(a) : "r"(a), "r"(b));
  return a;
}
#endif
