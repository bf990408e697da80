// What the kernels need, declared before any instruction set is switched on. Code that the
// library's templates give rise to then runs on every machine.
#pragma once

#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "../tape.hpp"

#define MNCBN_PRAGMA(words) _Pragma(#words)
#ifdef __clang__
#define MNCBN_TARGET(features) \
    MNCBN_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define MNCBN_END_TARGET MNCBN_PRAGMA(clang attribute pop)
#else
#define MNCBN_TARGET(features) MNCBN_PRAGMA(GCC push_options) MNCBN_PRAGMA(GCC target(features))
#define MNCBN_END_TARGET MNCBN_PRAGMA(GCC pop_options)
#endif

namespace mncbn {

extern const Isa kAvx2, kAvx512;

}  // namespace mncbn
