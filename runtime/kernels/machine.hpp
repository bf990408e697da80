// Runs steps. Threads live for one call, so a forked child has none to miss.
#pragma once

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "tape.hpp"

namespace mncbn {

inline void require(bool holds, const char* fault) {
    if (!holds) throw std::invalid_argument(fault);
}

// Holds the caller's floating-point state. Subnormal results are slow, so they become zero: the
// floor for underflow allows for that.
class FlushToZero {
  public:
    FlushToZero();
    ~FlushToZero() { std::fesetenv(&saved_); }

  private:
    std::fenv_t saved_;
};

// Calls `job(number)` for each number below `count`, that for 0 on this thread.
template <class Job>
void in_parallel(Index count, const Job& job) {
    auto flushing = [&](Index number) {
        FlushToZero flush;
        job(number);
    };
    std::vector<std::thread> threads;
    threads.reserve(count - 1);
    Index started = 1;
    try {
        for (; started < count; ++started) threads.emplace_back(flushing, started);
    } catch (const std::system_error&) {  // The system has no more, so this one does the rest.
    }
    flushing(0);
    for (Index number = started; number < count; ++number) flushing(number);
    for (auto& thread : threads) thread.join();
}

// Deals blocks out to workers. For a sum over the cases each gets a fixed share, which keeps the
// sum the same from run to run.
class Dealer {
  public:
    // Takes as many of `most` workers as the work repays. Each block runs the tape `turns` times.
    Dealer(const Tape& tape, Index blocks, Index most, Index turns = 1);

    // Calls `job(block)` for a worker's blocks, while it returns true.
    template <class Job>
    void deal(Index worker, const Job& job) {
        auto run = [&](Index begin, Index end) {
            while (begin < end && job(begin)) ++begin;
            return begin == end;
        };
        if (fixed_) return void(run(blocks_ * worker / workers, blocks_ * (worker + 1) / workers));
        const Index grain = std::max<Index>(blocks_ / (32 * workers), 1);
        for (Index begin; (begin = next_.fetch_add(grain)) < blocks_;) {
            if (!run(begin, std::min(begin + grain, blocks_))) return;
        }
    }

    const Index workers;

  private:
    const Index blocks_;
    const bool fixed_;
    std::atomic<Index> next_{0};
};

class Machine {
  public:
    explicit Machine(const Call& call) : call_(call) {}

    bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

    // A large step is shared among at most `threads` threads, whose flags are raised on this one.
    void run(const Step* begin, const Step* end, const Frame& frame, Index threads);
    void run(const std::vector<Step>& steps, const Frame& frame, Index threads) {
        run(steps.data(), steps.data() + steps.size(), frame, threads);
    }

    // Counts work that this thread has done, and now and then asks whether to stop.
    void did(Index work);

  private:
    using Clock = std::chrono::steady_clock;

    void run_nest(const Step& nest, Index outer_turn, const Frame& frame, Index threads);
    void run_blocks(const Step& step, Arrays x, const Frame& frame, Index threads);

    const Call& call_;
    const std::thread::id caller_ = std::this_thread::get_id();
    std::atomic<bool> stopped_{false};
    // The caller writes these often, so they keep off the line that the other threads read.
    alignas(64) Index unpolled_ = 0;
    Clock::time_point polled_ = Clock::now();
};

}  // namespace mncbn
