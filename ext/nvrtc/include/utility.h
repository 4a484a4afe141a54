#pragma once
#include <cuda/std/utility>
#include <cuda_graph/type_traits.h>

namespace std {
using cuda::std::pair; using cuda::std::make_pair; using cuda::std::get; using cuda::std::swap;
using cuda::std::declval;

// NVRTC has these two built in, unless an option takes them away.
#ifndef __NV_BUILTIN_MOVE_FORWARD
using cuda::std::move; using cuda::std::forward;
#endif

#if __cplusplus >= 201402L
using cuda::std::exchange; using cuda::std::integer_sequence; using cuda::std::make_integer_sequence;
using cuda::std::index_sequence; using cuda::std::make_index_sequence; using cuda::std::index_sequence_for;
#endif
}
