// A minimal CUDA emulation for running the kernels on the host. Each thread is a coroutine that yields to the next
// lane of its warp at each warp-level instruction. Blocks run sequentially.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <tuple>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ thread_local
#define shared_edges (*dynamic_shared)
#define INSTRUCTION inline

using std::max, std::min;
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(8) int2 { int x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
inline int2 make_int2(int x, int y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

template <class To, class From> To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
template <class T> T __ldg(const T* position) { return *position; }
inline int __float_as_int(float x) { return bit_cast<int>(x); }
inline float __int_as_float(int x) { return bit_cast<float>(x); }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline int atomicMax(int* position, int value) { return std::exchange(*position, max(*position, value)); }
inline int atomicAdd(int* position, int increment) { return std::exchange(*position, *position + increment); }

template <class Function> unsigned map_halves(unsigned a, unsigned b, Function f) {
  return f(a & 0xffff, b & 0xffff) | f(a >> 16, b >> 16) << 16;
}
inline unsigned __vmaxu2(unsigned a, unsigned b) {
  return map_halves(a, b, [](unsigned x, unsigned y) { return max(x, y); });
}
inline unsigned __vcmpne2(unsigned a, unsigned b) {
  return map_halves(a, b, [](unsigned x, unsigned y) { return 0xffffu * (x != y); });
}

// Threads

extern "C" {
thread_local uint4 (*dynamic_shared)[];
void set_shared_memory(void* memory) { dynamic_shared = (uint4(*)[])memory; }
}

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
constexpr unsigned THREADS = 512, HOST = THREADS;
static jmp_buf resume[THREADS + 1];
static unsigned barrier_counts[THREADS];
static std::function<void()> kernel;

__attribute__((noinline)) static void switch_to(unsigned to) {
  if (!_setjmp(resume[std::exchange(threadIdx.x, to)])) _longjmp(resume[to], 1);
}

static void run_thread() {
  for (switch_to(HOST);; switch_to(threadIdx.x + 1 < blockDim.x ? threadIdx.x + 1 : HOST)) kernel();
}

static void start_threads() {
  static ucontext_t context;
  static char stacks[THREADS][1 << 16];
  for (static unsigned t = 0; t < THREADS; t++) {
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[t], context.uc_stack.ss_size = sizeof stacks[t];
    makecontext(&context, run_thread, 0);
    threadIdx.x = t;
    if (!_setjmp(resume[HOST])) setcontext(&context);
  }
}

// Returns 0, and runs nothing, unless the arguments have the number and sizes of the kernel's parameters.
template <class... Parameters>
int launch(void (*function)(Parameters...), int blocks, int threads, const char* arguments, const char* sizes) {
  const char expected[] = {sizeof(Parameters)..., 0};
  if (strcmp(sizes, expected)) return 0;
  auto next = [&](auto value) {
    memcpy(&value, std::exchange(arguments, arguments + sizeof value), sizeof value);
    return value;
  };
  const std::tuple<Parameters...> values{next(Parameters())...};
  kernel = [&] { std::apply(function, values); };
  start_threads();
  gridDim.x = blocks, blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) switch_to(0);
  return 1;
}

#define EXPORT(name)                                                                                \
  extern "C" int launch_##name(int blocks, int threads, const char* arguments, const char* sizes) { \
    return launch(name, blocks, threads, arguments, sizes);                                         \
  }

// Warp-level instructions

inline unsigned get_lane() { return threadIdx.x % 32; }
inline void __syncthreads() { switch_to((threadIdx.x + 1) % blockDim.x); }

// Exchanges are double-buffered, because other lanes may still be reading the previous buffer.
inline unsigned get_buffer_index() { return barrier_counts[threadIdx.x] % 2; }

inline void __syncwarp(int line = __builtin_LINE()) {
  static int lines[2];
  if (get_lane() == 0) lines[get_buffer_index()] = line;
  if (lines[get_buffer_index()] != line) fprintf(stderr, "lanes diverged position line %d\n", line), abort();
  barrier_counts[threadIdx.x]++;
  switch_to(threadIdx.x - get_lane() + (get_lane() + 1) % 32);
}

template <class T> const T* gather(T value, int line) {
  static T buffers[2][32];
  T* values = buffers[get_buffer_index()];
  values[get_lane()] = value;
  __syncwarp(line);
  return values;
}
template <class T> T __shfl_sync(unsigned, T value, int from, int line = __builtin_LINE()) {
  return gather(value, line)[from];
}
template <class T> T __shfl_xor_sync(unsigned, T value, int mask, int line = __builtin_LINE()) {
  return gather(value, line)[get_lane() ^ mask];
}
template <class T> T __shfl_up_sync(unsigned, T value, int delta, int line = __builtin_LINE()) {
  return gather(value, line)[get_lane() < delta ? get_lane() : get_lane() - delta];
}
inline unsigned __ballot_sync(unsigned, bool vote, int line = __builtin_LINE()) {
  const bool* votes = gather(vote, line);
  unsigned mask = 0;
  for (int lane = 0; lane < 32; lane++) mask |= unsigned(votes[lane]) << lane;
  return mask;
}

// instructions.cuh

typedef unsigned Half2;
constexpr unsigned FULL_MASK = ~0u;

