// Heat spreading over a plate whose edge is held fixed, by Jacobi iteration.
#include <sys/time.h>
#include <unistd.h>
#include <utility>
#include "check.h"

#define AT(x, y) ((y) * side + (x))

static __global__ void relax(const double* now, double* next, int side) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= side || y >= side) return;
  const bool edge = x == 0 || y == 0 || x == side - 1 || y == side - 1;
  next[AT(x, y)] =
      edge ? now[AT(x, y)] : (now[AT(x - 1, y)] + now[AT(x + 1, y)] + now[AT(x, y - 1)] + now[AT(x, y + 1)]) / 4;
}

static double seconds() {
  struct timeval time;
  gettimeofday(&time, NULL);
  return time.tv_sec + time.tv_usec * 1e-6;
}

int main(int argc, char** argv) {
  int side = 256;
  while (getopt(argc, argv, "n:") == 'n') side = atoi(optarg);
  double *now = managed<double>(side * side), *next = managed<double>(side * side), start = seconds();
  for (int x = 0; x < side; x++) now[AT(x, 0)] = 100;
  for (int step = 0; step < 1000; step++, std::swap(now, next))
    relax<<<dim3((side + 15) / 16, (side + 15) / 16), dim3(16, 16)>>>(now, next, side);
  CHECK(cudaDeviceSynchronize());
  printf("%g degrees after %g s\n", now[AT(side / 2, 1)], seconds() - start);
}
