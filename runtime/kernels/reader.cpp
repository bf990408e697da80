// Reads a tape, and proves that no step of it leaves its region.
#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

#include "tape.hpp"

namespace mncbn {
namespace {

// No size, stride or amount of work may pass this, so that sums of a few cannot overflow.
constexpr Index kLargest = Index{1} << 56;
constexpr Index kMostNested = 64;
constexpr double kFills[] = {0, -INFINITY, NAN};

void require(bool holds, const char* fault) {
    if (!holds) throw std::invalid_argument(std::string("Bad tape: ") + fault + ".");
}

Index times(Index a, Index b) {
    require(b == 0 || a <= kLargest / b, "a size is too large");
    return a * b;
}

// How far the offsets of some axes reach.
Offsets reach_of(const std::vector<Axis>& axes) {
    Offsets reach{};
    Index states = 1;
    for (const auto& [size, stride] : axes) {
        states = times(states, size);
        reach = {times(1, reach.out + times(size - 1, stride.out)),
                 times(1, reach.a + times(size - 1, stride.a)),
                 times(1, reach.b + times(size - 1, stride.b))};
    }
    return reach;
}

class Reader {
  public:
    Reader(const std::vector<std::int64_t>& code, const std::vector<std::uint32_t>& terms,
           Index itemsize, std::size_t isa, bool wide)
        : code_(code), terms_(terms), item_(itemsize), isa_(isa), wide_(wide) {}

    Tape read() {
        tape_.itemsize = item_;
        tape_.wide = wide_;
        tape_.lanes = word(1, kMostLanes);
        tape_.slices = word(1);
        tape_.shared_bytes = bytes();
        tape_.once_bytes = bytes();
        tape_.arena_bytes = bytes();
        for (auto* section : {&tape_.once, &tape_.each, &tape_.last}) {
            scratch_bytes_ = section == &tape_.once ? tape_.once_bytes : tape_.arena_bytes;
            for (Index left = word(); left > 0; --left) {
                Step& step = section->emplace_back(next_step());
                bool writes = step.op != Op::Store && step.op != Op::Nest;
                require(!writes || step.out.region == Region::Scratch || section == &tape_.once,
                        "a case writes what all cases share");
                bool sum = step.op == Op::Store && step.output == Output::Sum;
                bool per_case = (step.op == Op::Load || step.op == Op::Store) && !sum;
                require(sum ? section == &tape_.last : !per_case || section == &tape_.each,
                        "a step is in the wrong section");
                if (step.op != Op::Nest) step.kernel = kernel_for(step);
                if (section == &tape_.each) tape_.work = std::min(tape_.work + step.work, kLargest);
            }
        }
        require(position_ == code_.size(), "words are left over");
        return std::move(tape_);
    }

  private:
    Index word(Index least = 0, Index most = kLargest) {
        require(position_ < code_.size(), "it ends early");
        auto value = code_[position_++];
        require(least <= value && value <= most, "a word is out of range");
        return value;
    }

    template <class Enum>
    Enum one_of(Enum last) {
        return static_cast<Enum>(word(0, static_cast<Index>(last)));
    }

    Index bytes() { return times(word(), item_); }

    Address address() {
        Index both = word();
        return {static_cast<Region>(both % 2), times(both / 2, item_)};
    }

    Axis axis() { return {word(1), {bytes(), bytes(), bytes()}}; }

    std::vector<Axis> axes() {
        std::vector<Axis> found;
        for (Index left = word(); left > 0; --left) found.push_back(axis());
        return found;
    }

    // `count` numbers from `offset` bytes past `start` must lie in the region.
    void within(Address start, Index offset, Index count) const {
        Index size = start.region == Region::Shared ? tape_.shared_bytes : scratch_bytes_;
        require(start.offset + offset + times(count, item_) <= size, "an array leaves its region");
    }

    Step head() {
        Step step;
        step.op = one_of(Op::Nest);
        step.out = address();
        step.a = address();
        step.b = address();
        return step;
    }

    Step next_step() {
        Step step = head();
        switch (step.op) {
            case Op::Sum:
            case Op::Max: contraction(step); break;
            case Op::Nest: nest(step); break;
            case Op::Terms: terms(step); break;
            case Op::Load:
            case Op::Store: transfer(step); break;
            case Op::Choose: choice(step); break;
            case Op::Select:
            case Op::Digit:
                step.stride = word(1);
                step.size = word(1, kMostStates);
                step.width = step.op == Op::Select ? step.size : tape_.lanes;
                within(step.out, 0, step.width);
                if (step.op == Op::Digit) within(step.a, 0, step.width);
                break;
            case Op::Top:
                step.rows = word(1);
                step.size = word(1);
                step.width = word(1);
                step.logs = word(0, 1);
                step.strict = word(0, 1);
                step.whole = word(0, 1);
                step.work = times(times(step.rows, step.size), step.width);
                within(step.out, 0, step.rows * step.width);
                within(step.a, 0, step.work);
                break;
            default:
                step.width = word(1);
                step.work = step.width / tape_.lanes + 1;
                if (step.op == Op::Gate) step.fill = kFills[word(0, 2)];
                for (Address array : {step.out, step.a, step.b}) within(array, 0, step.width);
        }
        return step;
    }

