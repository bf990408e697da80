#include "transfers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace mncbn {
namespace {

template <class T>
T read(const char* place) {
    T value;
    std::memcpy(&value, place, sizeof(T));
    return value;
}

template <class T>
void write(char* place, T value) {
    std::memcpy(place, &value, sizeof(T));
}

Index position(const char* place, Index itemsize) {
    switch (itemsize) {
        case 1: return read<std::int8_t>(place);
        case 2: return read<std::int16_t>(place);
        case 4: return read<std::int32_t>(place);
        default: return read<std::int64_t>(place);
    }
}

template <class T, bool IsWide>
struct Transfer {
    static constexpr Index kItem = sizeof(T);
    static constexpr auto put = put_number<T, IsWide>;
    static double get(const char* place, const Frame& frame, double scale = 0) {
        return get_number<T, IsWide>(place, frame, scale);
    }

    // Zeros and ones need no taking apart.
    static void load_wide_masks(const Step& step, char* out, const Frame& frame) {
        const Matrix& from = frame.call->operands[step.port];
        const char* data = from.data + frame.call->mask_rows[step.member] * from.row_stride;
        const Index width = step.width, rows = step.rows, plane = frame.exponents;
        constexpr T kExponents[] = {-std::numeric_limits<T>::infinity(), 0};
        for (Index lane = 0; lane < width; ++lane, out += kItem) {
            const char* given =
                data + (frame.first + std::min(lane, frame.live - 1)) * from.column_stride;
            const Index state = position(given, from.itemsize), stride = width * kItem;
            const T others = state < 0, exponent = kExponents[state < 0];
            for (Index row = 0; row < rows; ++row) {
                write(out + row * stride, others);
                write(out + row * stride + plane, exponent);
            }
            if (state < 0 || state >= rows) continue;
            write<T>(out + state * stride, 1);
            write<T>(out + state * stride + plane, 0);
        }
    }

    static void load(const Step& step, const Arrays& x, const Frame& frame) {
        const Matrix& from = frame.call->operands[step.port];
        const Index width = IsWide ? step.width : 1, stride = width * kItem;
        const Index rows = step.rows, between = from.row_stride;
        if (IsWide && from.integer) return load_wide_masks(step, x.out, frame);
        for (Index lane = 0; lane < width; ++lane) {
            char* out = x.out + lane * kItem;
            if (IsWide && lane >= frame.live) {
                for (Index row = 0; row < rows; ++row) put(out + row * stride, 0, frame);
                continue;
            }
            const char* data = from.data + (frame.first + lane) * from.column_stride;
            if (from.integer) {
                const Index state =
                    position(data + frame.call->mask_rows[step.member] * between, from.itemsize);
                const double others = state < 0;
                for (Index row = 0; row < rows; ++row) put(out + row * stride, others, frame);
                if (0 <= state && state < rows) put(out + state * stride, 1, frame);
                continue;
            }
            data += step.row * between;
            for (Index row = 0; row < rows; ++row, out += stride, data += between) {
                if (IsWide && from.carry) {
                    write(out, read<T>(data));
                    write(out + frame.exponents, read<T>(data + from.rows / 2 * between));
                } else {
                    put(out, read<T>(data), frame);
                }
            }
        }
    }

    template <Output What>
    static void store(const Step& step, const Arrays& x, const Frame& frame) {
        const Matrix& to = frame.call->results[step.port];
        const Index stride = (IsWide ? step.width : 1) * kItem, rows = step.rows;
        const Index lanes = IsWide && What != Output::Sum ? frame.live : 1, between = to.row_stride;
        for (Index lane = 0; lane < lanes; ++lane) {
            const char* in = x.a + lane * kItem;
            char* out = to.data + step.row * between;
            if (What != Output::Sum) out += (frame.first + lane) * to.column_stride;
            double top = IsWide ? std::numeric_limits<double>::lowest() : 0, total = 0;
            if constexpr (What == Output::Normalised) {
                for (Index row = 0; IsWide && row < rows; ++row) {
                    top = std::max<double>(top, read<T>(in + row * stride + frame.exponents));
                }
                for (Index row = 0; row < rows; ++row) total += get(in + row * stride, frame, top);
            }
            for (Index row = 0; row < rows; ++row, in += stride, out += between) {
                const double value = read<T>(in);
                if constexpr (What == Output::Normalised) {
                    write<T>(out, get(in, frame, top) / total);
                } else if constexpr (What == Output::Log) {
                    const double twos = IsWide ? read<T>(in + frame.exponents) : 0;
                    write(out, std::log(value) + twos * M_LN2);
                } else if constexpr (What == Output::States) {
                    write<std::int32_t>(out, value >= 0 && value < kMostStates ? value : 0);
                } else if constexpr (What == Output::Sum) {
                    write<T>(out, get(in, frame) + (frame.first_block ? 0 : read<T>(out)));
                } else if (IsWide && to.carry) {
                    write<T>(out, value);
                    write(out + to.rows / 2 * between, read<T>(in + frame.exponents));
                } else {
                    write<T>(out, get(in, frame));
                }
            }
        }
    }

    static void install(Tape& tape) {
        constexpr Kernel kStores[] = {store<Output::Plain>, store<Output::Log>,
                                      store<Output::Normalised>, store<Output::States>,
                                      store<Output::Sum>};
        for (auto* section : {&tape.each, &tape.last}) {
            for (Step& step : *section) {
                if (step.op == Op::Load) step.kernel = load;
                if (step.op == Op::Store) step.kernel = kStores[static_cast<int>(step.output)];
            }
        }
    }
};

}  // namespace

void install_transfers(Tape& tape) {
    if (tape.wide) {
        if (tape.itemsize != 8) throw std::invalid_argument("Bad tape: wide numbers are doubles.");
        Transfer<double, true>::install(tape);
    } else if (tape.lanes == 1) {
        (tape.itemsize == 4 ? Transfer<float, false>::install
                            : Transfer<double, false>::install)(tape);
    }
}

}  // namespace mncbn
