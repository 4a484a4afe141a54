// For nvcc, where the real header is missing. Many programs include it, and NVIDIA's wheels of nvcc leave it out.
#pragma once
#include <driver_types.h>

extern "C" cudaError_t cudaProfilerStart(void);
extern "C" cudaError_t cudaProfilerStop(void);
