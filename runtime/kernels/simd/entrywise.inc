// The steps that sum nothing, in plain or in wide numbers.

template <class T, Index Bytes, bool IsWide>
struct Entrywise : Exponents<T, Bytes> {
    using E = Exponents<T, Bytes>;
    using V = typename E::V;
    using Number = std::conditional_t<IsWide, Wide<V>, V>;

    static Number get(const char* place, const Frame& frame) {
        if constexpr (IsWide) {
            return {read<V>(place), read<V>(place + frame.exponents)};
        } else {
            return read<V>(place);
        }
    }

    static void put(char* place, Wide<V> x, const Frame& frame) {
        if constexpr (IsWide) write(place + frame.exponents, x.exponent);
        write(place, IsWide ? x.mantissa : E::joined(x));
    }

    static void put(char* place, V x, const Frame& frame) {
        IsWide ? put(place, E::split(x), frame) : write(place, x);
    }

    static V plain(V x) { return x; }
    static V plain(Wide<V> x) { return E::joined(x); }

    // Whatever bears on a result is no further out of range than a divisor or a logarithm's
    // argument. So it is enough to check that the exponents of those have been summed exactly.
    static Wide<V> checked(Wide<V> x) {
        for (std::size_t lane = 0; lane < Bytes / sizeof(T); ++lane) {
            if (x.mantissa[lane] != 0 && std::abs(x.exponent[lane]) > E::kShift / 4) {
                std::feraiseexcept(FE_OVERFLOW);
                break;
            }
        }
        return x;
    }

    static V add(V a, V b) { return a + b; }
    static Wide<V> add(Wide<V> a, Wide<V> b) {
        const V top = E::larger(E::larger(a.exponent, b.exponent), E::all(E::Limits::lowest()));
        return E::split(
            a.mantissa * E::power(a.exponent - top) + b.mantissa * E::power(b.exponent - top), top);
    }

    static V negate(V a) { return -a; }
    static Wide<V> negate(Wide<V> a) { return {-a.mantissa, a.exponent}; }

    static V invert(V a) { return a == 0 ? V{} : 1 / a; }
    static Wide<V> invert(Wide<V> a) { return E::split(invert(a.mantissa), -checked(a).exponent); }

    static V log(V a) { return E::log({a, V{}}); }
    // A float holds a wide gap between two logits too coarsely, so that asks for doubles.
    static Wide<V> exp(V x) {
        for (std::size_t lane = 0; IsWide && sizeof(T) == 4 && lane < Bytes / sizeof(T); ++lane) {
            if (x[lane] < -1024 && x[lane] >= kLeastLog) std::feraiseexcept(FE_OVERFLOW);
        }
        return E::exp(x);
    }

    static V log(Wide<V> a) { return E::log(checked(a)); }

    static V gate(V a, V b, T fill) { return b == 0 ? E::all(fill) : a; }
    static Wide<V> gate(Wide<V> a, Wide<V> b, T fill) {
        const Wide<V> filled = E::split(E::all(fill));
        return {gate(a.mantissa, b.mantissa, fill), b.mantissa == 0 ? filled.exponent : a.exponent};
    }

    template <Op What>
    static void each(const Step& step, const Arrays& arrays, const Frame& frame) {
        Arrays x = arrays;
        for (Index done = 0, end = step.width * sizeof(T); done < end; done += Bytes) {
            const Index at = std::min(done, end - Bytes);
            const Number a = get(x.a + at, frame), b = get(x.b + at, frame);
            if constexpr (What == Op::Add) put(x.out + at, add(a, b), frame);
            if constexpr (What == Op::Negate) put(x.out + at, negate(a), frame);
            if constexpr (What == Op::Invert) put(x.out + at, invert(a), frame);
            if constexpr (What == Op::Log) put(x.out + at, log(a), frame);
            if constexpr (What == Op::Exp) put(x.out + at, exp(plain(a)), frame);
            if constexpr (What == Op::Gate) put(x.out + at, gate(a, b, step.fill), frame);
        }
    }

    template <class Any>
    static Any larger_or_nan(Any a, Any most) {
        return a != a ? a : a > most ? a : most;
    }

    template <class Any>
    static void take_in(Any a, Any& most, Any& least, Any& slack, bool logs) {
        most = larger_or_nan(a, most);
        least = a < least ? a : least;
        if (!logs) slack += a * static_cast<T>(kSlack);
    }

    static void top(const Step& step, const Arrays& arrays, const Frame& frame) {
        Arrays x = arrays;
        const Index stride = step.width * sizeof(T);
        const V nan = E::all(E::Limits::quiet_NaN());
        const T nothing = step.logs ? -E::kInfinity : 0;
        const V otherwise = step.strict ? nan : E::all(step.logs ? 0 : 1);
        for (Index row = 0; row < step.rows; ++row) {
            for (Index at = 0; at < stride; at += Bytes) {
                const char* first = x.a + row * step.size * stride + at;
                V most = E::all(nothing), least{}, slack{};
                Index state = 0;
                if constexpr (Bytes == sizeof(T) && !IsWide) {
                    // A row of one number to a state goes into vectors itself.
                    using Few = typename Vector<T, 16>::type;
                    constexpr Index kFew = 16 / sizeof(T);
                    Few mosts = nothing - Few{}, leasts{}, slacks{};
                    for (; step.width == 1 && state + kFew <= step.size; state += kFew) {
                        take_in(read<Few>(first + state * stride), mosts, leasts, slacks,
                                step.logs);
                    }
                    for (Index lane = 0; lane < kFew; ++lane) {
                        most[0] = larger_or_nan(mosts[lane], most[0]);
                        least[0] = std::min(least[0], leasts[lane]);
                        slack[0] += slacks[lane];
                    }
                }
                for (; state < step.size; ++state) {
                    take_in(plain(get(first + state * stride, frame)), most, least, slack,
                            step.logs);
                }
                most = most == nothing ? otherwise : most;
                for (std::size_t lane = 0; step.whole && lane < Bytes / sizeof(T); ++lane) {
                    most[lane] = std::floor(most[lane]);
                }
                put(x.out + row * stride + at,
                    step.logs        ? most
                    : least < -slack ? nan
                                     : most,
                    frame);
            }
        }
    }

    static Kernel kernel(const Step& step) {
        switch (step.op) {
            case Op::Add: return each<Op::Add>;
            case Op::Negate: return each<Op::Negate>;
            case Op::Invert: return each<Op::Invert>;
            case Op::Log: return each<Op::Log>;
            case Op::Exp: return each<Op::Exp>;
            case Op::Gate: return each<Op::Gate>;
            default: return top;
        }
    }
};
