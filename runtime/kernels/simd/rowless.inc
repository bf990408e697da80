// Contractions whose result shares no contiguous axis with an operand.

// As many rows as a vector has lanes.
template <class T, Index Bytes = kVectorBytes>
struct Square {
    using V = typename Vector<T, Bytes>::type;
    static constexpr int kSide = Bytes / sizeof(T);

    // Writes its transpose, times a factor.
    static void move(const char* from, Index from_stride, char* to, Index to_stride, T factor = 1) {
        V rows[kSide];
#pragma GCC unroll 16
        for (int k = 0; k < kSide; ++k) rows[k] = read<V>(from + k * from_stride);
#pragma GCC unroll 4
        for (int left = kSide; left > 1; left /= 2) {
            interleave(rows, std::make_integer_sequence<int, kSide>());
        }
#pragma GCC unroll 16
        for (int k = 0; k < kSide; ++k) write<V>(to + k * to_stride, rows[k] * factor);
    }

    // Interleaves the first half of the rows with the second.
    template <int... Lane>
    [[gnu::always_inline]] static void interleave(V* rows, std::integer_sequence<int, Lane...>) {
        constexpr int kHalf = kSide / 2;
        V next[kSide];
#pragma GCC unroll 8
        for (int k = 0; k < kHalf; ++k) {
            const V a = rows[k], b = rows[k + kHalf];
            next[2 * k] = picked<(Lane / 2 + Lane % 2 * kSide)...>(a, b);
            next[2 * k + 1] = picked<(kHalf + Lane / 2 + Lane % 2 * kSide)...>(a, b);
        }
#pragma GCC unroll 16
        for (int k = 0; k < kSide; ++k) rows[k] = next[k];
    }

    // Picks lanes of two vectors that stand end to end.
    template <int... Places>
    static V picked(V a, V b) {
#ifdef __clang__
        return __builtin_shufflevector(a, b, Places...);
#else
        return __builtin_shuffle(a, b, decltype(a < b){Places...});
#endif
    }
};

template <class T, bool Max>
struct Rowless {
    using V = typename Vector<T>::type;
    static constexpr Index kItem = sizeof(T), kLanes = kVectorBytes / kItem;

    template <class Number>
    static Number join(Number total, Number term) {
        return Contraction<T, Number, Max, false>::join(total, term);
    }

    template <Index Bytes>
    static T folded(const char* lanes) {
        if constexpr (Bytes == kItem) {
            return read<T>(lanes);
        } else {
            using Half = typename Vector<T, Bytes / 2>::type;
            const Half half = join(read<Half>(lanes), read<Half>(lanes + Bytes / 2));
            return folded<Bytes / 2>(reinterpret_cast<const char*>(&half));
        }
    }

    template <bool Broadcast>
    static void dots(const Step& step, const Arrays& arrays, const Frame&) {
        const Arrays x = arrays;
        const Index bytes = step.width * kItem, whole = bytes - bytes % kVectorBytes;
        for (const Offsets& at : step.batch) {
            V totals{};
            T rest = x.add ? read<T>(x.out + at.out) : 0;
            for (const Offsets& k : step.summed) {
                const char *a = x.a + at.a + k.a, *b = x.b + at.b + k.b;
                for (Index done = 0; done < whole; done += kVectorBytes) {
                    const V factor = Contraction<T, V, Max, Broadcast>::read_b(b, done);
                    totals = join(totals, read<V>(a + done) * factor);
                }
                for (Index done = whole; done < bytes; done += kItem) {
                    rest = join(rest, read<T>(a + done) * read<T>(b + (Broadcast ? 0 : done)));
                }
            }
            const T total = folded<kVectorBytes>(reinterpret_cast<const char*>(&totals));
            write(x.out + at.out, join(rest, total));
        }
    }

    // In this and the next, the last vector of a ragged axis overlaps the one before.
    static void repeats(const Step& step, const Arrays& arrays, const Frame&) {
        const Arrays x = arrays;
        const Index bytes = step.width * kItem;
        for (const Offsets& at : step.batch) {
            const V value = read<T>(x.a + at.a) * read<T>(x.b + at.b) - V{};
            for (Index done = 0; done < bytes; done += kVectorBytes) {
                write(x.out + at.out + std::min(done, bytes - kVectorBytes), value);
            }
        }
    }

    static void transposed(const Step& step, const Arrays& arrays, const Frame&) {
        const Arrays x = arrays;
        const Axis along = step.along, across = step.across;
        const T factor = read<T>(x.b);
        for (const Offsets& at : step.batch) {
            for (Index i = 0; i < along.size; i += kLanes) {
                for (Index j = 0; j < across.size; j += kLanes) {
                    const Index row = std::min(i, along.size - kLanes);
                    const Index column = std::min(j, across.size - kLanes);
                    const char* from = x.a + at.a + row * along.stride.a + column * kItem;
                    char* to = x.out + at.out + column * across.stride.out + row * kItem;
                    Square<T>::move(from, along.stride.a, to, across.stride.out, factor);
                }
            }
        }
    }

    static Kernel kernel(const Step& step) {
        if (step.form == Form::Dots) return step.broadcast ? dots<true> : dots<false>;
        return step.form == Form::Repeats ? repeats : transposed;
    }
};
