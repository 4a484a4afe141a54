// Sums an array: a tree in dynamic shared memory, then shuffles within the last warp.
#include <cstdint>
#include <iostream>
#include "check.h"

template <class T> __inline__ __device__ T warpSum(T value) {
  for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_down_sync(0xffffffff, value, offset);
  return value;
}

template <class T> __global__ void reduce(const T* in, T* out, uint32_t n) {
  extern __shared__ __align__(8) unsigned char memory[];
  T* partial = reinterpret_cast<T*>(memory);
  const uint32_t tid = threadIdx.x, i = blockIdx.x * blockDim.x + tid;
  partial[tid] = i < n ? in[i] : 0;
  __syncthreads();
  for (uint32_t half = blockDim.x / 2; half >= 32; half >>= 1) {
    if (tid < half) partial[tid] += partial[tid + half];
    __syncthreads();
  }
  if (tid < 32) {
    T sum = warpSum(partial[tid]);
    if (tid == 0) atomicAdd(out, sum);
  }
}

template <class T> T sumOfOnes(uint32_t n) {
  T *in = managed<T>(n), *out = managed<T>(1);
  std::fill(in, in + n, T(1));
  reduce<<<(n + 127) / 128, 128, 128 * sizeof(T)>>>(in, out, n);
  CHECK(cudaDeviceSynchronize());
  return *out;
}

int main() { std::cout << sumOfOnes<int>(1000) << " " << sumOfOnes<double>(1000) << "\n"; }
