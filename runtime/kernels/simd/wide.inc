// Sums and maxima of products in wide numbers, over the loops that were laid out for plain ones.

template <class T, Index Bytes, bool Broadcast>
struct WideContraction {
    using E = Exponents<T, Bytes>;
    using V = typename E::V;

    // So many vectors of results are worked out side by side, since each waits on its own sums.
    static constexpr int kAbreast = 4;

    static V read_b(const char* place) {
        if constexpr (Broadcast) {
            return E::all(read<T>(place));
        } else {
            return read<V>(place);
        }
    }

    static Offsets term(const Offsets* terms, Index k) { return terms[k]; }
    static Offsets term(const std::uint32_t* terms, Index k) {
        return {0, terms[2 * k], terms[2 * k + 1]};
    }

    // Finds the largest exponent among a result's terms, and then brings each term to it.
    template <int N, class Term>
    static void vectors(const Arrays* x, bool maximum, const Term* terms, Index count,
                        Index plane) {
        V top[N], total[N] = {};
        auto exponent = [&](int n, Offsets at) {
            return read<V>(x[n].a + at.a + plane) + read_b(x[n].b + at.b + plane);
        };
        for (int n = 0; n < N; ++n) top[n] = E::all(E::Limits::lowest());
        for (Index k = 0; k < count; ++k) {
            for (int n = 0; n < N; ++n) top[n] = E::larger(top[n], exponent(n, term(terms, k)));
        }
        for (int n = 0; n < N && x->add; ++n) {
            const V before = read<V>(x[n].out + plane);
            top[n] = E::larger(top[n], before);
            total[n] = read<V>(x[n].out) * E::power(before - top[n]);
        }
        for (Index k = 0; k < count; ++k) {
            const Offsets at = term(terms, k);
#pragma GCC unroll 4
            for (int n = 0; n < N; ++n) {
                const V product = read<V>(x[n].a + at.a) * read_b(x[n].b + at.b);
                const V scale = E::power(exponent(n, at) - top[n]);
                total[n] =
                    maximum ? E::larger(total[n], product * scale) : total[n] + product * scale;
            }
        }
#pragma GCC unroll 4
        for (int n = 0; n < N; ++n) {
            const Wide<V> result = E::split(total[n], top[n]);
            write(x[n].out, result.mantissa);
            write(x[n].out + plane, result.exponent);
        }
    }

    static void run(const Step& step, const Arrays& arrays, const Frame& frame) {
        const Arrays x = arrays;
        const Index plane = frame.exponents, end = step.width * sizeof(T);
        const bool maximum = step.op == Op::Max;
        // Vectors wait here for others that have the same terms.
        Arrays waiting[kAbreast];
        int held = 0;
        auto take = [&](Offsets at, const auto* terms, Index count) {
            for (Index along = 0; along < end; along += Bytes) {
                waiting[held++] = {x.out + at.out + along, x.a + at.a + along,
                                   x.b + at.b + (Broadcast ? 0 : along), x.add};
                if (held < kAbreast) continue;
                vectors<kAbreast>(waiting, maximum, terms, count, plane);
                held = 0;
            }
        };
        auto finish = [&](const auto* terms, Index count) {
            while (held) vectors<1>(waiting + --held, maximum, terms, count, plane);
        };
        const std::uint32_t* next = step.terms.data();
        for (auto [count, rows] : step.groups) {
            for (Index row = 0; row < rows; ++row, next += 1 + 2 * count) {
                take({*next, 0, 0}, next + 1, count);
                finish(next + 1, count);
            }
        }
        for (const Offsets& at : step.batch) {
            for (const Offsets& i : step.left) {
                for (const Offsets& j : step.right) {
                    take({at.out + i.out + j.out, at.a + i.a, at.b + j.b}, step.summed.data(),
                         step.summed.size());
                }
            }
        }
        finish(step.summed.data(), step.summed.size());
    }
};
