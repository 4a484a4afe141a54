// Kernels that are given slices, and one that needs many registers.
#include "common.cuh"

PAIR(round_the_grid_up) {
  int i = thread_index();
  if (!CURED || i < 50) out[i] = in[i];
}

PAIR(look_behind_the_row) {
  int i = threadIdx.x;
  out[i] = in[i] - (CURED && i == 0 ? 0 : in[i - 1]);
}

// `in` and `out` are neighbours in one buffer.
PAIR(read_on_into_the_output) {
  int sum = 0;
  for (int i = 0; i < (CURED ? 8 : 9); i++) sum += in[i];
  out[1] = sum;
}

PAIR(keep_too_much_in_registers) {
  int values[96];
#pragma unroll
  for (int i = 0; i < 96; i++) values[i] = in[(i + threadIdx.x) % 1024];
#pragma unroll 1
  for (int turn = 0; turn < *work; turn++) {
#pragma unroll
    for (int i = 0; i < 96; i++) values[i] = values[i] * values[(i + 1) % 96] + 1;
  }
  int sum = 0;
#pragma unroll
  for (int i = 0; i < 96; i++) sum += values[i];
  out[thread_index()] = sum;
}
