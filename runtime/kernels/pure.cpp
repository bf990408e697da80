#include "pure.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "machine.hpp"
#include "ports.hpp"

namespace mncbn {
namespace {

constexpr Index kLineBytes = 64, kHugePage = 1 << 21;
// If half of so many first blocks fail, the others are not worth trying. Which blocks count must
// not depend on the threads, or the last digits of the results would.
constexpr Index kTrialBlocks = 8;
constexpr Index kRunsPerThread = 2, kLongestRun = 8;
constexpr std::chrono::microseconds kSpin{100};
// A block of fewer cases says little of the others.
constexpr Index kLeastSample = 8;
// The process keeps one region up to this size, since fresh pages are slow to touch.
constexpr Index kSpareBytes = Index{1} << 27;

class Memory {
  public:
    Memory(Index bytes, Index room) {
        {
            std::lock_guard lock(mutex());
            std::swap(own_, spare());
        }
        if (own_.size >= bytes) return;
        const Index unit =
            bytes > kHugePage / 8 && room - bytes > 32 * kHugePage ? kHugePage : kLineBytes;
        bytes += -bytes & (unit - 1);
        own_ = {std::unique_ptr<char[]>(new char[bytes + unit]), bytes, unit};
#ifdef MADV_HUGEPAGE  // Huge pages spread an arena evenly over the cache.
        if (unit == kHugePage) madvise(data(), bytes, MADV_HUGEPAGE);
#endif
    }

    ~Memory() {
        std::lock_guard lock(mutex());
        if (own_.size <= kSpareBytes) std::swap(own_, spare());
    }

    char* data() const {
        return own_.data.get() + -reinterpret_cast<std::uintptr_t>(own_.data.get()) % own_.unit;
    }

  private:
    struct Held {
        std::unique_ptr<char[]> data;
        Index size = -1, unit = 1;
    };

    // Never destroyed, since XLA's threads may outlive the statics.
    static Held& spare() {
        static auto* held = new Held;
        return *held;
    }
    static std::mutex& mutex() {
        static auto* guard = new std::mutex;
        return *guard;
    }

