#pragma once
#include <cuda/std/tuple>
#include <cuda_graph/utility.h>

namespace std {
using cuda::std::tuple; using cuda::std::make_tuple; using cuda::std::tie; using cuda::std::get;
}
