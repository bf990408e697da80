// Numbers taken apart into a mantissa and an exponent, a vector at a time. Wide arithmetic keeps
// them so, and plain arithmetic needs them for its exponentials and logarithms.

// `mantissa * 2^exponent`. The exponent is a whole number, or minus infinity for a zero.
template <class V>
struct Wide {
    V mantissa, exponent;
};

template <class T, Index Bytes>
struct Exponents {
    using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    using V = typename Vector<T, Bytes>::type;
    using Bits = typename Vector<Word, Bytes>::type;
    using Limits = std::numeric_limits<T>;

    static constexpr int kDigits = Limits::digits - 1, kBias = Limits::max_exponent - 1;
    static constexpr Word kField = Word{2 * kBias + 1} << kDigits;
    // Adding this leaves a small whole number in the lowest bits.
    static constexpr T kShift = Word{1} << kDigits;
    static constexpr T kInfinity = Limits::infinity();

    static V all(T value) { return value - V{}; }
    static V larger(V a, V b) { return a > b ? a : b; }
    static V within(V a, T least, T most) {
        return a < least ? all(least) : a > most ? all(most) : a;
    }

    // Two to a whole power of at most `kBias`. It is zero below the range of normal numbers.
    static V power(V exponent) {
        return V(Bits(larger(exponent, all(-kBias)) + (kShift + kBias)) << kDigits);
    }

    // Infinity and NaN stay in the mantissa, with an exponent above that of any plain number.
    static Wide<V> split(V value, V exponent = V{}) {
        const Bits bits = Bits(value), field = bits & kField;
        const V own = V(field >> kDigits | Bits(all(kShift))) - (kShift + kBias);
        const V mantissa = V((bits & ~kField) | Word{kBias} << kDigits);
        return {field == 0        ? V{}
                : field == kField ? value
                                  : mantissa,
                field == 0 ? all(-kInfinity) : exponent + own};
    }

    // Raises the flag for underflow or overflow if the number is out of range.
    static V joined(Wide<V> x) {
        const V exponent = within(x.exponent, 2 - 2 * kBias, 2 * kBias);
        const V half = within(exponent, 1 - kBias, kBias);
        return x.mantissa * power(half) * power(exponent - half);
    }

    static Wide<V> exp(V x) {
        constexpr T kRound = 1.5 * kShift, kHigh = 0.693359375, kLow = -2.12194440054690582768e-4;
        constexpr T kFinerHigh = 6.93147180369123816490e-1, kFinerLow = 1.90821492927058770002e-10;
        constexpr bool kFine = sizeof(T) == 8;
        const auto zero = x < static_cast<T>(kLeastLog);
        x = zero ? V{} : x;
        const V whole = (x * static_cast<T>(M_LOG2E) + kRound) - kRound;
        V rest = x - whole * (kFine ? kFinerHigh : kHigh) - whole * (kFine ? kFinerLow : kLow);
        rest = within(rest, -1, 1);  // It is larger only where the exponent is inexact anyway.
        rest = (rest < Limits::epsilon() / 4) & (rest > -Limits::epsilon() / 4) ? V{} : rest;
        double coefficient = kFine ? 1.0 / 6227020800 : 1.0 / 5040;  // One over 13!, or over 7!.
        V series = all(coefficient);
#pragma GCC unroll 16
        for (int order = kFine ? 13 : 7; order > 0; --order) {
            coefficient = order > 2 ? coefficient * order : 1;
            series = static_cast<T>(coefficient) + series * rest;
        }
        return {zero ? V{} : series, zero ? all(-kInfinity) : x == x ? whole : V{}};
    }

    static V log(Wide<V> x) {
        const Wide<V> normal = split(x.mantissa, x.exponent);
        const auto high = normal.mantissa > static_cast<T>(M_SQRT2);
        const V mantissa = high ? normal.mantissa / 2 : normal.mantissa;
        const V ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio;
        V series{};
#pragma GCC unroll 16
        for (int order = sizeof(T) == 8 ? 21 : 9; order > 0; order -= 2) {
            series = static_cast<T>(2.0 / order) + series * square;
        }
        const V twos = high ? normal.exponent + 1 : normal.exponent;
        const V finite = ratio * series + twos * static_cast<T>(M_LN2);
        return mantissa < 0 ? all(Limits::quiet_NaN()) : mantissa == kInfinity ? mantissa : finite;
    }
};
