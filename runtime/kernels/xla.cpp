// The handler of XLA's custom call. The tape comes as constants, so compiled code can be cached.
#include "xla.hpp"

#if __has_include("xla/ffi/api/ffi.h")
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>

#include "pure.hpp"
#include "xla/ffi/api/ffi.h"

namespace mncbn {
namespace {

namespace ffi = xla::ffi;
using Words = ffi::Span<const std::int64_t>;

constexpr std::size_t kMostTapes = 64;

template <class T>
std::vector<T> copy_of(const ffi::AnyBuffer& buffer) {
    std::vector<T> values(buffer.size_bytes() / sizeof(T));
    if (!values.empty())
        std::memcpy(values.data(), buffer.untyped_data(), values.size() * sizeof(T));
    return values;
}

// Checking a tape takes longer than running it, so those in use are kept by their digests.
std::shared_ptr<PureTape> tape_for(std::string_view digest, const ffi::AnyBuffer& code,
                                   const ffi::AnyBuffer& terms, const ffi::AnyBuffer& constants) {
    static auto& mutex = *new std::mutex;
    static auto& tapes = *new std::map<std::string, std::shared_ptr<PureTape>, std::less<>>;
    std::lock_guard lock(mutex);
    if (auto found = tapes.find(digest); found != tapes.end()) return found->second;
    if (tapes.size() == kMostTapes) tapes.clear();
    auto tape = std::make_shared<PureTape>(
        copy_of<std::int64_t>(code), copy_of<std::uint32_t>(terms), copy_of<double>(constants));
    return tapes[std::string(digest)] = tape;
}

Type type_of(ffi::DataType type) {
    using D = ffi::DataType;
    if (type == D::F32 || type == D::F64) return Type::Float;
    if (type == D::S8 || type == D::S16 || type == D::S32 || type == D::S64) return Type::Signed;
    if (type == D::U8 || type == D::U16 || type == D::U32 || type == D::U64) return Type::Unsigned;
    throw std::invalid_argument("An array has the wrong type.");
}

// Each port has three words: whether it varies by case, what idle lanes hold, and its arrays.
template <class Buffer>
std::vector<Port> ports_of(Words words, std::size_t buffers, Index cases, const Buffer& buffer) {
    std::vector<Port> ports;
    std::size_t next = 0;
    for (std::size_t at = 0; at + 2 < words.size(); at += 3) {
        Port& port = ports.emplace_back(Port{words[at] != 0, 1.0 * words[at + 1], {}});
        for (auto left = words[at + 2]; left > 0; --left) {
            if (next == buffers) throw std::invalid_argument("An array is missing.");
            const ffi::AnyBuffer array = buffer(next++);
            const Index count = array.element_count(), bytes = ffi::ByteWidth(array.element_type());
            port.arrays.push_back({static_cast<char*>(array.untyped_data()), count,
                                   count / std::max<Index>(cases, 1), bytes,
                                   type_of(array.element_type())});
        }
    }
    return ports;
}

ffi::Error run(ffi::ThreadPool pool, ffi::AnyBuffer code, ffi::AnyBuffer terms,
               ffi::AnyBuffer constants, ffi::RemainingArgs operands, ffi::RemainingRets results,
               std::string_view digest, Words operand_ports, Words result_ports,
               std::int64_t itemsize, std::int64_t cases, std::int64_t threads, std::int64_t room,
               ffi::Span<const double> numbers) try {
    auto operand = [&](std::size_t at) { return operands.get<ffi::AnyBuffer>(at).value(); };
    auto result = [&](std::size_t at) { return *results.get<ffi::AnyBuffer>(at).value(); };
    itemsize = itemsize == 4 ? 4 : 8;
    std::vector<Attempt> attempts;
    for (std::size_t at = 0; at + 2 < numbers.size(); at += 3) {
        attempts.push_back({numbers[at] == 4 ? 4 : 8, numbers[at + 1] != 0, numbers[at + 2]});
    }
    tape_for(digest, code, terms, constants)
        ->run({itemsize, cases, threads, room, attempts,
               ports_of(operand_ports, operands.size(), cases, operand),
               ports_of(result_ports, results.size(), cases, result),
               [&](std::function<void()> task) { pool.Schedule(std::move(task)); }});
    return ffi::Error::Success();
} catch (const std::invalid_argument& error) {
    return ffi::Error::InvalidArgument(error.what());
} catch (const std::exception&) {
    return {ffi::ErrorCode::kResourceExhausted, "mncbn ran out of memory."};
}

XLA_FFI_DEFINE_HANDLER(kHandler, run,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::ThreadPool>()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<ffi::AnyBuffer>()
                           .RemainingArgs()
                           .RemainingRets()
                           .Attr<std::string_view>("digest")
                           .Attr<Words>("operands")
                           .Attr<Words>("results")
                           .Attr<std::int64_t>("itemsize")
                           .Attr<std::int64_t>("cases")
                           .Attr<std::int64_t>("threads")
                           .Attr<std::int64_t>("room")
                           .Attr<ffi::Span<const double>>("attempts"));

}  // namespace

void* xla_handler() { return reinterpret_cast<void*>(kHandler); }

}  // namespace mncbn
#else
void* mncbn::xla_handler() { return nullptr; }
#endif
