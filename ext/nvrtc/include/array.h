#pragma once
#include <cuda/std/array>
#include <cuda_graph/utility.h>

namespace std {
using cuda::std::array; using cuda::std::get; using cuda::std::swap; using cuda::std::begin; using cuda::std::end;
}
