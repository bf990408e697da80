// Counts cases by their joint states, for the search over graphs.
#pragma once

#include <cstdint>
#include <vector>

#include "tape.hpp"

namespace mncbn {

// A bit for each case, in a row for each state. Variable v has the rows from starts[v].
struct CaseBits {
    const std::uint64_t* rows;
    Index count, words;
    const Index* starts;
    Index variables;
};

// Fills a row for each joint state of `axes`, with a column for each state of each of `others`.
void count_with_each(const CaseBits& bits, const std::vector<Index>& axes,
                     const std::vector<Index>& others, Index* counts, Index size);

// For each of `others`, finds the log-likelihood of the last axis given it and the other axes.
// `n_log_n` has an entry for each count, and `known` of them.
void fit_with_each(const CaseBits& bits, const std::vector<Index>& axes,
                   const std::vector<Index>& others, const double* n_log_n, Index known,
                   double* fits);

}  // namespace mncbn
