#include "machine.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace mncbn {
namespace {

// Starting a thread takes about as long as this many vector operations.
constexpr Index kWorkPerThread = 1 << 17;
constexpr Index kMostAbreast = 16;
constexpr Index kWorkPerPoll = 1 << 20;
constexpr auto kPollEvery = std::chrono::milliseconds(50);

Arrays moved(Arrays x, const std::vector<Axis>& axes, Index joint) {
    for (auto axis = axes.rbegin(); joint; ++axis) {
        Index state = joint % axis->size;
        joint /= axis->size;
        x = {x.out + state * axis->stride.out, x.a + state * axis->stride.a,
             x.b + state * axis->stride.b, x.add};
    }
    return x;
}

// Says whether an earlier turn of the nests around a step began the sums that this one goes on
// with.
bool goes_on(const Step& step, Index turn) {
    for (Index at = step.around.size(); at-- > step.anew; turn /= step.around[at].size) {
        if (!step.around[at].stride.out && turn % step.around[at].size) return true;
    }
    return false;
}

Index workers_repaid(const Tape& tape, Index blocks, Index most, Index turns) {
    const double repaid = 1.0 * blocks * turns * tape.slices * tape.work / kWorkPerThread;
    return std::max(1.0, std::min(repaid, 1.0 * std::min(most, blocks)));
}

// The columns that a call reads or writes of a matrix.
Index columns_of(const Matrix& port, const Call& call) {
    return call.cases + (port.lagged ? call.counts.front() - call.counts.back() : 0);
}

Index rows_of(const Matrix& port, const Tape& tape) {
    return port.rows / (1 + (tape.wide && port.carry));
}

void check_counts(const Call& call) {
    const auto& counts = call.counts;
    require(call.cases > 0 && !counts.empty(), "There are no cases.");
    require(counts.back() > 0 && std::is_sorted(counts.rbegin(), counts.rend()),
            "The counts of sequences must be positive, and must not rise.");
    Index left = call.cases;
    for (Index count : counts) require((left -= count) >= 0, "The steps have too many cases.");
}

void check_operand(const Tape& tape, const Call& call, const Step& step) {
    require(step.port < static_cast<Index>(call.operands.size()), "An operand is missing.");
    const Matrix& from = call.operands[step.port];
    require(from.columns >= call.cases && from.columns >= columns_of(from, call),
            "An operand has another number of cases.");
    if (!from.integer) {
        require(from.itemsize == tape.itemsize, "An operand has the wrong type.");
        return require(step.row + step.rows <= rows_of(from, tape), "An operand has too few rows.");
    }
    require(step.member < static_cast<Index>(call.mask_rows.size()), "A mask has no row.");
    Index row = call.mask_rows[step.member];
    require(0 <= row && row < from.rows, "A mask's row is out of range.");
}

void check_result(const Tape& tape, const Call& call, const Step& step) {
    require(step.port < static_cast<Index>(call.results.size()), "A result is missing.");
    const Matrix& to = call.results[step.port];
    const bool states = step.output == Output::States, sum = step.output == Output::Sum;
    Index itemsize = states ? 4 : step.output == Output::Log ? 8 : tape.itemsize;
    require(to.integer == states && to.itemsize == itemsize, "A result has the wrong type.");
    const bool fits = sum ? to.columns == 1 && !to.lagged
                          : to.columns >= call.cases && to.columns >= columns_of(to, call);
    require(fits && step.row + step.rows <= rows_of(to, tape), "A result is too small.");
    require(to.columns == 1 || to.column_stride == itemsize || tape.wide || tape.lanes == 1,
            "A result's rows are not contiguous.");
}

// The bytes of a block's states, if they stand case by case and a good part of them is read.
Index bytes_to_turn(const Tape& tape, const Call& call) {
    if (call.operands.empty() || tape.lanes % 16) return 0;
    const Matrix& states = call.operands[0];
    const Index bytes = states.rows * states.itemsize, masks = call.mask_rows.size();
    const bool pays = states.integer && states.row_stride == states.itemsize && bytes >= 16;
    return pays && states.rows <= 4 * masks ? bytes * tape.lanes : 0;
}

// Points the lagged matrices of a worker's copy `columns` further along than the caller's.
void shift(std::vector<Matrix>& own, const std::vector<Matrix>& given, Index columns) {
    for (std::size_t at = 0; at < own.size(); ++at) {
        if (own[at].lagged) own[at].data = given[at].data + columns * own[at].column_stride;
    }
}

}  // namespace

