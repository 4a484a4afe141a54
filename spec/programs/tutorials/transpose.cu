// Transposes through a padded tile, so that reads and writes are coalesced and no banks conflict.
#include <numeric>
#include "check.h"

const int TILE_DIM = 32;
const int BLOCK_ROWS = 8;

__global__ void __launch_bounds__(TILE_DIM * BLOCK_ROWS) transpose(int* out, const int* in, int width, int height) {
  __shared__ int tile[TILE_DIM][TILE_DIM + 1];
  int x = blockIdx.x * TILE_DIM + threadIdx.x, y = blockIdx.y * TILE_DIM + threadIdx.y;
  for (int j = 0; j < TILE_DIM; j += BLOCK_ROWS)
    if (x < width && y + j < height) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * width + x];
  __syncthreads();
  x = blockIdx.y * TILE_DIM + threadIdx.x;
  y = blockIdx.x * TILE_DIM + threadIdx.y;
  for (int j = 0; j < TILE_DIM; j += BLOCK_ROWS)
    if (x < height && y + j < width) out[(y + j) * height + x] = tile[threadIdx.x][threadIdx.y + j];
}

int main(int argc, char** argv) {
  const int side = argc > 1 ? atoi(argv[1]) : 1024, tiles = (side + TILE_DIM - 1) / TILE_DIM;
  int *in = managed<int>(side * side), *out = managed<int>(side * side);
  std::iota(in, in + side * side, 0);
  transpose<<<dim3(tiles, tiles), dim3(TILE_DIM, BLOCK_ROWS)>>>(out, in, side, side);
  CHECK(cudaDeviceSynchronize());
  return out[1] != side;
}
