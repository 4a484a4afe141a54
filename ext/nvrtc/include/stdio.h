// printf is built in, and is all that a device has.
#pragma once
#include <cuda_graph/stddef.h>

#define EOF (-1)

namespace std {
using ::printf;
}
