// Moves numbers between a pure function's arrays, whose cases come first, and a tape's blocks,
// where they come last.
#pragma once

#include <type_traits>

#include "pure.hpp"
#include "transfers.hpp"

namespace mncbn {

// What the loads and stores of one worker work on.
struct PureCall : Call {
    // The operands that vary by case, and all results. The first of those is null.
    std::vector<const Port*> from, to;
    // Where this worker puts each result that is a sum over the cases.
    std::vector<char*> sums;
};

typedef float Four __attribute__((vector_size(16)));

// Picks four of the eight numbers in two vectors.
template <int... Places>
Four picked(Four a, Four b) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Places...);
#else
    typedef int Positions __attribute__((vector_size(16)));
    return __builtin_shuffle(a, b, Positions{Places...});
#endif
}

// Copies a matrix of `rows` by `columns` to its transpose. It may read anything before `end`.
// The processor cannot foresee such reads, so the next block is fetched meanwhile, from `ahead` on.
template <class From, class To>
void transpose(const From* from, Index from_stride, const From* end, To* to, Index to_stride,
               Index rows, Index columns, const void* ahead) {
    typedef To Converted __attribute__((vector_size(4 * sizeof(To))));
    // Tiles of four by four go through a square at a time, which stays in the first-level cache.
    constexpr Index kSide = 64;
    auto next = reinterpret_cast<std::uintptr_t>(ahead);
    auto tile = [=](Index row, Index column, Index wanted) mutable {
        __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
        next += wanted * sizeof(Four);
        Four x[4];
        for (int k = 0; k < 4; ++k) std::memcpy(x + k, from + (row + k) * from_stride + column, 16);
        const Four low01 = picked<0, 4, 1, 5>(x[0], x[1]), high01 = picked<2, 6, 3, 7>(x[0], x[1]);
        const Four low23 = picked<0, 4, 1, 5>(x[2], x[3]), high23 = picked<2, 6, 3, 7>(x[2], x[3]);
        const Four turned[4] = {picked<0, 1, 4, 5>(low01, low23), picked<2, 3, 6, 7>(low01, low23),
                                picked<0, 1, 4, 5>(high01, high23),
                                picked<2, 3, 6, 7>(high01, high23)};
        for (int k = 0; k < 4 && k < wanted; ++k) {
            const Converted values = __builtin_convertvector(turned[k], Converted);
            std::memcpy(to + (column + k) * to_stride + row, &values, sizeof values);
        }
    };
    for (Index first = 0; first < columns; first += kSide) {
        const Index last = std::min(first + kSide, columns), whole = last - last % 4;
        Index row = 0;
        if constexpr (std::is_same_v<From, float>) {
            const Index reach = whole < last ? whole + 4 : whole;
            for (; row + 4 <= rows && (row + 3) * from_stride + reach <= end - from; row += 4) {
                for (Index column = first; column < whole; column += 4) tile(row, column, 4);
                if (whole < last) tile(row, whole, last - whole);
            }
        }
        for (; row < rows; ++row) {
            for (Index column = first; column < last; ++column) {
                to[column * to_stride + row] = from[row * from_stride + column];
            }
        }
    }
}

// Turns plain numbers into wide ones, in place.
template <class T>
void widen(T* mantissas, T* exponents, Index count) {
    using Limits = std::numeric_limits<T>;
    using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr int kDigits = Limits::digits - 1, kBias = Limits::max_exponent - 1;
    constexpr Word kField = Word{2 * kBias + 1} << kDigits;
    for (Index at = 0; at < count; ++at) {
        const bool subnormal = std::abs(mantissas[at]) < Limits::min();
        const T value = mantissas[at] * (subnormal ? T{0x1p64} : 1);
        Word bits;
        std::memcpy(&bits, &value, sizeof bits);
        const int twos = static_cast<int>((bits & kField) >> kDigits) - kBias;
        bits = value == 0 || twos > kBias ? bits : (bits & ~kField) | Word{kBias} << kDigits;
        std::memcpy(mantissas + at, &bits, sizeof bits);
        exponents[at] = value == 0 ? -Limits::infinity() : twos - (subnormal ? 64 : 0);
    }
}

// Calls `job` with a pointer of the type of an array of integers.
template <class Job>
void with_integers(const Array& array, const Job& job) {
    auto as = [&](auto number) {
        using Signed = decltype(number);
        if (array.type == Type::Signed) return job(reinterpret_cast<Signed*>(array.data));
        job(reinterpret_cast<std::make_unsigned_t<Signed>*>(array.data));
    };
    switch (array.itemsize) {
        case 1: return as(std::int8_t{});
        case 2: return as(std::int16_t{});
        case 4: return as(std::int32_t{});
        default: return as(std::int64_t{});
    }
}

