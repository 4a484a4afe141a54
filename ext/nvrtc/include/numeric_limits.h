#pragma once
#include <cuda/std/limits>
#include <cuda_graph/stddef.h>

namespace std {
using cuda::std::numeric_limits;
}
