// The assignment step of k-means, replayed from a CUDA graph.
#include <array>
#include <limits>
#include "check.h"

using Point = std::array<float, 2>;

__global__ void assign(const float* points, const float* centres, int* labels, int n, int k) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const Point point{points[2 * i], points[2 * i + 1]};
  auto distance = [&](int c) { return hypotf(point[0] - centres[2 * c], point[1] - centres[2 * c + 1]); };
  float best = std::numeric_limits<float>::infinity();
  for (int c = 0; c < k; c++) {
    if (distance(c) < best) {
      best = distance(c);
      labels[i] = c;
    }
  }
}

int main() {
  float *points = managed<float>(2 * 1024), *centres = managed<float>(2 * 4);
  int* labels = managed<int>(1024);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  assign<<<4, 256, 0, stream>>>(points, centres, labels, 1024, 4);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  for (int round = 0; round < 10; round++) CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
}