    // Its first axes, as many as `around`, are those of nests.
    void contraction(Step& step, Index around = 0) {
        if (around) {
            step.anew = word(0, around);
        } else {
            step.keep = one_of(Keep::AfterFirstBlock);
        }
        auto all = axes();
        require(around <= static_cast<Index>(all.size()), "a step lacks the axes of its nest");
        Offsets reach = reach_of(all);
        within(step.out, reach.out, 1);
        within(step.a, reach.a, 1);
        within(step.b, reach.b, 1);
        step.around.assign(all.begin(), all.begin() + around);
        all.erase(all.begin(), all.begin() + around);
        lay_out_loops(step, std::move(all), item_, instruction_sets()[isa_]->vector_bytes, wide_);
    }

    void nest(Step& step, Index around = 0, Index turns = 1) {
        around += word(1, kMostNested - around);
        turns = times(turns, step.size = word(1));
        for (Index left = word(1); left > 0; --left) {
            Step& inner = step.body.emplace_back(head());
            if (inner.op == Op::Nest) {
                nest(inner, around, turns);
            } else {
                require(inner.op <= Op::Max, "a nest holds other steps than contractions");
                require(inner.out.region == Region::Scratch, "a nest writes what all cases share");
                contraction(inner, around);
                require(states(inner.around) == turns, "a step has other turns than its nest");
                inner.kernel = kernel_for(inner);
            }
            step.work = std::min(step.work + times(step.size, inner.work), kLargest);
        }
    }

    void terms(Step& step) {
        step.width = word(1, kMostLanes);
        step.broadcast = word(0, 1);
        Index start = word(0, terms_.size()), end = start;
        for (Index left = word(); left > 0; --left) {
            Group group = step.groups.emplace_back(Group{word(), word()});
            end += times(group.rows, 1 + 2 * group.count);
            require(end <= static_cast<Index>(terms_.size()), "terms are missing");
        }
        step.terms.reserve(end - start);
        step.work += (end - start) / 2;
        const std::uint32_t* entry = terms_.data() + start;
        auto take = [&](Address array, Index width) {
            Index offset = *entry++ * width * item_;
            require(offset <= UINT32_MAX, "a term is too far");
            within(array, offset, width);
            step.terms.push_back(offset);
        };
        for (auto [count, rows] : step.groups) {
            for (Index row = 0; row < rows; ++row) {
                take(step.out, step.width);
                for (Index term = 0; term < count; ++term) {
                    take(step.a, step.width);
                    take(step.b, step.broadcast ? 1 : step.width);
                }
            }
        }
    }

    void transfer(Step& step) {
        step.port = word();
        step.row = word();
        step.work = step.rows = word(1);
        if (step.op == Op::Load) {
            step.member = word();
            step.first_load = step.port == 0 && !std::exchange(loaded_, true);
        } else {
            step.output = one_of(Output::Sum);
        }
        step.width = step.output == Output::Sum ? 1 : tape_.lanes;
        within(step.op == Op::Load ? step.out : step.a, 0, times(step.rows, step.width));
    }

    void choice(Step& step) {
        step.width = tape_.lanes;
        step.lane = {item_, word(0, 1) * item_, word(0, 1) * item_};
        step.drawn = word(0, 1);
        step.uniform = address();
        auto all = axes();
        Index candidates = 1;
        for (const Axis& removed : all) candidates = times(candidates, removed.size);
        require(candidates <= kMostStates, "a choice has too many candidates");
        reach_of(all);
        step.summed = offsets_of(all);
        step.work = candidates * step.width;
        for (Index left = word(); left > 0; --left) {
            Given given = step.given.emplace_back(Given{address(), axis()});
            within(given.state, 0, step.width);
            all.push_back(given.axis);
        }
        all.push_back({step.width, step.lane});
        Offsets reach = reach_of(all);
        within(step.out, 0, step.width);
        within(step.a, reach.a, 1);
        within(step.b, reach.b, 1);
        if (step.drawn) within(step.uniform, 0, step.width);
    }

    // A short row takes the kernel of a narrower instruction set.
    Kernel kernel_for(const Step& step) const {
        std::size_t isa = isa_;
        const auto& sets = instruction_sets();
        while (isa > 0 && step.width > 1 && sets[isa]->vector_bytes > step.width * item_) --isa;
        return sets[isa]->kernel(step, item_, wide_);
    }

    const std::vector<std::int64_t>& code_;
    const std::vector<std::uint32_t>& terms_;
    Index item_, scratch_bytes_ = 0;
    std::size_t isa_, position_ = 0;
    bool wide_, loaded_ = false;
    Tape tape_{};
};

}  // namespace

Tape read_tape(const std::vector<std::int64_t>& code, const std::vector<std::uint32_t>& terms,
               Index itemsize, std::size_t isa, bool wide) {
    require(itemsize == 4 || itemsize == 8, "numbers have 4 or 8 bytes");
    const auto& sets = instruction_sets();
    require(isa < sets.size() && sets[isa]->usable(), "this machine lacks the instruction set");
    return Reader(code, terms, itemsize, isa, wide).read();
}

}  // namespace mncbn
