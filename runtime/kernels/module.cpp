// The Python module. It takes arrays through the buffer protocol.
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED  // Free-threaded Python does not have this stable ABI.
#define Py_LIMITED_API 0x030B0000
#endif
#include <Python.h>

#include <cstring>
#include <deque>
#include <stdexcept>
#include <thread>

#include "counting.hpp"
#include "machine.hpp"
#include "tape.hpp"
#include "transfers.hpp"
#include "xla.hpp"

namespace mncbn {
namespace {

constexpr const char* kCapsule = "mncbn.tape";

// Python's own exception is already set.
struct PythonError {};

// Holds buffers for the length of a call.
class Buffers {
  public:
    ~Buffers() {
        for (Py_buffer& view : views_) PyBuffer_Release(&view);
    }

    const Py_buffer& get(PyObject* object, int flags) {
        Py_buffer& view = views_.emplace_back();
        if (PyObject_GetBuffer(object, &view, flags) < 0) {
            views_.pop_back();
            throw PythonError{};
        }
        return view;
    }

    template <class T>
    std::vector<T> copy(PyObject* object) {
        const Py_buffer& view = get(object, PyBUF_C_CONTIGUOUS);
        if (view.itemsize != sizeof(T)) throw std::invalid_argument("An array has the wrong type.");
        std::vector<T> words(view.len / sizeof(T));
        if (!words.empty()) std::memcpy(words.data(), view.buf, words.size() * sizeof(T));
        return words;
    }

    std::vector<Matrix> matrices(PyObject* list, int flags) {
        std::vector<Matrix> found;
        for (Py_ssize_t number = 0; number < PyList_Size(list); ++number) {
            const Py_buffer& view = get(PyList_GetItem(list, number), flags);
            const char* format = view.format + (view.format[0] == '=');
            if (view.ndim != 2 || std::strlen(format) != 1 || !std::strchr("bhilqfd", *format)) {
                throw std::invalid_argument("Give matrices of native floats or signed integers.");
            }
            found.push_back({static_cast<char*>(view.buf), view.shape[0], view.shape[1],
                             view.strides[0], view.strides[1], view.itemsize,
                             !std::strchr("fd", *format)});
        }
        return found;
    }