FlushToZero::FlushToZero() {
    std::feholdexcept(&saved_);
    std::fesetround(FE_TONEAREST);
#ifdef __x86_64__
    _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON);
#endif
}

Dealer::Dealer(const Tape& tape, Index blocks, Index most, Index turns)
    : workers(workers_repaid(tape, blocks, most, turns)),
      blocks_(blocks),
      fixed_(!tape.last.empty()) {}

void Machine::run(const Step* begin, const Step* end, const Frame& frame, Index threads) {
    for (const Step* step = begin; step != end; ++step) {
        bool add = step->keep != Keep::Never &&
                   (frame.slice > 0 || (step->keep == Keep::AfterFirstBlock && !frame.first_block));
        Arrays x{frame.at(step->out), frame.at(step->a), frame.at(step->b), add};
        if (step->op == Op::Nest) {
            run_nest(*step, 0, frame, threads);
        } else if (step->outer_kept.empty() && step->outer_summed.empty()) {
            step->kernel(*step, x, frame);
        } else if (!stopped()) {
            run_blocks(*step, x, frame, threads);
        }
    }
}

void Machine::run_nest(const Step& nest, Index outer_turn, const Frame& frame, Index threads) {
    for (Index turn = outer_turn * nest.size, end = turn + nest.size; turn < end; ++turn) {
        for (const Step& step : nest.body) {
            if (stopped()) return;
            const Arrays x{frame.at(step.out), frame.at(step.a), frame.at(step.b),
                           goes_on(step, turn)};
            step.op == Op::Nest ? run_nest(step, turn, frame, threads)
                                : run_blocks(step, moved(x, step.around, turn), frame, threads);
        }
    }
}

void Machine::did(Index work) {
    if (std::this_thread::get_id() != caller_ || (unpolled_ += work) < kWorkPerPoll) return;
    unpolled_ = 0;
    auto now = Clock::now();
    if (now - polled_ < kPollEvery || stopped()) return;
    polled_ = now;
    if (call_.interrupted && call_.interrupted()) stopped_ = true;
}

void Machine::run_blocks(const Step& step, Arrays x, const Frame& frame, Index threads) {
    const Index parts = states(step.outer_kept), stages = states(step.outer_summed);
    const Index work = step.work / (parts * stages);
    auto run_parts = [&](Index begin, Index end) {
        for (Index part = begin; part < end; ++part) {
            Arrays kept = moved(x, step.outer_kept, part);
            for (Index stage = 0; stage < stages; ++stage, kept.add = true) {
                if (stopped()) return;
                step.kernel(step, moved(kept, step.outer_summed, stage), frame);
                did(work);
            }
        }
    };
    threads = std::min({threads, parts, step.work / kWorkPerThread});
    if (threads <= 1) return run_parts(0, parts);
    const Index grain = std::max<Index>(parts / (16 * threads), 1);
    std::atomic<Index> next{0};
    std::atomic<int> flags{0};
    in_parallel(threads, [&](Index) {
        for (Index begin; (begin = next.fetch_add(grain)) < parts;) {
            run_parts(begin, std::min(begin + grain, parts));
        }
        flags |= std::fetestexcept(FE_UNDERFLOW | FE_OVERFLOW);
    });
    if (flags) std::feraiseexcept(flags);
}

