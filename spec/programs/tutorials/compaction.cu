// Keeps the values that a functor accepts, in order, by the votes of one warp. Host code passes a lambda too.
#include <cinttypes>
#include <functional>
#include "check.h"

struct IsOdd {
  __device__ bool operator()(int64_t value) const { return value & 1; }
};

template <class Test> __device__ void keep(const int64_t* in, int64_t* out, int* count, int n, Test test) {
  int kept = 0;
  for (int start = 0; start < n; start += 32) {
    const int i = start + threadIdx.x;
    const bool wanted = i < n && test(in[i]);
    const uint32_t votes = __ballot_sync(UINT32_MAX, wanted);
    if (wanted) out[kept + __popc(votes & ((1u << threadIdx.x) - 1))] = in[i];
    kept += __popc(votes);
  }
  if (threadIdx.x == 0) *count = kept;
}

__global__ void keepOdd(const int64_t* in, int64_t* out, int* count, int n) { keep(in, out, count, n, IsOdd{}); }

template <class Test> __global__ void keepIf(const int64_t* in, int64_t* out, int* count, int n, Test test) {
  keep(in, out, count, n, test);
}

int main() {
  int64_t *in = managed<int64_t>(100), *out = managed<int64_t>(100);
  int* count = managed<int>(1);
  const std::function<void()> report = [&] {
    CHECK(cudaDeviceSynchronize());
    printf("%d values, from %" PRId64 "\n", *count, out[0]);
  };
  for (int i = 0; i < 100; i++) in[i] = i;
  keepOdd<<<1, 32>>>(in, out, count, 100);
  report();
  keepIf<<<1, 32>>>(in, out, count, 100, [] __device__(int64_t value) { return value > 90; });
  report();
}
