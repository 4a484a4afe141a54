// NVRTC refuses the functions that the real header declares, which are the host's. This is what a kernel uses of it.
#pragma once
#include <cuda_graph/stdint.h>
#include <cuda_graph/stdlib.h>

#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)

using cuuint32_t = uint32_t;
using cuuint64_t = uint64_t;
using CUdeviceptr = unsigned long long;

struct CUtensorMap_st {
  alignas(__CUDACC_VER_MAJOR__ < 13 ? 64 : 128) cuuint64_t opaque[16];
};
using CUtensorMap = CUtensorMap_st;