bool run_once(const Tape& tape, const Call& call) {
    Machine machine(call);
    FlushToZero flush;
    machine.run(tape.once, {&call, {call.shared, call.scratch}, 0, 1, 0, true, call.exponents},
                call.threads);
    return !machine.stopped();
}

bool run_cases(const Tape& tape, const Call& call) {
    check_counts(call);
    require(!tape.wide || tape.slices == 1, "Wide numbers cannot run in slices.");
    for (const auto* section : {&tape.each, &tape.last}) {
        for (const Step& step : *section) {
            if (step.op == Op::Load) check_operand(tape, call, step);
            if (step.op == Op::Store) check_result(tape, call, step);
        }
    }
    const auto& counts = call.counts;
    const Index lanes = tape.lanes;
    // In a loop, a worker takes several blocks through each step, which lie end to end in memory.
    const Index blocks = (counts[0] + lanes - 1) / lanes;
    const Index shares = call.workers * (counts.front() == counts.back() ? 1 : 4);
    const Index abreast =
        counts.size() > 1 ? std::clamp<Index>(blocks / shares, 1, kMostAbreast) : 1;
    Dealer dealer(tape, (blocks + abreast - 1) / abreast, call.workers,
                  abreast * call.cases / counts[0]);
    const Index workers = dealer.workers, threads = call.threads / workers;
    auto frame_of = [&](Index worker) {
        char* arena = call.scratch + worker * tape.arena_bytes;
        return Frame{&call, {call.shared, arena}, 0, 1, 0, true, call.exponents};
    };
    std::vector<Index> starts(counts.size());
    std::partial_sum(counts.begin(), counts.end() - 1, starts.begin() + 1);
    // Tiny steps of a loop are reported in bulk.
    const Index stint = counts.size() > 1 && tape.work < 1024 ? 64 : 1;
    // If sequences end early, each worker moves the lagged matrices in a copy of its own.
    std::vector<Call> copies(counts.front() == counts.back() ? 0 : workers, call);

    const Index to_turn = bytes_to_turn(tape, call);
    std::vector<char> turned(workers * to_turn);

    Machine machine(call);
    in_parallel(workers, [&](Index worker) {
        Frame frame = frame_of(worker);
        if (to_turn) frame.turned = turned.data() + worker * to_turn;
        if (!copies.empty()) frame.call = &copies[worker];
        Index shifted = 0;
        dealer.deal(worker, [&](Index share) {
            const Index first = share * abreast * lanes;
            auto going = [&](Index count) { return count > first; };
            const Index length =
                std::partition_point(counts.begin(), counts.end(), going) - counts.begin();
            for (Index turn = 0; turn < length && !machine.stopped(); ++turn) {
                const Index step = call.reverse ? length - 1 - turn : turn;
                if (const Index lag = step ? counts[0] - counts[step - 1] : 0; lag != shifted) {
                    shift(copies[worker].operands, call.operands, shifted = lag);
                    shift(copies[worker].results, call.results, lag);
                }
                const Index end = std::min(first + abreast * lanes, counts[step]);
                for (Index column = first; column < end; column += lanes) {
                    frame.first = starts[step] + column;
                    frame.live = std::min(lanes, end - column);
                    for (frame.slice = 0; frame.slice < tape.slices && !machine.stopped();
                         ++frame.slice) {
                        machine.run(tape.each, frame, threads);
                        if ((turn & (stint - 1)) == 0) machine.did(tape.work * stint);
                    }
                    frame.first_block = false;
                }
            }
            return !machine.stopped();
        });
    });
    if (tape.last.empty()) return !machine.stopped();

    FlushToZero flush;
    for (Index worker = 0; worker < workers && !machine.stopped(); ++worker) {
        Frame frame = frame_of(worker);
        frame.first_block = worker == 0;
        machine.run(tape.last, frame, call.threads);
    }
    return !machine.stopped();
}

}  // namespace mncbn
