// The types of <sys/types.h> that kernels use.
#pragma once

using ushort = unsigned short;
using uint = unsigned int;
using ulong = unsigned long;
using ssize_t = long;
