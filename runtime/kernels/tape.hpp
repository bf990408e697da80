// A tape, once it is checked and its loops are laid out. ir/plan/tape.py defines the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace mncbn {

using Index = std::ptrdiff_t;

constexpr Index kMostLanes = 64;
// States are held as floats, which count exactly up to here.
constexpr Index kMostStates = Index{1} << 24;
// These two are `LEAST_LOG` and `SLACK` in ir/plan/steps.py.
constexpr double kLeastLog = -1e12, kSlack = 0.01;

enum class Op {
    Sum,
    Max,
    Terms,
    Add,
    Negate,
    Invert,
    Log,
    Exp,
    Select,
    Load,
    Store,
    Choose,
    Digit,
    Gate,
    Top,
    Nest
};
enum class Region { Shared, Scratch };
// What a contraction does with the value that its result already has.
enum class Keep { Never, AfterFirstSlice, AfterFirstBlock };
// What the vectors of a dense contraction run along: a row of its result and of `a`; a summed axis;
// an axis of the result alone; or one axis of `a` and another of the result.
enum class Form { Rows, Dots, Repeats, Transposed };
enum class Output { Plain, Log, Normalised, States, Sum };

// From here on, offsets and strides are in bytes.
struct Address {
    Region region;
    Index offset;
};

struct Offsets {
    Index out, a, b;
};

struct Axis {
    Index size;
    Offsets stride;
};

inline Index states(const std::vector<Axis>& axes) {
    Index product = 1;
    for (const Axis& axis : axes) product *= axis.size;
    return product;
}

// `rows` results of `count` terms each. A row is its offset, and then two for each term.
struct Group {
    Index count, rows;
};

// The state of a variable that an earlier choice settled.
struct Given {
    Address state;
    Axis axis;
};

// An operand or a result: a row for each entry, and a column for each case.
struct Matrix {
    char* data;
    Index rows, columns, row_stride, column_stride, itemsize;
    bool integer;
    // In a loop: whether it has the columns of the step before, and whether it is a carry.
    bool lagged = false, carry = false;
};

struct Call {
    char* shared;
    // Holds `workers` arenas, end to end.
    char* scratch;
    Index workers, threads, cases;
    std::vector<Matrix> operands, results;
    // In an operand of state positions, the row of each mask's variable.
    std::vector<Index> mask_rows;
    // In wide numbers, the bytes from any mantissa to its exponent.
    Index exponents = 0;
    // In a loop over time, the cases of each step: a column for each sequence that is still going,
    // the longest first. A lagged matrix starts with as many more columns as the first step has.
    // What is carried from step to step is a result that shares its memory with an operand.
    std::vector<Index> counts;
    bool reverse = false;
    // Polled on the calling thread. The run ends early once it returns true.
    std::function<bool()> interrupted;
};

// Where a worker is: `live` cases from `first`, in one slice.
struct Frame {
    const Call* call;
    char* regions[2];
    Index first, live, slice;
    bool first_block;
    // In wide numbers, the bytes from any mantissa to its exponent.
    Index exponents = 0;
    // Room for the block's states in the first operand, row by row, if they are worth turning.
    char* turned = nullptr;

    char* at(Address address) const {
        return regions[static_cast<int>(address.region)] + address.offset;
    }
};

struct Arrays {
    char* out;
    const char *a, *b;
    // Whether to add to what `out` holds.
    bool add;
};

struct Step;
using Kernel = void (*)(const Step&, const Arrays&, const Frame&);

struct Step {
    Kernel kernel = nullptr;
    Op op = Op::Sum;
    Keep keep = Keep::Never;
    Address out{}, a{}, b{};
    // The contiguous numbers that every offset stands for, and whether `b` has just one of them.
    Index width = 1;
    bool broadcast = false;
    // About how many vector operations the step takes.
    Index work = 1;

    // A contraction runs a block that fits the cache for each joint state of the outer axes.
    std::vector<Axis> outer_kept, outer_summed;
    // The block is a list of terms,
    std::vector<Group> groups;
    std::vector<std::uint32_t> terms;
    // or else `batch` products of matrices, `left` by `summed` and `summed` by `right`.
    std::vector<Offsets> batch, left, right, summed;

    // A step that has no row runs its vectors `along` an axis, for each entry of `batch`. If it
    // transposes, that axis is contiguous in `out`, and `across` is so in `a`.
    Form form = Form::Rows;
    Axis along{}, across{};

    // A nest runs its `body` `size` times. A contraction there has the axes of all nests `around`
    // it, and its result is made anew in each turn of the first `anew` of them.
    std::vector<Step> body;
    std::vector<Axis> around;
    Index anew = 0;

    // Load and Store move `rows` rows from `row` of a port. A mask is the port's `member`.
    Index port = 0, row = 0, rows = 0, member = 0;
    Output output = Output::Plain;
    // Whether this is the first load from the first operand.
    bool first_load = false;

    // Select and Digit take the state `joint / stride % size`.
    Index stride = 1, size = 1;

    // Choose has its candidates in `summed`, and the strides between its cases in `lane`.
    std::vector<Given> given;
    Offsets lane{};
    Address uniform{};
    bool drawn = false;

    // Gate gives `fill` where `b` is zero. Top goes through `size` states in each of `rows` rows.
    double fill = 0;
    bool logs = false, strict = false, whole = false;
};

// The kernels of one instruction set.
struct Isa {
    const char* name;
    Index vector_bytes;
    bool (*usable)();
    Kernel (*kernel)(const Step&, Index itemsize, bool wide);
};

// From the narrowest to the widest.
const std::vector<const Isa*>& instruction_sets();
std::size_t widest_usable();

struct Tape {
    Index itemsize, lanes, slices, shared_bytes, once_bytes, arena_bytes;
    // `once` runs for a set of parameters, `each` for a block of cases, and `last` after them all.
    std::vector<Step> once, each, last;
    // Of one block.
    Index work = 0;
    bool wide = false;
};

// Throws std::invalid_argument unless every access of every step is within its region.
// In `wide` numbers, each region must be there twice, and loads and stores get no kernels.
Tape read_tape(const std::vector<std::int64_t>& code, const std::vector<std::uint32_t>& terms,
               Index itemsize, std::size_t isa, bool wide = false);

// Turns the axes of a dense contraction into its outer axes and its block.
void lay_out_loops(Step& step, std::vector<Axis> axes, Index itemsize, Index vector_bytes,
                   bool wide);

// Returns the offsets of every joint state of `axes`, the last varying fastest.
std::vector<Offsets> offsets_of(const std::vector<Axis>& axes);

// Both return false if they were interrupted, and throw if the call does not fit the tape.
bool run_once(const Tape& tape, const Call& call);
bool run_cases(const Tape& tape, const Call& call);

}  // namespace mncbn
