// Bitonic sort, with a launch for each step of the network.
#include <algorithm>
#include <ctime>
#include "check.h"

namespace {
__global__ void compareAndSwap(int* values, int distance, int run) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, partner = i ^ distance;
  if (partner < i) return;
  const int low = std::min(values[i], values[partner]), high = std::max(values[i], values[partner]);
  const bool ascending = (i & run) == 0;
  values[i] = ascending ? low : high;
  values[partner] = ascending ? high : low;
}
}  // namespace

void bitonicSort(int* values, int n) {
  for (int run = 2; run <= n; run *= 2)
    for (int distance = run / 2; distance > 0; distance /= 2) compareAndSwap<<<n / 64, 64>>>(values, distance, run);
  CHECK(cudaDeviceSynchronize());
}

int main() {
  const int n = 1 << 12;
  int* values = managed<int>(n);
  srand(time(NULL));
  std::generate(values, values + n, rand);
  bitonicSort(values, n);
  puts(std::is_sorted(values, values + n) ? "sorted" : "NOT sorted");
}
