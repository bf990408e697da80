// Sums and maxima of products. `V` is a vector of `T`, or `T` itself.

template <class V>
inline V read(const char* place) {
    V value;
    std::memcpy(&value, place, sizeof value);
    return value;
}

template <class V>
inline void write(char* place, V value) {
    std::memcpy(place, &value, sizeof value);
}

template <class T, class V, bool Max, bool Broadcast>
struct Contraction {
    static constexpr Index kBytes = sizeof(V);
    static constexpr Index kLongRow = 16;
    static constexpr int kTile = Max ? 2 : kLargestTile;

    // Maxima are of probabilities, so they too start from zero.
    static V join(V total, V term) {
        if constexpr (Max) {
            return total > term ? total : term;
        } else {
            return total + term;
        }
    }

    static V read_b(const char* place, Index along) {
        if constexpr (Broadcast) {
            return read<T>(place) - V{};
        } else {
            return read<V>(place + along);
        }
    }

    // Rows of `Count` terms, or of `count` if that is -1. Each takes `U` vectors at a time.
    template <int U, int Count>
    static const std::uint32_t* rows(const std::uint32_t* next, Group group, Arrays x) {
        const Index count = Count < 0 ? group.count : Count;
        for (Index row = 0; row < group.rows; ++row) {
            char* out = x.out + *next++;
            V totals[U] = {};
            for (Index term = 0; term < count; ++term, next += 2) {
                const char *a = x.a + next[0], *b = x.b + next[1];
                for (int u = 0; u < U; ++u) {
                    V product = read<V>(a + u * kBytes) * read_b(b, u * kBytes);
                    totals[u] = Count > 0 && term == 0 ? product : join(totals[u], product);
                }
            }
            if (x.add) {
                for (int u = 0; u < U; ++u) totals[u] = join(totals[u], read<V>(out + u * kBytes));
            }
            for (int u = 0; u < U; ++u) write(out + u * kBytes, totals[u]);
        }
        return next;
    }

    // Long rows of one vector. Four totals take turns, so that none waits for its last addition.
    static const std::uint32_t* long_rows(const std::uint32_t* next, Group group, Arrays x) {
        auto term = [&](V total) {
            next += 2;
            return join(total, read<V>(x.a + next[-2]) * read_b(x.b + next[-1], 0));
        };
        for (Index row = 0; row < group.rows; ++row) {
            char* out = x.out + *next++;
            V totals[4] = {x.add ? read<V>(out) : V{}};
            for (Index left = group.count / 4; left > 0; --left) {
                for (V& total : totals) total = term(total);
            }
            for (Index left = group.count % 4; left > 0; --left) totals[0] = term(totals[0]);
            write(out, join(join(totals[0], totals[1]), join(totals[2], totals[3])));
        }
        return next;
    }

    template <int U>
    static void listed(const Step& step, const Arrays& x, const Frame&) {
        const Index row = step.width * sizeof(T);
        for (Index along = 0; along < row; along += U * kBytes) {
            Arrays part{x.out + along, x.a + along, x.b + (Broadcast ? 0 : along), x.add};
            const std::uint32_t* next = step.terms.data();
            for (Group group : step.groups) {
                switch (group.count) {
                    case 1: next = rows<U, 1>(next, group, part); break;
                    case 2: next = rows<U, 2>(next, group, part); break;
                    case 3: next = rows<U, 3>(next, group, part); break;
                    case 4: next = rows<U, 4>(next, group, part); break;
                    default:
                        next = U == 1 && group.count >= kLongRow ? long_rows(next, group, part)
                                                                 : rows<U, -1>(next, group, part);
                }
            }
        }
    }

    // One group, one vector wide. A single case has mostly such steps, too small to repay a switch.
    template <int Count>
    static void uniform(const Step& step, const Arrays& x, const Frame&) {
        rows<1, Count>(step.terms.data(), step.groups[0], x);
    }

    // Entries of a table, to be taken `side` at a time.
    struct Span {
        const Offsets *begin, *end;
        Index side;
    };

    // One side of a tile. It is copied, since a result's stores could else be taken to change it.
    template <int M>
    struct Side {
        Index in[M], out[M];

        Side(const Offsets* entries, Index Offsets::*operand) {
            for (int i = 0; i < M; ++i) in[i] = entries[i].*operand, out[i] = entries[i].out;
        }
    };

