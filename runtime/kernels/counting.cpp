#include "counting.hpp"

#include <algorithm>

#include "machine.hpp"

namespace mncbn {
namespace {

using Word = std::uint64_t;

// The most counts that `fit_with_each` holds.
constexpr Index kMostCounts = Index{1} << 24;

Index states(const CaseBits& bits, Index variable) {
    require(0 <= variable && variable < bits.variables, "A variable is out of range.");
    const Index first = bits.starts[variable], end = bits.starts[variable + 1];
    require(0 <= first && first < end && end <= bits.count, "A state is out of range.");
    return end - first;
}

// Returns the rows and the columns of the counts, which may have at most `size` entries.
std::pair<Index, Index> shape(const CaseBits& bits, const std::vector<Index>& axes,
                              const std::vector<Index>& others, Index size) {
    Index columns = 0, cells = 1;
    for (Index other : others) columns += states(bits, other);
    for (Index axis : axes) {
        require(states(bits, axis) <= size / cells, "The counts have the wrong size.");
        cells *= states(bits, axis);
    }
    require(!axes.empty() && columns <= size / cells, "The counts have the wrong size.");
    return {cells, columns};
}

[[gnu::always_inline]] inline Index common(const Word* a, const Word* b, Index words) {
    Index total = 0;
#pragma GCC unroll 4
    for (Index at = 0; at < words; ++at) total += __builtin_popcountll(a[at] & b[at]);
    return total;
}

// Each last state is found by subtraction, and so are those that no case is left for.
[[gnu::always_inline]] inline void tally(const CaseBits& bits, const std::vector<Index>& axes,
                                         const std::vector<Index>& others, Index cells,
                                         Index* out) {
    const Index words = bits.words;
    std::vector<Word> cell(words);
    for (Index number = 0; number < cells; ++number) {
        std::fill(cell.begin(), cell.end(), ~Word{0});
        Index rest = number;
        for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= states(bits, *axis++)) {
            const Word* row = bits.rows + (bits.starts[*axis] + rest % states(bits, *axis)) * words;
            for (Index at = 0; at < words; ++at) cell[at] &= row[at];
        }
        const Index total = common(cell.data(), cell.data(), words);
        for (Index other : others) {
            Index left = total;
            for (Index row = bits.starts[other]; row + 1 < bits.starts[other + 1]; ++row) {
                *out = left ? common(cell.data(), bits.rows + row * words, words) : 0;
                left -= *out++;
            }
            *out++ = left;
        }
    }
}

#ifdef __x86_64__
// Every x86 processor that JAX runs on counts the bits of a word, and some those of a vector.
template <class... Arguments>
[[gnu::target("popcnt")]] void by_words(const Arguments&... arguments) {
    tally(arguments...);
}

template <class... Arguments>
[[gnu::target("popcnt,avx512f,avx512vl,avx512vpopcntdq")]] void by_vectors(
    const Arguments&... arguments) {
    tally(arguments...);
}
#endif

}  // namespace

void count_with_each(const CaseBits& bits, const std::vector<Index>& axes,
                     const std::vector<Index>& others, Index* counts, Index size) {
    const auto [cells, columns] = shape(bits, axes, others, size);
    require(cells * columns == size, "The counts have the wrong size.");
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vpopcntdq")) {
        by_vectors(bits, axes, others, cells, counts);
    } else {
        by_words(bits, axes, others, cells, counts);
    }
#else
    tally(bits, axes, others, cells, counts);
#endif
}

void fit_with_each(const CaseBits& bits, const std::vector<Index>& axes,
                   const std::vector<Index>& others, const double* n_log_n, Index known,
                   double* fits) {
    const auto [cells, columns] = shape(bits, axes, others, kMostCounts);
    std::vector<Index> counts(cells * columns);
    count_with_each(bits, axes, others, counts.data(), cells * columns);
    const Index size = states(bits, axes.back());
    const Index* column = counts.data();
    for (Index other : others) {
        double fit = 0;
        for (const Index* end = column + states(bits, other); column < end; ++column) {
            for (Index row = 0; row < cells; row += size) {
                Index sum = 0;
                double terms = 0;
                for (Index cell = row; cell < row + size; ++cell) {
                    const Index count = column[cell * columns];
                    require(0 <= count && (sum += count) < known, "A count is out of range.");
                    terms += n_log_n[count];
                }
                fit += terms - n_log_n[sum];
            }
        }
        *fits++ = fit;
    }
}

}  // namespace mncbn
