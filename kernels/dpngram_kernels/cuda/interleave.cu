// Converts frames to the float16 operands of the screens.
//
// Layout. Segments are sorted by length and interleaved in groups: 16 to a group of columns, 8 to a group of rows.
// One frame of a group is [width / 8 slices][32 lanes] fragments of a tensor-core operand, so one matrix product gives
// cell (i, j) of 16 x 8 pairs, and each lane receives the four pairs whose recurrence it runs.

// A block of 4 * group_size threads interleaves one group. `order` lists its segments, padded with -1. Every byte is
// exact in float16. Padding frames follow a segment's end, and are zero except for their `padding_offset`.
extern "C" __global__ void interleave(const signed char* frames, int width, const long long* bounds, const int* order,
                                      const int* starts, float scale, float offset_scale, float padding_offset,
                                      Half2* operands) {
  const int group_size = blockDim.x / 4, member = threadIdx.x / 4, segment = order[blockIdx.x * group_size + member];
  const int length = segment < 0 ? 0 : bounds[segment + 1] - bounds[segment];
  const int start = starts[blockIdx.x], padded_length = starts[blockIdx.x + 1] - start;
  const int fragment_index = threadIdx.x % 32 * (group_size / 8) + member / 8, slice_count = width / 8;
  for (int i = 0; i < padded_length; i++)
    for (int slice = 0; slice < slice_count; slice++) {
      const int k = slice * 8 + threadIdx.x % 4 * 2;
      const bool is_last_word = k + 2 == width;
      const signed char* bytes = i < length ? frames + (bounds[segment] + i) * width + k : nullptr;
      const float low = bytes ? bytes[0] : 0, high = bytes ? bytes[1] : is_last_word ? padding_offset : 0;
      operands[((size_t)(start + i) * slice_count + slice) * blockDim.x + fragment_index] =
          pack_half2(multiply(low, scale), multiply(high, is_last_word ? offset_scale : scale));
    }
}