  private:
    std::deque<Py_buffer> views_;
};

template <PyObject* (*Function)(PyObject*)>
PyObject* guarded(PyObject*, PyObject* arguments) {
    try {
        return Function(arguments);
    } catch (const PythonError&) {
    } catch (const std::invalid_argument& error) {
        PyErr_SetString(PyExc_ValueError, error.what());
    } catch (const std::exception&) {
        PyErr_NoMemory();
    }
    return nullptr;
}

PyObject* wrapped(Tape tape) {
    auto* held = new Tape(std::move(tape));
    PyObject* capsule = PyCapsule_New(held, kCapsule, [](PyObject* dying) {
        delete static_cast<Tape*>(PyCapsule_GetPointer(dying, kCapsule));
    });
    if (!capsule) delete held;
    return capsule;
}

const Tape& unwrapped(PyObject* capsule) {
    void* held = PyCapsule_GetPointer(capsule, kCapsule);
    if (!held) throw PythonError{};
    return *static_cast<Tape*>(held);
}

// At exit, Python unwinds a daemon thread that asks for the GIL. It waits here instead.
template <class Action>
[[gnu::noinline]] void parking_at_exit(const Action& action) {
    struct Park {
        bool unwinding = true;
        ~Park() {
            while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
        }
    } park;
    action();
    park.unwinding = false;
}

// Says whether Ctrl-C or a cancellation has raised its exception.
bool told_to_stop() {
    if (PyErr_CheckSignals() < 0) return true;
    PyObject* module = PyImport_ImportModule("mncbn.ir.cancellation");
    Py_XDECREF(module ? PyObject_CallMethod(module, "checkpoint", nullptr) : nullptr);
    Py_XDECREF(module);
    return PyErr_Occurred();
}

// Runs without the GIL, but for asking now and then whether to stop.
template <class Job>
PyObject* released(Call& call, const Job& job) {
    struct Release {
        PyThreadState* state = PyEval_SaveThread();
        ~Release() {
            parking_at_exit([this] { PyEval_RestoreThread(state); });
        }
    };
    bool finished;
    {
        Release release;
        call.interrupted = [&release] {
            bool raised = false;
            parking_at_exit([&] {
                PyEval_RestoreThread(release.state);
                raised = told_to_stop();
            });
            release.state = PyEval_SaveThread();
            return raised;
        };
        finished = job();
    }
    return finished ? Py_NewRef(Py_None) : nullptr;
}

PyObject* in_regions(bool (*run)(const Tape&, const Call&), const Tape& tape, Call& call,
                     PyObject* shared, PyObject* scratch, Buffers& buffers) {
    const Py_buffer& values = buffers.get(shared, PyBUF_WRITABLE);
    const Py_buffer& arenas = buffers.get(scratch, PyBUF_WRITABLE);
    Index needed = run == run_once ? tape.once_bytes : tape.arena_bytes;
    const Index exponents = call.exponents;
    if (call.workers < 1 || exponents < 0 || exponents % tape.itemsize ||
        exponents > std::min(values.len, arenas.len) ||
        values.len - exponents < tape.shared_bytes ||
        (arenas.len - exponents) / call.workers < needed) {
        throw std::invalid_argument("A region is too small for the tape.");
    }
    call.shared = static_cast<char*>(values.buf);
    call.scratch = static_cast<char*>(arenas.buf);
    return released(call, [&] { return run(tape, call); });
}

PyObject* usable_sets(PyObject*) {
    PyObject* names = PyList_New(0);
    for (const Isa* isa : instruction_sets()) {
        if (!names || !isa->usable()) break;
        PyObject* name = PyUnicode_FromString(isa->name);
        if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

PyObject* load(PyObject* arguments) {
    PyObject *code, *terms;
    Py_ssize_t itemsize, isa;
    int wide = false;
    if (!PyArg_ParseTuple(arguments, "OOnn|p", &code, &terms, &itemsize, &isa, &wide)) {
        return nullptr;
    }
    Buffers buffers;
    Tape tape = read_tape(buffers.copy<std::int64_t>(code), buffers.copy<std::uint32_t>(terms),
                          itemsize, isa, wide);
    install_transfers(tape);
    return wrapped(std::move(tape));
}

PyObject* prepare(PyObject* arguments) {
    PyObject *tape, *shared, *scratch;
    Call call{};
    if (!PyArg_ParseTuple(arguments, "OOOn|n", &tape, &shared, &scratch, &call.threads,
                          &call.exponents)) {
        return nullptr;
    }
    Buffers buffers;
    call.workers = 1;
    return in_regions(run_once, unwrapped(tape), call, shared, scratch, buffers);
}

PyObject* run(PyObject* arguments) {
    PyObject *tape, *shared, *scratch, *operands, *mask_rows, *results;
    PyObject *flags = nullptr, *counts = nullptr;
    int reverse = false;
    Call call{};
    if (!PyArg_ParseTuple(arguments, "OOOO!OO!nnn|n(OOp)", &tape, &shared, &scratch, &PyList_Type,
                          &operands, &mask_rows, &PyList_Type, &results, &call.cases, &call.workers,
                          &call.threads, &call.exponents, &flags, &counts, &reverse)) {
        return nullptr;
    }
    Buffers buffers;
    call.operands = buffers.matrices(operands, PyBUF_RECORDS_RO);
    call.results = buffers.matrices(results, PyBUF_RECORDS);
    call.mask_rows = buffers.copy<Index>(mask_rows);
    call.counts = counts ? buffers.copy<Index>(counts) : std::vector<Index>{call.cases};
    call.reverse = reverse;
    if (flags) {
        const auto marks = buffers.copy<std::uint8_t>(flags);
        require(marks.size() == 2 * (call.operands.size() + call.results.size()),
                "Each port needs two flags.");
        auto mark = marks.begin();
        for (auto* ports : {&call.operands, &call.results}) {
            for (Matrix& port : *ports) {
                port.lagged = *mark++;
                port.carry = *mark++;
            }
        }
    }
    return in_regions(run_cases, unwrapped(tape), call, shared, scratch, buffers);
}

PyObject* count(PyObject* arguments) {
    PyObject *bits, *starts, *axes, *others, *results, *n_log_n = nullptr;
    if (!PyArg_ParseTuple(arguments, "OOOOO|O", &bits, &starts, &axes, &others, &results,
                          &n_log_n)) {
        return nullptr;
    }
    Buffers buffers;
    auto words = [&](PyObject* array, int axes, int flags = 0) -> const Py_buffer& {
        const Py_buffer& view = buffers.get(array, PyBUF_C_CONTIGUOUS | flags);
        require(view.ndim == axes && view.itemsize == 8 && std::uintptr_t(view.buf) % 8 == 0,
                "Give aligned vectors and matrices of 64-bit numbers.");
        return view;
    };
    const Py_buffer &in = words(bits, 2), &first = words(starts, 1);
    const Py_buffer& out = words(results, n_log_n ? 1 : 2, PyBUF_WRITABLE);
    const CaseBits cases{static_cast<const std::uint64_t*>(in.buf), in.shape[0], in.shape[1],
                         static_cast<const Index*>(first.buf), first.shape[0] - 1};
    const auto family = buffers.copy<Index>(axes), added = buffers.copy<Index>(others);
    if (n_log_n) {
        const Py_buffer& terms = words(n_log_n, 1);
        require(out.shape[0] == static_cast<Index>(added.size()), "The fits have the wrong size.");
        fit_with_each(cases, family, added, static_cast<const double*>(terms.buf), terms.shape[0],
                      static_cast<double*>(out.buf));
    } else {
        count_with_each(cases, family, added, static_cast<Index*>(out.buf), out.len / 8);
    }
    return Py_NewRef(Py_None);
}

PyObject* handler(PyObject*) {
    void* function = xla_handler();
    return function ? PyCapsule_New(function, nullptr, nullptr) : Py_NewRef(Py_None);
}

PyMethodDef methods[] = {
    {"xla_handler", guarded<handler>, METH_NOARGS, nullptr},
    {"instruction_sets", guarded<usable_sets>, METH_NOARGS, nullptr},
    {"load", guarded<load>, METH_VARARGS, nullptr},
    {"prepare", guarded<prepare>, METH_VARARGS, nullptr},
    {"run", guarded<run>, METH_VARARGS, nullptr},
    {"count", guarded<count>, METH_VARARGS, nullptr},
    {},
};

// The module has no state, and a loaded tape never changes.
PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT,
                      "_kernels",
                      "Runs tapes. See _kernels.pyi.",
                      0,
                      methods,
                      slots,
                      nullptr,
                      nullptr,
                      nullptr};

}  // namespace
}  // namespace mncbn

PyMODINIT_FUNC PyInit__kernels() { return PyModuleDef_Init(&mncbn::module); }
