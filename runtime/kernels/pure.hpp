// Runs the tape of a pure function on the caller's own arrays, in ever larger numbers until
// neither underflow nor overflow can have changed the results.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "tape.hpp"

namespace mncbn {

enum class Type { Float, Signed, Unsigned };

// `count` numbers. In a port that varies by case, each case has `stride` of them, together.
struct Array {
    char* data;
    Index count, stride, itemsize;
    Type type;
};

// An operand or a result: the entries of some arrays, end to end.
struct Port {
    bool per_case;
    // What an operand holds in the lanes that have no case.
    double idle;
    std::vector<Array> arrays;
};

// A kind of number to run in, and the least first result that shows a case to be free of underflow.
struct Attempt {
    Index itemsize;
    bool wide;
    double floor;
};

struct Request {
    Index itemsize, cases, threads;
    // The bytes that the arenas may take, though there is always one.
    Index room;
    // In order. Each takes the cases that the one before it could not hold.
    std::vector<Attempt> attempts;
    // The tape's first result, which warns of underflow, is left out.
    std::vector<Port> operands, results;
    // Has another thread run a task, at some later time.
    std::function<void(std::function<void()>)> schedule;
};

class PureTape {
  public:
    PureTape(std::vector<std::int64_t> code, std::vector<std::uint32_t> terms,
             std::vector<double> constants)
        : code_(std::move(code)), terms_(std::move(terms)), constants_(std::move(constants)) {}

    // Throws std::invalid_argument if the tape is bad, or the request does not fit it.
    void run(const Request& request);

  private:
    // What the first block of a call shows of the numbers that an attempt ran in.
    enum class Verdict { Fitting, TooSmall, TooLarge };

    template <class Given>
    void run_as(const Request& request);
    template <class Given, class T, bool IsWide>
    Verdict attempt(const Request& request, double floor, double skipped,
                    std::vector<Index>& blocks);

    const std::vector<std::int64_t> code_;
    const std::vector<std::uint32_t> terms_;
    const std::vector<double> constants_;
    // The attempts before this one were too small for the latest call.
    std::atomic<std::size_t> start_{0};
    std::mutex loading_;
    // By whether the caller's numbers are doubles, whether ours are, and whether those are wide.
    std::unique_ptr<const Tape> tapes_[2][2][2];
};

}  // namespace mncbn
