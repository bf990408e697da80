// Every kernel. Each instruction set includes this in its own namespace, after it has defined
// `kVectorBytes` and `kLargestTile`.

template <class T, Index Bytes = kVectorBytes>
struct Vector {
    typedef T type __attribute__((vector_size(Bytes)));
};

template <class T>
constexpr T kRamp[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

#include "contractions.inc"
#include "exponents.inc"
// These build on the above.
#include "entrywise.inc"
#include "rowless.inc"
#include "wide.inc"

template <class T>
void select(const Step& step, const Arrays& arrays, const Frame& frame) {
    const Arrays x = arrays;
    for (Index state = 0; state < step.size; ++state) {
        write<T>(x.out + state * sizeof(T), state == frame.slice / step.stride % step.size);
    }
}

// Whatever the number is, the state is one of `size`.
template <class T>
inline std::int32_t state_at(const char* place, Index size) {
    T state = read<T>(place);
    return state >= 0 && state < std::min(size, kMostStates) ? state : 0;
}

template <class T>
void digit(const Step& step, const Arrays& arrays, const Frame&) {
    const Arrays x = arrays;
    // Multiplying by a reciprocal vectorises, and is exact for so few digits.
    const double per_stride = 1.0 / step.stride, per_size = 1.0 / step.size, size = step.size;
    for (Index at = 0, end = step.width * sizeof(T); at < end; at += sizeof(T)) {
        std::int32_t upper = (state_at<T>(x.a + at, PTRDIFF_MAX) + 0.5) * per_stride;
        std::int32_t above = (upper + 0.5) * per_size;
        write<T>(x.out + at, upper - above * size);
    }
}

// A draw among more candidates than this weighs each of them twice.
constexpr Index kKeptCandidates = 16;

template <class T, bool IsWide>
void choose(const Step& step, const Arrays& arrays, const Frame& frame) {
    const Arrays x = arrays;
    const Index lanes = frame.live, count = step.summed.size();
    const Offsets* candidates = step.summed.data();
    Index a_at[kMostLanes], b_at[kMostLanes];
    for (Index lane = 0; lane < lanes; ++lane) {
        a_at[lane] = lane * step.lane.a;
        b_at[lane] = lane * step.lane.b;
    }
    for (const auto& [address, axis] : step.given) {
        const char* states = frame.at(address);
        for (Index lane = 0; lane < lanes; ++lane) {
            Index state = state_at<T>(states + lane * sizeof(T), axis.size);
            a_at[lane] += state * axis.stride.a;
            b_at[lane] += state * axis.stride.b;
        }
    }
    // The lanes are the inner loop, which then has no branch to mispredict.
    T terms[kKeptCandidates][kMostLanes], bound[kMostLanes], running[kMostLanes],
        chosen[kMostLanes];
    for (Index lane = 0; lane < lanes; ++lane) bound[lane] = running[lane] = chosen[lane] = 0;
    // Wide terms are brought to the largest exponent in their lane.
    using One = Exponents<T, sizeof(T)>;
    T top[kMostLanes];
    auto exponent = [&](Index candidate, Index lane) {
        return read<T>(x.a + candidates[candidate].a + a_at[lane] + frame.exponents) +
               read<T>(x.b + candidates[candidate].b + b_at[lane] + frame.exponents);
    };
    for (Index lane = 0; IsWide && lane < lanes; ++lane) {
        top[lane] = std::numeric_limits<T>::lowest();
        for (Index k = 0; k < count; ++k) top[lane] = std::max(top[lane], exponent(k, lane));
    }
    auto weigh = [&](Index candidate) {
        const char *a = x.a + candidates[candidate].a, *b = x.b + candidates[candidate].b;
        T* weights = terms[candidate % kKeptCandidates];
        for (Index lane = 0; lane < lanes; ++lane) {
            weights[lane] = read<T>(a + a_at[lane]) * read<T>(b + b_at[lane]);
            if constexpr (IsWide) {
                weights[lane] *= One::power(One::all(exponent(candidate, lane) - top[lane]))[0];
            }
        }
        return weights;
    };
    if (!step.drawn) {
        for (Index candidate = 0; candidate < count; ++candidate) {
            const T *weights = weigh(candidate), number = candidate;
            for (Index lane = 0; lane < lanes; ++lane) {
                chosen[lane] = weights[lane] > bound[lane] ? number : chosen[lane];
                bound[lane] = weights[lane] > bound[lane] ? weights[lane] : bound[lane];
            }
        }
    } else {
        for (Index candidate = 0; candidate < count; ++candidate) {
            const T* weights = weigh(candidate);
            for (Index lane = 0; lane < lanes; ++lane) bound[lane] += weights[lane];
        }
        const char* uniform = frame.at(step.uniform);
        for (Index lane = 0; lane < lanes; ++lane) {
            using Number = Entrywise<T, sizeof(T), IsWide>;
            bound[lane] *= 1 - Number::plain(Number::get(uniform + lane * sizeof(T), frame))[0];
        }
        // The last candidate with any weight that starts below the bound.
        for (Index candidate = 0; candidate < count; ++candidate) {
            const T* weights = count > kKeptCandidates ? weigh(candidate) : terms[candidate];
            const T number = candidate;
            for (Index lane = 0; lane < lanes; ++lane) {
                bool reached = (running[lane] < bound[lane]) & (weights[lane] > 0);
                chosen[lane] = reached ? number : chosen[lane];
                running[lane] += weights[lane];
            }
        }
    }
    std::memcpy(x.out, chosen, lanes * sizeof(T));
}

template <class Position, class T>
inline void gather(const char* from, Index stride, Index count, T* found) {
    if (stride == sizeof(Position)) {  // The compiler vectorises this copy of the loop.
        for (Index lane = 0; lane < count; ++lane)
            found[lane] = read<Position>(from + lane * sizeof(Position));
        return;
    }
    for (Index lane = 0; lane < count; ++lane) found[lane] = read<Position>(from + lane * stride);
}

// Reads a mask's position in each case. If those stand case by case, a block's first load turns
// them all, so that the later ones need not go through the cache line of every case.
template <class Position>
void read_positions(const Step& step, const Matrix& from, const Frame& frame, std::int32_t* found) {
    constexpr Index kItem = sizeof(Position), kSide = Square<Position, 16>::kSide;
    const Index stride = from.column_stride, row = frame.call->mask_rows[step.member];
    const char* block = from.data + frame.first * stride;
    if (!frame.turned || step.port || frame.live < step.width) {
        return gather<Position>(block + row * from.row_stride, stride, frame.live, found);
    }
    const Index between = step.width * kItem;
    for (Index lane = 0; step.first_load && lane < step.width; lane += kSide) {
        for (Index done = 0; done < from.rows; done += kSide) {
            const Index first = std::min(done, from.rows - kSide);
            Square<Position, 16>::move(block + lane * stride + first * kItem, stride,
                                       frame.turned + first * between + lane * kItem, between);
        }
    }
    gather<Position>(frame.turned + row * between, kItem, step.width, found);
}

// The lanes past the last case get zeros, or masks with no finding.
template <class T, class V>
void load(const Step& step, const Arrays& arrays, const Frame& frame) {
    const Arrays x = arrays;
    const Matrix& from = frame.call->operands[step.port];
    const Index row_bytes = step.width * sizeof(T), stride = from.column_stride, live = frame.live;
    const char* data = from.data + frame.first * stride;
    T found[kMostLanes];
    for (Index lane = live; lane < step.width; ++lane) found[lane] = from.integer ? -1 : 0;
    if (!from.integer) {
        for (Index row = 0; row < step.rows; ++row) {
            const char* source = data + (step.row + row) * from.row_stride;
            if (stride != sizeof(T) || live < step.width) {
                gather<T>(source, stride, live, found);
                source = reinterpret_cast<const char*>(found);
            }
            for (Index at = 0; at < row_bytes; at += sizeof(V)) {
                write(x.out + row * row_bytes + at, read<V>(source + at));
            }
        }
        return;
    }
    std::int32_t positions[kMostLanes];
    switch (from.itemsize) {
        case 1: read_positions<std::int8_t>(step, from, frame, positions); break;
        case 2: read_positions<std::int16_t>(step, from, frame, positions); break;
        case 4: read_positions<std::int32_t>(step, from, frame, positions); break;
        default: read_positions<std::int64_t>(step, from, frame, positions);
    }
    for (Index lane = 0; lane < live; ++lane) found[lane] = positions[lane];
    for (Index at = 0; at < row_bytes; at += sizeof(V)) {
        const V position = read<V>(reinterpret_cast<const char*>(found) + at), one = 1 - V{};
        const V blank = position < 0 ? one : V{};
        for (Index state = 0; state < step.rows; ++state) {
            write<V>(x.out + state * row_bytes + at,
                     position == static_cast<T>(state) ? one : blank);
        }
    }
}

template <class T, class V>
void store(const Step& step, const Arrays& arrays, const Frame& frame) {
    const Arrays x = arrays;
    if constexpr (sizeof(V) > sizeof(T)) {
        if (frame.live < step.width) return store<T, T>(step, arrays, frame);
    }
    const Matrix& to = frame.call->results[step.port];
    const Index rows = step.rows, in_stride = step.width * sizeof(T), out_stride = to.row_stride;
    char* out = to.data + step.row * out_stride + frame.first * to.itemsize;
    for (Index at = 0, end = frame.live * sizeof(T); at < end; at += sizeof(V)) {
        V total = 1 - V{}, scale = total, certain = total;
        if (step.output == Output::Normalised) {
            total = V{};
            for (Index row = 0; row < rows; ++row) total += read<V>(x.a + row * in_stride + at);
            scale = 1 / total;
            certain += 0 * scale;  // NaN for an impossible case.
        }
        for (Index row = 0; row < rows; ++row) {
            V value = read<V>(x.a + row * in_stride + at);
            // The processor cannot follow so many rows at once, so fetch for the next block.
            __builtin_prefetch(out + row * out_stride + at + in_stride, 1, 2);
            write<V>(out + row * out_stride + at, value == total ? certain : value * scale);
        }
    }
}

template <class T, Output What>
void convert(const Step& step, const Arrays& arrays, const Frame& frame) {
    const Arrays x = arrays;
    const Matrix& to = frame.call->results[step.port];
    const Index live = frame.live;
    for (Index row = 0; row < step.rows; ++row) {
        char* out = to.data + (step.row + row) * to.row_stride;
        const char* from = x.a + row * step.width * sizeof(T);
        if constexpr (What == Output::Sum) {
            write<T>(out, read<T>(from) + (frame.first_block ? 0 : read<T>(out)));
            continue;
        }
        out += frame.first * to.itemsize;
        if constexpr (What == Output::Log) {
            using Doubles = Entrywise<double, kVectorBytes, false>;
            double logs[kMostLanes] = {};
            for (Index lane = 0; lane < live; ++lane) logs[lane] = read<T>(from + lane * sizeof(T));
            char* const place = reinterpret_cast<char*>(logs);
            for (Index at = 0, end = live * sizeof(double); at < end; at += kVectorBytes) {
                write(place + at, Doubles::log(read<Doubles::V>(place + at)));
            }
            std::memcpy(out, logs, live * sizeof(double));
            continue;
        }
        for (Index lane = 0; lane < live; ++lane, from += sizeof(T)) {
            write(out + lane * sizeof(std::int32_t), state_at<T>(from, PTRDIFF_MAX));
        }
    }
}

template <class T, Index Bytes>
Kernel kernel_of(const Step& step, bool wide) {
    using V = std::conditional_t<Bytes == sizeof(T), T, typename Vector<T>::type>;
    switch (step.op) {
        case Op::Terms:
        case Op::Sum:
        case Op::Max:
            if (wide) {
                return step.broadcast ? WideContraction<T, Bytes, true>::run
                                      : WideContraction<T, Bytes, false>::run;
            }
            if (step.op == Op::Max) {
                return step.broadcast ? Contraction<T, V, true, true>::kernel(step)
                                      : Contraction<T, V, true, false>::kernel(step);
            }
            return step.broadcast ? Contraction<T, V, false, true>::kernel(step)
                                  : Contraction<T, V, false, false>::kernel(step);
        case Op::Select: return select<T>;
        case Op::Choose: return wide ? choose<T, true> : choose<T, false>;
        case Op::Digit: return digit<T>;
        case Op::Load: return wide ? nullptr : load<T, V>;
        case Op::Store: break;
        default:
            return wide ? Entrywise<T, Bytes, true>::kernel(step)
                        : Entrywise<T, Bytes, false>::kernel(step);
    }
    if (wide) return nullptr;
    switch (step.output) {
        case Output::Log: return convert<T, Output::Log>;
        case Output::States: return convert<T, Output::States>;
        case Output::Sum: return convert<T, Output::Sum>;
        default: return store<T, V>;
    }
}

template <class T>
Kernel kernel_of(const Step& step, bool wide) {
    if (step.form != Form::Rows) {
        return (step.op == Op::Max ? Rowless<T, true>::kernel : Rowless<T, false>::kernel)(step);
    }
    // Tiles, and the steps that sum nothing, can let the last vector of a row overlap.
    const Index row = step.width * sizeof(T);
    const bool entrywise = (Op::Add <= step.op && step.op <= Op::Exp) || step.op == Op::Gate;
    const bool overlaps = entrywise || (!step.batch.empty() && !wide);
    const bool vectors = row >= kVectorBytes && (row % kVectorBytes == 0 || overlaps);
    return vectors ? kernel_of<T, kVectorBytes>(step, wide) : kernel_of<T, sizeof(T)>(step, wide);
}

Kernel kernel(const Step& step, Index itemsize, bool wide) {
    return itemsize == 4 ? kernel_of<float>(step, wide) : kernel_of<double>(step, wide);
}
