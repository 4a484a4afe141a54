// Asynchronous copies, and warps that produce for others.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda_pipeline.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "common.cuh"

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

PAIR(copy_without_wait) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 4);
  __pipeline_commit();
  if (CURED) __pipeline_wait_prior(0);
  __syncthreads();
  out[threadIdx.x] = tile[63 - threadIdx.x];
}

PAIR(copy_without_commit) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 4);
  if (CURED) __pipeline_commit();
  __pipeline_wait_prior(0);
  out[threadIdx.x] = tile[threadIdx.x];
}

PAIR(wait_after_the_barrier) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 4);
  __pipeline_commit();
  if (CURED) __pipeline_wait_prior(0);
  __syncthreads();
  __pipeline_wait_prior(0);
  out[threadIdx.x] = tile[63 - threadIdx.x];
}

PAIR(one_stage_too_many_in_flight) {
  __shared__ __align__(16) int tiles[2][256];
  auto fetch = [&](int stage) {
    if (stage < 4) __pipeline_memcpy_async(&tiles[stage % 2][4 * threadIdx.x], &in[256 * stage + 4 * threadIdx.x], 16);
    __pipeline_commit();
  };
  fetch(0);
  for (int stage = 0; stage < 4; stage++) {
    fetch(stage + 1);
    __pipeline_wait_prior(CURED ? 1 : 2);
    __syncthreads();
    out[threadIdx.x] += tiles[stage % 2][threadIdx.x + 64];
    __syncthreads();
  }
}

PAIR(group_copy_without_wait) {
  __shared__ int tile[128];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, tile, in, sizeof tile);
  if (CURED) cg::wait(block);
  else block.sync();
  out[threadIdx.x] = tile[127 - threadIdx.x];
  cg::wait(block);
}

PAIR(consume_without_waiting) {
  __shared__ int tile[64];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 1> state;
  auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int stage = 0; stage < 3; stage++) {
    pipeline.producer_acquire();
    cuda::memcpy_async(block, tile, in + 64 * stage, sizeof tile, pipeline);
    pipeline.producer_commit();
    if (CURED) pipeline.consumer_wait();
    else block.sync();
    out[threadIdx.x] += tile[63 - threadIdx.x];
    if (!CURED) pipeline.consumer_wait();
    pipeline.consumer_release();
  }
}

PAIR(bulk_load_without_wait) {
  __shared__ __align__(16) int tile[64];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  if (threadIdx.x == 0) cuda::memcpy_async(tile, in, cuda::aligned_size_t<16>(sizeof tile), barrier);
  if (CURED) barrier.arrive_and_wait();
  else __syncthreads();
  out[threadIdx.x] = tile[63 - threadIdx.x];
  if (!CURED) barrier.arrive_and_wait();
}

PAIR(refill_during_bulk_store) {
#if __CUDA_ARCH__ >= 900
  __shared__ __align__(16) int tile[64];
  for (int start = 0; start < 128; start += 64) {
    tile[threadIdx.x] = in[start + threadIdx.x];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 0) {
      unsigned from = __cvta_generic_to_shared(tile);
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;" ::"l"(out + start), "r"(from) : "memory");
      asm volatile("cp.async.bulk.commit_group;" ::: "memory");
      if (CURED) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
    __syncthreads();
  }
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  __syncthreads();
#endif
}

// Warps 0 and 1 share one barrier, and warps 2 and 3 another.
PAIR(read_across_named_barriers) {
  work[threadIdx.x] = in[threadIdx.x];
  asm volatile("bar.sync %0, 64;" ::"r"(1 + threadIdx.x / 64) : "memory");
  out[threadIdx.x] = work[threadIdx.x ^ (CURED ? 32 : 64)];
}

PAIR(arrive_before_producing) {
  if (threadIdx.x < 32) {
    if (!CURED) asm volatile("bar.arrive 1, 64;" ::: "memory");
    work[threadIdx.x] = in[threadIdx.x];
    if (CURED) asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[threadIdx.x - 32] = work[threadIdx.x - 32];
  }
}
