#pragma once
#include <cuda/std/limits>
#include <cuda_graph/stddef.h>

namespace std {
// A class of its own, so that a source can specialize it in this namespace.
template <class _T> struct numeric_limits : cuda::std::numeric_limits<_T> {};
}