    // Keeps M by N results in registers while it goes through the summed axes. With `x.add`, the
    // first `overlap` numbers of each vector are done already.
    template <int M, int N>
    [[gnu::always_inline]] static void tile(Arrays x, Span summed, const Side<M>& left,
                                            const Side<N>& right, Index overlap) {
        V totals[M][N] = {};
        const Offsets* k = summed.begin;
        do {
            const char *a = x.a + k->a, *b = x.b + k->b;
            V as[M];
            for (int i = 0; i < M; ++i) as[i] = read<V>(a + left.in[i]);
            for (int j = 0; j < N; ++j) {
                V factor = read_b(b + right.in[j], 0);
                for (int i = 0; i < M; ++i) totals[i][j] = join(totals[i][j], as[i] * factor);
            }
        } while (++k != summed.end);
        if (x.add) {
            const V done = static_cast<T>(overlap) - V{};
            const auto fresh = read<V>(reinterpret_cast<const char*>(kRamp<T>)) >= done;
#pragma GCC unroll 16
            for (int t = 0; t < M * N; ++t) {
                V old = read<V>(x.out + left.out[t / N] + right.out[t % N]);
                totals[t / N][t % N] = fresh ? join(old, totals[t / N][t % N]) : old;
            }
        }
#pragma GCC unroll 16
        for (int t = 0; t < M * N; ++t) {
            write(x.out + left.out[t / N] + right.out[t % N], totals[t / N][t % N]);
        }
    }

    template <int M = kTile, int N = kTile>
    static void tiles(const Step& step, const Arrays& x, Span batch, Span left, Span right) {
        if constexpr (M > 1) {
            if (left.side < M) return tiles<M - 1, N>(step, x, batch, left, right);
        }
        if constexpr (N > 1) {
            if (right.side < N) return tiles<M, N - 1>(step, x, batch, left, right);
        }
        sweep<M, N>(step, x, batch, left, right);
    }

    template <int M, int N>
    [[gnu::noinline]] static void sweep(const Step& step, const Arrays& x, Span batch, Span left,
                                        Span right) {
        const Span summed{step.summed.data(), step.summed.data() + step.summed.size(), 1};
        const Index row = step.width * sizeof(T);
        for (const Offsets* at = batch.begin; at != batch.end; ++at) {
            const Arrays matrices{x.out + at->out, x.a + at->a, x.b + at->b, x.add};
            for (const Offsets* i = left.begin; i != left.end; i += M) {
                const Side<M> rows(i, &Offsets::a);
                for (Index done = 0; done < row; done += kBytes) {
                    // The last vector of a ragged row overlaps the one before.
                    const Index along = done + kBytes <= row ? done : row - kBytes;
                    const Arrays part{matrices.out + along, matrices.a + along,
                                      matrices.b + (Broadcast ? 0 : along), matrices.add};
                    for (const Offsets* j = right.begin; j != right.end; j += N) {
                        tile(part, summed, rows, Side<N>(j, &Offsets::b),
                             (done - along) / sizeof(T));
                    }
                }
            }
        }
    }

    // Cuts a side into tiles of at most two sizes, as 7 into 4 and 3. The first span may be empty.
    static std::array<Span, 2> spans(const std::vector<Offsets>& table) {
        const unsigned length = table.size(), count = (length + kTile - 1) / kTile;
        const Index side = length / count;
        const Offsets *begin = table.data(), *middle = begin + length % count * (side + 1);
        return {Span{begin, middle, side + 1}, Span{middle, begin + length, side}};
    }

    static void tiled(const Step& step, const Arrays& x, const Frame&) {
        const auto lefts = spans(step.left), rights = spans(step.right);
        const Offsets *begin = step.batch.data(), *end = begin + step.batch.size();
        const bool even = lefts[0].begin == lefts[0].end && rights[0].begin == rights[0].end;
        if (even) return tiles(step, x, {begin, end, 1}, lefts[1], rights[1]);
        for (const Offsets* at = begin; at != end; ++at) {
            for (const Span& left : lefts) {
                for (const Span& right : rights) {
                    if (left.begin == left.end || right.begin == right.end) continue;
                    tiles(step, x, {at, at + 1, 1}, left, right);
                }
            }
        }
    }

    static Kernel kernel(const Step& step) {
        if (!step.batch.empty()) return tiled;
        const Index vectors = step.width * sizeof(T) / kBytes;
        if (vectors == 1 && step.groups.size() == 1 && step.groups[0].count < kLongRow) {
            constexpr Kernel kByCount[] = {uniform<-1>, uniform<1>, uniform<2>, uniform<3>,
                                           uniform<4>};
            return kByCount[step.groups[0].count > 4 ? 0 : step.groups[0].count];
        }
        if constexpr (kBytes > sizeof(T)) {
            if (vectors % 4 == 0) return listed<4>;
            if (vectors % 2 == 0) return listed<2>;
        }
        return listed<1>;
    }
};
