// Shared memory, scratch and blocks from malloc that are used before they are written.
#include <cuda_fp16.h>

#include "common.cuh"

PAIR(count_in_uncleared_bins) {
  __shared__ int bins[32];
  if (CURED) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[in[thread_index()] % 32], 1);
  __syncthreads();
  atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

PAIR(reduce_a_short_tail) {
  __shared__ int sums[64];
  int t = threadIdx.x;
  if (t < 50) sums[t] = in[t];
  else if (CURED) sums[t] = 0;
  for (int step = 32; step; step /= 2) {
    __syncthreads();
    if (t < step) sums[t] += sums[t + step];
  }
  if (t == 0) *out = sums[0];
}

PAIR(forget_a_halo) {
  __shared__ int tile[34];
  int t = threadIdx.x;
  tile[t + 1] = in[t];
  if (t == 0) tile[0] = 0;
  if (CURED && t == 0) tile[33] = 0;
  __syncthreads();
  out[t] = tile[t] + tile[t + 1] + tile[t + 2];
}

PAIR(test_an_unset_flag) {
  __shared__ volatile int found;
  if (CURED && threadIdx.x == 0) found = 0;
  __syncthreads();
  if (in[threadIdx.x] > 1000) found = 1;
  __syncthreads();
  if (!found) atomicAdd(out, 1);
}

PAIR(gather_by_a_short_table) {
  __shared__ unsigned order[32];
  if (threadIdx.x < (CURED ? 32 : 31)) order[threadIdx.x] = 31 - threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = in[order[threadIdx.x] % 32];
}

// The cure loads the same unwritten words, and discards them by a select.
PAIR(sum_the_warps_by_shuffles) {
  __shared__ int partial[32];
  int t = threadIdx.x;
  if (t < 4) partial[t] = in[t];
  __syncthreads();
  int sum = static_cast<volatile int*>(partial)[t];
  if (CURED) sum = t < 4 ? sum : 0;
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (t == 0) *out = sum;
}

// In the cure, the lanes that shuffle unwritten words have no part in lane 0's sum.
PAIR(shuffle_too_far) {
  __shared__ int partial[32];
  int t = threadIdx.x;
  if (t < 8) partial[t] = in[t];
  __syncthreads();
  int sum = partial[t];
  for (int step = CURED ? 4 : 8; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (t == 0) *out = sum;
}

// Zero times an unwritten float may be NaN. Zero times an integer is zero.
PAIR(mask_by_multiplying) {
  __shared__ int values[32];
  int t = threadIdx.x;
  if (t < 20) values[t] = in[t];
  work[t] = t < 20;
  __syncthreads();
  int weight = work[t ^ 1], value = values[t ^ 1];
  out[t ^ 1] = CURED ? weight * value : __float_as_int(weight * __int_as_float(value));
}

struct alignas(8) Edge {
  char kind;
  int weight;
};

// The cure copies each edge's padding to the output too.
PAIR(copy_padded_structs) {
  __shared__ Edge edges[32];
  int t = threadIdx.x;
  edges[t].weight = in[t];
  if (CURED) edges[t].kind = 2;
  __syncthreads();
  long long whole = reinterpret_cast<long long*>(edges)[31 - t];
  reinterpret_cast<long long*>(work)[t] = whole;
  __syncthreads();
  Edge edge = reinterpret_cast<Edge*>(work)[31 - t];
  out[t] = edge.kind * edge.weight;
}

PAIR(set_one_bit_field) {
  __shared__ struct { unsigned color : 8, depth : 8, spare : 16; } nodes[32];
  nodes[threadIdx.x].color = in[threadIdx.x];
  __syncthreads();
  unsigned word = *reinterpret_cast<volatile unsigned*>(&nodes[31 - threadIdx.x]);
  out[threadIdx.x] = (word >> (CURED ? 0 : 4) & 0xff) + 1;
}

PAIR(add_pairs_of_halves) {
  __shared__ __half2 pairs[32];
  pairs[threadIdx.x].x = __int2half_rn(in[threadIdx.x]);
  __syncthreads();
  __half2 pair = pairs[31 - threadIdx.x], twice = __hadd2(pair, pair);
  out[threadIdx.x] = __half2int_rn(CURED ? __low2half(twice) : __high2half(twice));
}

__device__ __noinline__ int pick(int4 values, int which) {
  int all[] = {values.x, values.y, values.z, values.w};
  return all[which];
}

PAIR(pass_through_a_call) {
  __shared__ int4 rows[32];
  int t = threadIdx.x;
  rows[t].x = rows[t].y = rows[t].z = in[t];
  __syncthreads();
  out[t] = pick(rows[31 - t], in[t] % (CURED ? 3 : 4)) + 1;
}

PAIR(accumulate_in_malloc) {
  int* sum = static_cast<int*>(malloc(2 * sizeof(int)));
  if (CURED) *static_cast<volatile int*>(sum) = 0;
  for (int i = 0; i < 4; i++) atomicAdd(sum, in[4 * threadIdx.x + i]);
  out[threadIdx.x] = *sum;
  free(sum);
}

PAIR(walk_a_list_with_no_end) {
  volatile int* next = static_cast<int*>(malloc(8 * sizeof(int)));
  for (int i = 0; i < 7; i++) next[i] = i + 1;
  if (CURED) next[7] = -1;
  for (int at = 0; at >= 0 && *out < 20; at = next[at % 8]) ++*out;
  free(const_cast<int*>(next));
}

PAIR(accumulate_in_scratch) { atomicAdd(&work[in[thread_index()] % 16], 1); }

PAIR(fill_part_of_scratch) {
  if (blockDim.x == 1) {
    for (int i = 0; i < 64; i++) *out += work[i];
  } else {
    work[thread_index()] = in[thread_index()];
  }
}

PAIR(reuse_the_last_scratch) { out[threadIdx.x] = work[threadIdx.x] + in[threadIdx.x]; }

PAIR(branch_on_unset_scratch) { *out += 1; }
