// Moves single numbers in and out of a tape's regions.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "tape.hpp"

namespace mncbn {

// A wide number is a mantissa at `place`, and an exponent `frame.exponents` bytes further on.
template <class T, bool IsWide>
void put_number(char* place, double value, const Frame& frame) {
    if constexpr (IsWide) {
        int twos = value == 1 ? 0 : std::numeric_limits<T>::max_exponent;
        if (value != 1 && std::isfinite(value)) value = std::frexp(value, &twos);
        const T exponent = value == 0 ? -INFINITY : twos;
        std::memcpy(place + frame.exponents, &exponent, sizeof(T));
    }
    const T mantissa = value;
    std::memcpy(place, &mantissa, sizeof(T));
}

// Returns the number over two to the power `scale`.
template <class T, bool IsWide>
double get_number(const char* place, const Frame& frame, double scale = 0) {
    T mantissa, exponent;
    std::memcpy(&mantissa, place, sizeof(T));
    if constexpr (!IsWide) return mantissa;
    std::memcpy(&exponent, place + frame.exponents, sizeof(T));
    const double twos = exponent - scale;
    return std::ldexp(double{mantissa}, twos > -4096 ? std::min(twos, 4096.0) : -4096);
}

// Has a tape of wide numbers, or of one lane, load and store a case at a time, at any strides.
void install_transfers(Tape& tape);

}  // namespace mncbn
