// An exclusive scan of one block: a sweep up a tree, and a sweep down.
#include <algorithm>
#include <iostream>
#include <iterator>
#include "check.h"

using namespace std;

__global__ void scan(int* data, int n) {
  extern __shared__ int tree[];
  const int t = threadIdx.x;
  tree[2 * t] = data[2 * t];
  tree[2 * t + 1] = data[2 * t + 1];
  for (int stride = 1; stride < n; stride *= 2) {
    __syncthreads();
    int right = (t + 1) * 2 * stride - 1;
    if (right < n) tree[right] += tree[right - stride];
  }
  if (t == 0) tree[n - 1] = 0;
  for (int stride = n / 2; stride > 0; stride /= 2) {
    __syncthreads();
    int right = (t + 1) * 2 * stride - 1;
    if (right < n) {
      int left = tree[right - stride];
      tree[right - stride] = tree[right];
      tree[right] += left;
    }
  }
  __syncthreads();
  data[2 * t] = tree[2 * t];
  data[2 * t + 1] = tree[2 * t + 1];
}

int main() {
  const int n = 64;
  int* data = managed<int>(n);
  fill_n(data, n, 1);
  scan<<<1, n / 2, n * sizeof(int)>>>(data, n);
  CHECK(cudaDeviceSynchronize());
  copy(data, data + n, ostream_iterator<int>(cout, " "));
}
