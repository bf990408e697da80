// Orders the loops of a dense contraction: a row for the vectors, and a block for the cache.
#include <algorithm>
#include <utility>

#include "tape.hpp"

namespace mncbn {
namespace {

using Axes = std::vector<Axis>;

constexpr Index kNarrowestVector = 16;
// A row takes in further axes up to this many bytes, if that loses no reuse.
constexpr Index kRowBytes = 2048;
// The three matrices of a block keep to a part of the second-level cache.
constexpr Index kBlockBytes = 256 << 10;
// Longer sums are taken in stages, which also bounds their rounding errors.
constexpr Index kLongestSum = 128;
// The most products in a block of matrices, and in a list of terms.
constexpr Index kMostProducts = 1 << 16, kMostTerms = 1 << 11;
// So few are over before a tile has started, or a short row has paid.
constexpr Index kFewProducts = 48;
constexpr Index kLongestTable = 1 << 11;
// A step of this much work is cut into enough parts for several threads.
constexpr Index kWorthSharing = 1 << 15, kFewestParts = 16;

// Takes out the axes that are contiguous in `out` and `a`, and in `b` unless it lacks them.
void find_row(Step& step, Axes& axes, Index item, Index vector_bytes) {
    auto next = [&](Index bytes, bool broadcast) {
        return std::find_if(axes.begin(), axes.end(), [&](const Axis& axis) {
            auto [out, a, b] = axis.stride;
            return out == bytes && a == bytes && b == (broadcast ? 0 : bytes);
        });
    };
    for (const Axis& axis : axes) {
        if (axis.stride.out == item && axis.stride.a == 0 && axis.stride.b == item) {
            std::swap(step.a, step.b);
            for (Axis& each : axes) std::swap(each.stride.a, each.stride.b);
            for (Axis& each : step.around) std::swap(each.stride.a, each.stride.b);
            break;
        }
    }
    Index summed = 1, bytes = item;
    for (const Axis& axis : axes) summed *= axis.stride.out ? 1 : axis.size;
    Axes all = axes;
    step.broadcast = next(item, true) != axes.end();
    for (auto axis = next(bytes, step.broadcast); axis != axes.end() && bytes < kRowBytes;
         axis = next(bytes, step.broadcast)) {
        // An axis that `b` lacks is worth more as a side of the tile, if the sums are long.
        bool ragged = bytes % vector_bytes && bytes < 8 * vector_bytes;
        if (!ragged && step.broadcast && summed > 4) break;
        bytes *= axis->size;
        axes.erase(axis);
    }
    if (bytes < kNarrowestVector || (bytes % vector_bytes && states(all) <= kFewProducts)) {
        axes = all;
        bytes = item;
    }
    // Likewise the vectors of a longer row: side by side in a tile, they share each entry of `b`.
    const Index vectors = bytes / vector_bytes;
    if (step.broadcast && summed > 4 && vectors > 1 && bytes % vector_bytes == 0) {
        axes.push_back({vectors, {vector_bytes, vector_bytes, 0}});
        bytes = vector_bytes;
    }
    step.width = bytes / item;
}

// Moves a factor of a group's slowest axis to the outer loops. Says whether it could.
bool shrink(Axes& group, Axes& outer) {
    if (group.empty()) return false;
    Axis& axis = group.front();
    Index factor = 2;
    while (factor <= kLongestSum && axis.size % factor) ++factor;
    if (factor > kLongestSum) factor = axis.size;
    Index rest = axis.size / factor;
    if (rest == 1 && group.size() == 1 && 4 < factor && factor <= kMostProducts) return false;
    auto [out, a, b] = axis.stride;
    outer.push_back({factor, {out * rest, a * rest, b * rest}});
    axis.size = rest;
    if (rest == 1) group.erase(group.begin());
    return true;
}

// The least distance that an axis moves in memory. Those with a long one go in the outer loops.
Index nearest(const Axis& axis) {
    auto [out, a, b] = axis.stride;
    auto moved = [](Index stride) { return stride ? stride : PTRDIFF_MAX; };
    return std::min({moved(out), moved(a), moved(b)});
}

void list_terms(Step& step, const Axes& kept, const Axes& summed) {
    auto rows = offsets_of(kept), terms = offsets_of(summed);
    step.groups = {{static_cast<Index>(terms.size()), static_cast<Index>(rows.size())}};
    step.terms.reserve(rows.size() * (1 + 2 * terms.size()));
    for (const Offsets& row : rows) {
        step.terms.push_back(row.out);
        for (const Offsets& term : terms) {
            step.terms.push_back(row.a + term.a);
            step.terms.push_back(row.b + term.b);
        }
    }
}

// Joins the axes that follow one another in all three arrays.
Axes joined(Axes axes) {
    for (std::size_t inner = 0; inner < axes.size(); ++inner) {
        const auto [size, stride] = axes[inner];
        auto outer = std::find_if(axes.begin(), axes.end(), [n = size, s = stride](auto& axis) {
            auto [out, a, b] = axis.stride;
            return out + a + b && out == n * s.out && a == n * s.a && b == n * s.b;
        });
        if (outer == axes.end()) continue;
        axes[inner].size *= outer->size;
        axes.erase(outer);
        return joined(axes);
    }
    return axes;
}

// Finds another form for a step that has no row, or says that it has none.
bool lay_out_without_row(Step& step, const Axes& all, Index item, Index vector_bytes) {
    if (states(all) <= kFewProducts) return false;
    Axes axes = joined(all);
    auto take = [&](Axis& found, auto suits) {
        auto axis = std::find_if(axes.begin(), axes.end(), [&](const Axis& each) {
            return each.size * item >= kNarrowestVector && suits(each.stride, each.size);
        });
        if (axis == axes.end()) return false;
        found = *axis;
        axes.erase(axis);
        return true;
    };
    const bool copies = step.keep == Keep::Never && step.around.empty() &&
                        std::all_of(all.begin(), all.end(), [](auto& x) { return x.stride.out; });
    const bool unary = std::none_of(all.begin(), all.end(), [](auto& x) { return x.stride.b; });
    if (take(step.along, [&](Offsets s, Index size) {
            return !s.out && s.a == item && (!s.b || s.b == item) &&
                   2 * size * item >= vector_bytes && size <= kMostProducts;
        })) {
        Axes along{step.along};
        while (states(along) * item > kLongestSum * vector_bytes &&
               shrink(along, step.outer_summed)) {
        }
        step.form = Form::Dots;
        step.along = along.front();
    } else if (!copies || !take(step.along, [&](Offsets s, Index) { return s.out == item; })) {
        return false;
    } else if (!step.along.stride.a && !step.along.stride.b) {
        step.form = Form::Repeats;
    } else if (unary && take(step.across, [&](Offsets s, Index) { return s.a == item; })) {
        step.form = Form::Transposed;
    } else {
        return false;
    }
    step.broadcast = !step.along.stride.b;
    step.width = step.along.size;
    if (step.form == Form::Transposed) step.width = std::min(step.width, step.across.size);
    step.work = states(all) * item / std::min(step.width * item, vector_bytes);
    Axes kept, summed;
    std::sort(axes.begin(), axes.end(), [](auto& x, auto& y) { return nearest(x) > nearest(y); });
    for (const Axis& axis : axes) (axis.stride.out ? kept : summed).push_back(axis);
    while (states(summed) * step.along.size * item > kLongestSum * vector_bytes &&
           shrink(summed, step.outer_summed)) {
    }
    while ((states(kept) > kLongestTable || step.work > kMostProducts * states(step.outer_kept)) &&
           shrink(kept, step.outer_kept)) {
    }
    step.batch = offsets_of(kept);
    step.summed = offsets_of(summed);
    return true;
}

}  // namespace

std::vector<Offsets> offsets_of(const Axes& axes) {
    std::vector<Offsets> table(states(axes));
    Index filled = 1;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        auto [out, a, b] = axis->stride;
        for (Index entry = filled; entry < filled * axis->size; ++entry) {
            const Offsets& before = table[entry - filled];
            table[entry] = {before.out + out, before.a + a, before.b + b};
        }
        filled *= axis->size;
    }
    return table;
}