    Held own_;
};

// As `in_parallel`, on the caller's pool, whose threads start sooner than new ones. They may all be
// busy, so this thread runs any job that none has begun.
template <class Job>
void in_pool(const Request& request, Index count, const Job& job) noexcept {
    struct Progress {
        std::atomic<Index> begun{0}, done{0};
        std::mutex mutex;
        std::condition_variable finished;
    };
    const auto progress = std::make_shared<Progress>();
    const auto work = [progress, count, &job]() noexcept {
        for (Index number; (number = progress->begun++) < count;) {
            FlushToZero flush;
            job(number);
            std::lock_guard lock(progress->mutex);
            if (++progress->done == count) progress->finished.notify_one();
        }
    };
    for (Index helper = 1; helper < count; ++helper) request.schedule(work);
    work();
    // The others end at about the same time, and waking from a sleep takes longer than that.
    const auto until = std::chrono::steady_clock::now() + kSpin;
    while (progress->done < count && std::chrono::steady_clock::now() < until) {
    }
    std::unique_lock lock(progress->mutex);
    progress->finished.wait(lock, [&] { return progress->done == count; });
}

// Counts the entries of one case, or of all if the port does not vary by case.
Index entries_of(const Port& port) {
    Index count = 0;
    for (const Array& array : port.arrays) count += port.per_case ? array.stride : array.count;
    return count;
}

PureCall call_of(const Request& request) {
    PureCall call{};
    for (const Port& port : request.operands) {
        if (port.per_case) call.from.push_back(&port);
    }
    call.to.push_back(nullptr);
    for (const Port& port : request.results) call.to.push_back(&port);
    return call;
}

void check_transfers(const Tape& tape, const PureCall& call) {
    require(tape.slices == 1, "A pure function cannot run in slices.");
    for (const auto* section : {&tape.each, &tape.last}) {
        for (const Step& step : *section) {
            if (step.op != Op::Load && (step.op != Op::Store || step.port == 0)) continue;
            const auto& ports = step.op == Op::Load ? call.from : call.to;
            require(step.port < static_cast<Index>(ports.size()) &&
                        step.row + step.rows <= entries_of(*ports[step.port]),
                    "An operand or a result is too small.");
            require(
                step.op == Op::Load || (step.output != Output::Sum) == ports[step.port]->per_case,
                "A result is of the wrong kind.");
        }
    }
}

// Adds a worker's part to each result that is a sum over the cases.
template <class Given, class Sum>
void add_sums(const PureCall& call) {
    for (std::size_t result = 1; result < call.to.size(); ++result) {
        if (call.to[result]->per_case) continue;
        const Sum* part = reinterpret_cast<const Sum*>(call.sums[result]);
        for (const Array& array : call.to[result]->arrays) {
            Given* total = reinterpret_cast<Given*>(array.data);
            std::transform(total, total + array.count, part, total, std::plus());
            part += array.count;
        }
    }
}

}  // namespace

// Runs the blocks that start at the cases `blocks`, and leaves there those that need larger
// numbers.
//
// A block stands if nothing overflowed, and if either nothing underflowed or its first result is
// above the floor. It is given up as soon as that result looks doubtful. If that holds for a
// quarter of the first block's cases, the whole attempt is. So is one that came early, unless the
// first block shows that the attempt before it, whose floor is `skipped`, would have been given up.
template <class Given, class T, bool IsWide>
PureTape::Verdict PureTape::attempt(const Request& request, double floor, double skipped,
                                    std::vector<Index>& blocks) {
    using Moves = Transfer<Given, T, IsWide>;
    constexpr bool kLastResort = IsWide && sizeof(T) == 8;
    const Tape& tape = [&]() -> const Tape& {
        std::lock_guard lock(loading_);
        auto& held = tapes_[sizeof(Given) == 8][sizeof(T) == 8][IsWide];
        if (!held) {
            Tape fresh = read_tape(code_, terms_, sizeof(T), widest_usable(), IsWide);
            Moves::install(fresh);
            held = std::make_unique<Tape>(std::move(fresh));
        }
        return *held;
    }();
    const bool whole = blocks.empty();
    for (Index first = 0; whole && first < request.cases; first += tape.lanes)
        blocks.push_back(first);
    const bool sampled = whole && (tape.lanes >= kLeastSample || blocks.size() == 1);
    if (skipped && !sampled) return Verdict::TooLarge;

    const PureCall call = call_of(request);
    check_transfers(tape, call);

    constexpr Index kPlanes = IsWide ? 2 : 1;
    auto lines = [](Index bytes) { return (bytes + kLineBytes - 1) / kLineBytes * kLineBytes; };
    const Index fitting = request.room / std::max<Index>(kPlanes * tape.arena_bytes, 1);
    // A worker fetches its next block early, so it takes runs of them. A sum has fixed shares.
    const Index count = blocks.size(), share = count / (kRunsPerThread * request.threads);
    const Index run = tape.last.empty() ? std::clamp<Index>(share, 1, kLongestRun) : 1;
    Dealer dealer(tape, (count + run - 1) / run, std::min(fitting, request.threads), run);
    const Index shared = lines(tape.shared_bytes), threads = request.threads / dealer.workers;
    const Index plane =
        shared + lines(std::max(tape.once_bytes, dealer.workers * tape.arena_bytes));
    auto bytes_of_sum = [&](const Port& port) {
        return port.per_case ? 0 : lines(entries_of(port) * sizeof(typename Moves::Sum));
    };
    Index sums = 0;
    for (const Port& port : request.results) sums += bytes_of_sum(port);
    Memory memory(kPlanes * plane + dealer.workers * sums, request.room);
    std::vector<PureCall> calls(dealer.workers, call);
    char* next = memory.data() + kPlanes * plane;
    for (PureCall& own : calls) {
        own.sums.push_back(nullptr);
        for (const Port& port : request.results) {
            own.sums.push_back(std::exchange(next, next + bytes_of_sum(port)));
        }
    }
    auto frame_of = [&](Index worker) {
        char* arena = memory.data() + shared + worker * tape.arena_bytes;
        return Frame{&calls[worker], {memory.data(), arena}, 0, 1, 0, true, plane};
    };

    FlushToZero flush;
    Machine machine(call);
    auto place_of = [&, filled = Index{0}](Index count) mutable {
        require(count <= (tape.shared_bytes - filled) / tape.itemsize, "An operand is too large.");
        return memory.data() + std::exchange(filled, filled + count * sizeof(T));
    };
    for (const Port& port : request.operands) {
        for (const Array& array : port.arrays) {
            if (!port.per_case) Moves::fill(array, place_of(array.count), frame_of(0));
        }
    }
    for (double value : constants_) put_number<T, IsWide>(place_of(1), value, frame_of(0));
    machine.run(tape.once, frame_of(0), request.threads);
    auto overflowed = [] { return !kLastResort && std::fetestexcept(FE_OVERFLOW); };
    if (overflowed()) return skipped ? Verdict::TooLarge : Verdict::Fitting;
    const bool underflowed_once = std::fetestexcept(FE_UNDERFLOW);

    const Step *begin = tape.each.data(), *end = begin + tape.each.size();
    const Step* guard = std::find_if(begin, end, Moves::is_guard);
    require(guard != end, "The first result is missing.");
    const bool sums_early =
        std::any_of(begin, guard, [](auto& s) { return s.keep != Keep::Never; });
    std::vector<char> stands(blocks.size()), used(dealer.workers);
    std::atomic<bool> spoiled{false};
    std::atomic<Index> failed{0};
    Verdict verdict = skipped ? Verdict::TooLarge : Verdict::Fitting;
    auto often_below = [&](const Frame& frame, double bound, bool zeros_too) {
        const T* values = reinterpret_cast<const T*>(frame.at(guard->a));
        Index found = 0;
        for (Index lane = 0; lane < frame.live; ++lane) {
            bool low = false;
            for (Index row = 0; row < guard->rows && !low; ++row) {
                const T* value = values + row * guard->width + lane;
                low = (zeros_too || *value > 0) && Moves::get(value, frame) <= bound;
            }
            found += low;
        }
        return 4 * found >= frame.live;
    };
    in_pool(request, dealer.workers, [&](Index worker) {
        Frame frame = frame_of(worker);
        auto run_block = [&](Index block) {
            frame.first = blocks[block];
            frame.live = std::min(tape.lanes, request.cases - frame.first);
            std::feclearexcept(FE_ALL_EXCEPT);
            machine.run(begin, guard, frame, threads);
            int low = 0, tiny = 0;  // Not bools, so that the loop is vectorised.
            const T least = floor;
            // The rows of a full block make one long row.
            const Index rows = frame.live == guard->width ? 1 : guard->rows;
            const Index length = frame.live * guard->rows / rows;
            for (Index row = 0; row < rows && !IsWide; ++row) {
                const T* values =
                    reinterpret_cast<const T*>(frame.at(guard->a)) + row * guard->width;
                for (Index lane = 0; lane < length; ++lane) {
                    low |= values[lane] <= least;
                    tiny |= (values[lane] <= least) & (values[lane] > 0);
                }
            }
            auto sound = [&] {
                const bool underflowed = underflowed_once || std::fetestexcept(FE_UNDERFLOW);
                return !overflowed() && !tiny && !(low && underflowed);
            };
            const bool goes_on = sound();
            if (sampled && block == 0) {
                verdict = skipped && !often_below(frame, skipped / 2, false) ? Verdict::TooLarge
                          : !IsWide && !goes_on && often_below(frame, floor, true)
                              ? Verdict::TooSmall
                              : Verdict::Fitting;
                if (verdict != Verdict::Fitting) spoiled = true;
            }
            if (spoiled) return false;
            if (goes_on) {
                machine.run(guard, end, frame, threads);
                stands[block] = sound();
                used[worker] = true;
                frame.first_block = false;
            }
            if (!stands[block] && !tape.last.empty() && (goes_on || sums_early)) spoiled = true;
            if (!stands[block] && block < kTrialBlocks && ++failed == kTrialBlocks / 2)
                spoiled = true;
            return !spoiled;
        };
        dealer.deal(worker, [&](Index number) {
            for (Index block = number * run; block < std::min((number + 1) * run, count); ++block) {
                if (!run_block(block)) return false;
            }
            return true;
        });
        if (!used[worker] || spoiled || tape.last.empty()) return;
        std::feclearexcept(FE_ALL_EXCEPT);
        machine.run(tape.last, frame_of(worker), threads);
        if (overflowed()) spoiled = true;
    });
    if (spoiled) return verdict;
    for (Index worker = 0; worker < dealer.workers; ++worker) {
        if (used[worker]) add_sums<Given, typename Moves::Sum>(calls[worker]);
    }
    Index left = 0;
    for (Index block = 0; block < count; ++block) {
        if (!stands[block]) blocks[left++] = blocks[block];
    }
    blocks.resize(left);
    return verdict;
}

// A call starts where the one before it ended up, which saves time and changes no result.
template <class Given>
void PureTape::run_as(const Request& request) {
    std::vector<Index> blocks;
    for (const Port& port : request.results) {
        for (const Array& array : port.arrays) {
            if (!port.per_case) std::fill_n(reinterpret_cast<Given*>(array.data), array.count, 0);
        }
    }
    const auto& attempts = request.attempts;
    std::size_t next = std::min(start_.load(), attempts.size() - 1);
    double skipped = next ? attempts[next - 1].floor : 0;
    while (next < attempts.size()) {
        const auto [itemsize, wide, floor] = attempts[next++];
        auto in_doubles = wide ? &PureTape::attempt<Given, double, true>
                               : &PureTape::attempt<Given, double, false>;
        auto as_given =
            wide ? &PureTape::attempt<Given, Given, true> : &PureTape::attempt<Given, Given, false>;
        const Verdict verdict = (this->*(itemsize == 8 ? in_doubles : as_given))(
            request, floor, std::exchange(skipped, 0), blocks);
        if (verdict != Verdict::Fitting) {
            start_ = next = verdict == Verdict::TooSmall ? next : 0;
            blocks.clear();
        } else if (blocks.empty()) {
            break;
        }
    }
}

void PureTape::run(const Request& request) {
    require(request.cases > 0 && request.threads > 0, "There are no cases, or no threads.");
    require(!request.attempts.empty(), "There are no numbers to run in.");
    for (const auto* ports : {&request.operands, &request.results}) {
        for (const Port& port : *ports) {
            for (const Array& array : port.arrays) {
                const bool states = port.per_case && array.itemsize == 4;
                require(array.type == Type::Float ? array.itemsize == request.itemsize
                                                  : ports == &request.operands || states,
                        "An array has the wrong type.");
                require(!port.per_case || array.stride * request.cases == array.count,
                        "An array has another number of cases.");
            }
        }
    }
    request.itemsize == 4 ? run_as<float>(request) : run_as<double>(request);
}

}  // namespace mncbn