inline float add(float a, float b) { return a + b; }
inline float add_clamped(float a, float b) { return std::clamp(a + b, 0.f, 1.f); }
inline float multiply(float a, float b) { return a * b; }
inline int dot4(unsigned a, unsigned b, int sum) {
  for (int k = 0; k < 32; k += 8) sum += (signed char)(a >> k) * (signed char)(b >> k);
  return sum;
}

static const struct Float16 {
  float values[1 << 16];
  Float16() {
    for (int h = 0; h < 1 << 16; h++) {
      const int exponent = h >> 10 & 31, fraction = h & 1023;
      const float size = exponent == 31 ? NAN : ldexpf(fraction + (exponent ? 1024 : 0), max(exponent, 1) - 25);
      values[h] = h >> 15 ? -size : size;
    }
  }
} float16;

// Round to the nearest float16 by adding a constant whose ULP equals the ULP of the result.
inline unsigned to_half(double x) {
  if (std::isnan(x)) return 0x7fff;
  const long long exponent = max(bit_cast<long long>(fabs(x)) >> 52, 1023LL - 14), magic = (exponent + 42) << 52;
  const long long units = bit_cast<long long>(fabs(x) + bit_cast<double>(magic)) - magic;
  return std::signbit(x) << 15 | min(((exponent - 1009) << 10) + units, 0x7c00LL);
}
inline double get_low(Half2 x) { return float16.values[x & 0xffff]; }
inline double get_high(Half2 x) { return float16.values[x >> 16]; }
inline Half2 pack_half2(double low, double high) { return to_half(low) | to_half(high) << 16; }
inline unsigned compare_ge2(Half2 a, Half2 b) {
  return map_halves(a, b, [](unsigned x, unsigned y) { return 0xffffu * (get_low(x) >= get_low(y)); });
}
inline Half2 fma2(Half2 a, Half2 b, Half2 c) {
  return pack_half2(get_low(a) * get_low(b) + get_low(c), get_high(a) * get_high(b) + get_high(c));
}
inline Half2 add2_clamped(Half2 a, Half2 b) {  // fmax returns 0 for NaN, as the saturation does
  return pack_half2(fmin(fmax(get_low(a) + get_low(b), 0), 1), fmin(fmax(get_high(a) + get_high(b), 0), 1));
}
inline Half2 multiply2(Half2 a, Half2 b) { return pack_half2(get_low(a) * get_low(b), get_high(a) * get_high(b)); }
inline Half2 fma2_clamped(Half2 a, Half2 b, Half2 c) {
  return pack_half2(std::clamp(get_low(a) * get_low(b) + get_low(c), 0., 1.),
                    std::clamp(get_high(a) * get_high(b) + get_high(c), 0., 1.));
}

// The PTX manual leaves this rounding unspecified. Use the worst case of error_bounds.py: truncation from sm_80.
inline unsigned round_tensor_result(double x) {
  const unsigned nearest = to_half(x);
  return nearest - (__CUDA_ARCH__ >= 800 && fabs(get_low(nearest)) > fabs(x));
}

// The PTX manual's fragments. With g = lane / 4 and t = lane % 4 * 2, slice s of A is rows g and g + 8 at columns
// 8s + t and the next; of B, rows 8s + t and the next at column g; and C is rows g and g + 8 at columns t and the next.
template <int SLICES> float4 multiply_fragments(const uint2 (&a)[SLICES], const Half2 (&b)[SLICES]) {
  static float as[2][16][8 * SLICES], bs[2][8][8 * SLICES];
  auto &A = as[get_buffer_index()];
  auto &B = bs[get_buffer_index()];
  const int g = get_lane() / 4, t = get_lane() % 4 * 2;
  for (int s = 0, k = t; s < SLICES; s++, k += 8) {
    A[g][k] = get_low(a[s].x), A[g][k + 1] = get_high(a[s].x);
    A[g + 8][k] = get_low(a[s].y), A[g + 8][k + 1] = get_high(a[s].y);
    B[g][k] = get_low(b[s]), B[g][k + 1] = get_high(b[s]);
  }
  __syncwarp();
  auto dot = [&](int row, int column) {  // exact, for the screen's operands
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int k = 0; k < 8 * SLICES; k++) sum += A[row][k] * B[column][k];
    return sum;
  };
  return {dot(g, t), dot(g, t + 1), dot(g + 8, t), dot(g + 8, t + 1)};
}
inline uint2 accumulate(uint2 c, float4 products) {
  auto add = [](Half2 to, float low, float high) {
    return round_tensor_result(get_low(to) + low) | round_tensor_result(get_high(to) + high) << 16;
  };
  return {add(c.x, products.x, products.y), add(c.y, products.z, products.w)};
}
inline float4 accumulate(float4 c, float4 p) { return {c.x + p.x, c.y + p.y, c.z + p.z, c.w + p.w}; }
template <class Sums> Sums mma8(uint2 a, Half2 b, Sums c) { return accumulate(c, multiply_fragments<1>({a}, {b})); }

#if __CUDA_ARCH__ >= 800
template <class Sums> Sums mma16(uint2 a0, uint2 a1, Half2 b0, Half2 b1, Sums c) {
  return accumulate(c, multiply_fragments<2>({a0, a1}, {b0, b1}));
}
inline Half2 max2(Half2 a, Half2 b) {
  return map_halves(a, b, [](unsigned x, unsigned y) { return get_low(x) > get_low(y) ? x : y; });
}
#endif