void lay_out_loops(Step& step, Axes axes, Index item, Index vector_bytes, bool wide) {
    auto single = [](const Axis& axis) { return axis.size == 1; };
    axes.erase(std::remove_if(axes.begin(), axes.end(), single), axes.end());
    find_row(step, axes, item, vector_bytes);
    if (step.width == 1 && !wide && lay_out_without_row(step, axes, item, vector_bytes)) return;
    Index row = step.width * item, vectors = (row + vector_bytes - 1) / vector_bytes;
    step.work = states(axes) * vectors;

    // Follow the largest array through memory.
    Offsets extent{};
    for (const auto& [size, stride] : axes) {
        extent = {extent.out + (size - 1) * stride.out, extent.a + (size - 1) * stride.a,
                  extent.b + (size - 1) * stride.b};
    }
    auto pace = [&](const Axis& axis) {
        auto [out, a, b] = axis.stride;
        return std::max({std::pair{out ? extent.out : 0, out}, std::pair{a ? extent.a : 0, a},
                         std::pair{b ? extent.b : 0, b}})
            .second;
    };
    std::sort(axes.begin(), axes.end(), [&](auto& x, auto& y) { return pace(x) > pace(y); });

    Axes batch, left, right, summed, kept;
    for (const Axis& axis : axes) {
        auto [out, a, b] = axis.stride;
        (!out ? summed : !b ? left : !a ? right : batch).push_back(axis);
        if (out) kept.push_back(axis);
    }
    while (states(summed) > kLongestSum && shrink(summed, step.outer_summed)) {
    }

    // Tiles pay only where they use what they load several times.
    Index i = states(left), j = states(right), k = states(summed);
    bool reused = (std::min(i, j) > 1 && i * j * k >= 32) || (k > 4 && i * j * k >= 32);
    reused &= step.width > 1 || states(axes) > kFewProducts;
    bool small = states(axes) <= kMostTerms;
    bool whole_vectors = row % vector_bytes == 0 || vector_bytes % row == 0;
    bool near = std::max({extent.out, extent.a, extent.b}) <= UINT32_MAX;
    if (!reused && whole_vectors && near && k <= kMostTerms && (small || vectors <= 4)) {
        if (!small && step.width == 1) {
            auto farther = [](auto& x, auto& y) { return nearest(x) > nearest(y); };
            std::stable_sort(kept.begin(), kept.end(), farther);
        }
        while (states(kept) * k > kMostTerms && shrink(kept, step.outer_kept)) {
        }
        return list_terms(step, kept, summed);
    }

    for (;;) {
        i = states(left), j = states(right), k = states(summed);
        double bytes = 1.0 * row * i * (k + j) + 1.0 * j * k * (step.broadcast ? item : row);
        bool crowded = bytes > kBlockBytes || std::max(i, j) > kLongestTable;
        bool long_running =
            states(batch) * i * j * k * vectors > kMostProducts || states(batch) > kLongestTable;
        bool lonely = step.work >= kWorthSharing && states(step.outer_kept) < kFewestParts;
        if ((long_running || lonely) && shrink(batch, step.outer_kept)) continue;
        Axes &longer = i >= j ? left : right, &shorter = i >= j ? right : left;
        bool spare = std::max(i, j) > 8 || std::min(i, j) == 1;
        if (!(crowded || long_running || lonely) || !spare) break;
        if (!shrink(longer, step.outer_kept) &&
            (std::min(i, j) <= 8 || !shrink(shorter, step.outer_kept))) {
            break;
        }
    }
    std::sort(step.outer_kept.begin(), step.outer_kept.end(),
              [&](auto& x, auto& y) { return pace(x) > pace(y); });
    step.batch = offsets_of(batch);
    step.left = offsets_of(left);
    step.right = offsets_of(right);
    step.summed = offsets_of(summed);
}

}  // namespace mncbn
