// clock and clock_t are built in.
#pragma once
#include <cuda_graph/stddef.h>

namespace std {
using ::clock; using ::clock_t;
}