// The caller's floats are `Given`, and the tape's are `T`.
template <class Given, class T, bool IsWide>
struct Transfer {
    // What holds a worker's part of a sum over the cases.
    using Sum = std::conditional_t<IsWide, double, T>;

    static void finish(T* numbers, Index count, const Frame& frame) {
        if constexpr (IsWide) widen(numbers, numbers + frame.exponents / sizeof(T), count);
    }

    // Copies an array that all cases share.
    static void fill(const Array& array, char* place, const Frame& frame) {
        T* out = reinterpret_cast<T*>(place);
        auto copy = [&](const auto* values) { std::copy_n(values, array.count, out); };
        array.type == Type::Float ? copy(reinterpret_cast<const Given*>(array.data))
                                  : with_integers(array, copy);
        finish(out, array.count, frame);
    }

    // Calls `job(array, at, row, rows)` for each array that has some `rows` of a step, from
    // its `row` on. They start at the number `at` in the block's first case.
    template <class Job>
    static void each_array(const Port& port, const Step& step, const Frame& frame, const Job& job) {
        Index start = 0;
        for (const Array& array : port.arrays) {
            const Index stride = array.stride, begin = std::max(start, step.row);
            const Index end = std::min(start + stride, step.row + step.rows);
            if (begin < end) {
                job(array, frame.first * stride + begin - start, begin - step.row, end - begin);
            }
            start += stride;
        }
    }

    static void load(const Step& step, const Arrays& arrays, const Frame& frame) {
        const Port& port = *static_cast<const PureCall*>(frame.call)->from[step.port];
        const Index live = frame.live, width = step.width;
        T* out = reinterpret_cast<T*>(arrays.out);
        each_array(port, step, frame, [&](const Array& array, Index at, Index row, Index rows) {
            auto turn = [&](const auto* data) {
                transpose(data + at, array.stride, data + array.count, out + row * width, width,
                          live, rows, data + (frame.first + live) * array.stride);
            };
            array.type == Type::Float ? turn(reinterpret_cast<const Given*>(array.data))
                                      : with_integers(array, turn);
        });
        for (Index row = 0; live < width && row < step.rows; ++row) {
            std::fill(out + row * width + live, out + (row + 1) * width, port.idle);
        }
        finish(out, step.rows * width, frame);
    }

    static void store(const Step& step, const Arrays& arrays, const Frame& frame) {
        const Port& port = *static_cast<const PureCall*>(frame.call)->to[step.port];
        const Index live = frame.live, width = step.width;
        each_array(port, step, frame, [&](const Array& array, Index at, Index row, Index rows) {
            const T* from = reinterpret_cast<const T*>(arrays.a) + row * width;
            auto each = [&](auto* data, auto convert) {
                for (Index lane = 0; lane < live; ++lane, data += array.stride) {
                    for (Index own = 0; own < rows; ++own) {
                        data[own] = convert(from + own * width + lane);
                    }
                }
            };
            if (array.type != Type::Float) {
                each(reinterpret_cast<std::int32_t*>(array.data) + at, [](const T* state) {
                    return *state >= 0 && *state < kMostStates ? *state : 0;
                });
            } else if (Given* data = reinterpret_cast<Given*>(array.data) + at; IsWide) {
                each(data, [&](const T* number) { return get(number, frame); });
            } else {
                transpose(from, width, from + rows * width, data, array.stride, rows, live,
                          array.data + (frame.first + live) * array.stride * sizeof(Given));
            }
        });
    }

    static void store_sum(const Step& step, const Arrays& arrays, const Frame& frame) {
        char* sums = static_cast<const PureCall*>(frame.call)->sums[step.port];
        Sum* out = reinterpret_cast<Sum*>(sums) + step.row;
        const T* from = reinterpret_cast<const T*>(arrays.a);
        for (Index row = 0, rows = step.rows; row < rows; ++row) {
            out[row] = IsWide ? get(from + row, frame) : from[row];
        }
    }

    static double get(const T* number, const Frame& frame) {
        return get_number<T, IsWide>(reinterpret_cast<const char*>(number), frame);
    }

    static void install(Tape& tape) {
        for (auto* section : {&tape.each, &tape.last}) {
            for (Step& step : *section) {
                if (step.op == Op::Load) step.kernel = load;
                if (step.op == Op::Store)
                    step.kernel = step.output == Output::Sum ? store_sum : store;
                if (is_guard(step)) step.kernel = [](const Step&, const Arrays&, const Frame&) {};
            }
        }
    }

    static bool is_guard(const Step& step) { return step.op == Op::Store && step.port == 0; }
};

}  // namespace mncbn
