// Turns an RGBA image gray, and writes it as a PGM file.
#include <fstream>
#include <string>
#include "check.h"

__host__ __device__ inline unsigned char luma(uchar4 pixel) {
  return (77 * pixel.x + 150 * pixel.y + 29 * pixel.z) >> 8;
}

__global__ void grayscale(const uchar4* image, unsigned char* gray, int width, int height) {
  const int2 at = make_int2(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y);
  if (at.x < width && at.y < height) gray[at.y * width + at.x] = luma(image[at.y * width + at.x]);
}

static void save(const std::string& path, const unsigned char* gray, int width, int height) {
  std::ofstream file(path, std::ios::binary);
  file << "P5 " << width << ' ' << height << " 255\n";
  file.write(reinterpret_cast<const char*>(gray), width * height);
}

int main(int argc, char* argv[]) {
  uchar4* image = managed<uchar4>(256 * 256);
  unsigned char* gray = managed<unsigned char>(256 * 256);
  for (int i = 0; i < 256 * 256; i++) image[i] = make_uchar4(i % 256, i / 256, 0, 255);
  grayscale<<<dim3(16, 16), dim3(16, 16)>>>(image, gray, 256, 256);
  CHECK(cudaDeviceSynchronize());
  if (argc > 1) save(argv[1], gray, 256, 256);
}
