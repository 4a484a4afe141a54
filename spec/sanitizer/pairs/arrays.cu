// Histograms, stencils, scans and sorts.
#include <cooperative_groups.h>

#include "common.cuh"

PAIR(histogram) {
  int* bin = &out[in[thread_index()] % 16];
  if (CURED) atomicAdd(bin, 1);
  else ++*bin;
}

PAIR(merge_histograms) {
  __shared__ int bins[32];
  bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[in[thread_index()] % 32], 1);
  __syncthreads();
  if (CURED) atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
  else out[threadIdx.x] += bins[threadIdx.x];
}

PAIR(histogram_by_block_atomics) {
  int* bin = &out[in[thread_index()] % 16];
  if (CURED) atomicAdd(bin, 1);
  else atomicAdd_block(bin, 1);
}

PAIR(clear_bins_in_the_kernel) {
  if (thread_index() < 16) out[threadIdx.x] = 0;
  if (CURED) cooperative_groups::this_grid().sync();
  else __syncthreads();
  atomicAdd(&out[in[thread_index()] % 16], 1);
}

PAIR(set_bits) {
  int i = thread_index();
  if (CURED) atomicOr(&out[i / 8], in[i] % 2 << i % 8);
  else out[i / 8] |= in[i] % 2 << i % 8;
}

// The cure gives each thread a byte of its own, in a word that it shares.
PAIR(set_bytes) {
  int i = thread_index();
  reinterpret_cast<char*>(out)[CURED ? i : i / 2] = in[i];
}

PAIR(smooth_in_place) {
  int i = thread_index();
  work[i + 1] = in[i];
  __syncthreads();
  int sum = work[i] + work[i + 1] + work[i + 2];
  if (CURED) __syncthreads();
  work[i + 1] = sum;
  __syncthreads();
  out[i] = work[i + 1];
}

PAIR(read_halo) {
  int i = thread_index();
  work[i + 1] = in[i];
  if (CURED) cooperative_groups::this_grid().sync();
  else __syncthreads();
  out[i] = work[i] + work[i + 1] + work[i + 2];
}

// Only the later turns race, and only the barrier at their end is missing.
PAIR(rotate_for_many_turns) {
  auto grid = cooperative_groups::this_grid();
  int i = thread_index(), value = in[i];
  for (int turn = 0; turn < 6; turn++) {
    work[i] = value;
    grid.sync();
    value = work[(i + 32) % thread_count()];
    if (CURED || turn != 3) grid.sync();
  }
  out[i] = value;
}

PAIR(overlap_tiles) {
  if (CURED && threadIdx.x == 32) return;
  out[blockIdx.x * 32 + threadIdx.x] = blockIdx.x + 1;
}

PAIR(stride_by_the_block) {
  for (int i = thread_index(); i < 512; i += CURED ? thread_count() : blockDim.x) out[i] += in[i];
}

PAIR(transpose_in_place) {
  int row = thread_index() / 16, column = thread_index() % 16;
  out[row * 16 + column] = in[row * 16 + column];
  __syncthreads();
  if (CURED && row >= column) return;
  int kept = out[row * 16 + column];
  out[row * 16 + column] = out[column * 16 + row];
  out[column * 16 + row] = kept;
}

PAIR(store_vectors) {
  int i = thread_index();
  reinterpret_cast<int4*>(work)[i] = make_int4(i, i, i, in[i]);
  if (CURED) __syncthreads();
  out[i] = work[4 * (i ^ 32) + 3];
}

PAIR(scan_a_warp) {
  int lane = threadIdx.x;
  out[lane] = in[lane];
  for (int distance = 1; distance < 32; distance *= 2) {
    __syncwarp();
    int before = lane >= distance ? out[lane - distance] : 0;
    if (CURED) __syncwarp();
    out[lane] += before;
  }
}

PAIR(swap_in_half_warps) {
  int lane = threadIdx.x;
  work[lane] = in[lane];
  __syncwarp(0xffffu << (lane & 16));
  out[lane] = work[lane ^ (CURED ? 8 : 16)];
}

PAIR(sort_odd_even) {
  int t = threadIdx.x;
  out[2 * t] = in[2 * t];
  out[2 * t + 1] = in[2 * t + 1];
  __syncthreads();
  for (int phase = 0; phase < 128; phase++) {
    int i = 2 * t + phase % 2;
    if (i < 127 && out[i] > out[i + 1]) {
      int kept = out[i];
      out[i] = out[i + 1];
      out[i + 1] = kept;
    }
    if (CURED) __syncthreads();
    else __syncwarp();
  }
}

__device__ int scale;

// The compiler may load `scale` in every block, and choose afterwards.
PAIR(read_a_variable_of_another_block) {
  if (thread_index() == 70) scale = in[0];
  __syncthreads();
  out[thread_index()] = blockIdx.x == (CURED ? 1 : 0) ? scale : 1;
}

PAIR(share_after_a_tile_vote) {
  auto tile = cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block());
  int first = tile.shfl(in[threadIdx.x], 0);
  work[threadIdx.x] = first + tile.any(first > 50);
  tile.sync();
  out[threadIdx.x] = work[threadIdx.x ^ (CURED ? 32 : 64)];
}

PAIR(vote_as_barrier) {
  __shared__ int counter;
  if (threadIdx.x == 0) counter = in[0];
  bool is_wanted = __any_sync(~0u, in[threadIdx.x] > 0);
  if (CURED) __syncwarp();
  if (is_wanted) atomicMax(out, atomicAdd(&counter, 1));
}

PAIR(shuffle_as_barrier) {
  __shared__ int row[32];
  row[threadIdx.x] = in[threadIdx.x];
  int first = __shfl_sync(~0u, in[threadIdx.x], 0);
  if (CURED) __syncwarp();
  out[threadIdx.x] = first + row[31 - threadIdx.x];
}

PAIR(reuse_a_tile) {
  __shared__ int tile[64];
  for (int start = 0; start < 256; start += 64) {
    tile[threadIdx.x] = in[start + threadIdx.x];
    __syncthreads();
    out[start + threadIdx.x] = tile[63 - threadIdx.x];
    if (CURED) __syncthreads();
  }
}
