// The extension module of one target. It checks, allocates and releases the GIL; it decides
// nothing. python/gaussbayes/_engine/backend.py describes each function.
#include "../fit/completion.hpp"
#include "../fit/counts.hpp"
#include "../fit/labels.hpp"
#include "../fit/moments.hpp"
#include "../linalg/linalg.hpp"
#include "../score/quantized.hpp"
#include "../score/scorer.hpp"
#include "../score/screen.hpp"
#include "../simd/cpu.hpp"
#include "arrays.hpp"
#include "forms.hpp"
#include "gil.hpp"
#include "mixture.hpp"

namespace gaussbayes::bindings {
namespace {

// Calls f(execution, data) with the GIL released, and returns the array that it filled.
template <class T = double, class F>
Array<T> filled(std::vector<Index> shape, Index threads, F f) {
  Array<T> out(std::move(shape));
  T* const data = out.mutable_data();
  f(WithoutGil().execution(threads), data);
  return out;
}

Array<Index> to_array(const std::vector<Index>& values) {
  return Array<Index>(static_cast<Index>(values.size()), values.data());
}

std::optional<ErrorBound> pack_bound(py::handle bound) {
  if (bound.is_none()) return {};
  const auto count = static_cast<Index>(py::len(bound.attr("scales")));
  const auto scales = checked<double>(bound.attr("scales"), {count}, "scales");
  return ErrorBound(scales.size(), scales.data(), bound.attr("constant").cast<double>(),
                    bound.attr("relative").cast<double>());
}

std::optional<Front> pack_python_front(py::object front) {
  if (front.is_none()) return {};
  return pack_front(PythonForm(std::move(front)));
}

template <class T>
StagePtr pack(py::handle plan) {
  const FormPtr<T> form = pack_python_form<T>(plan.attr("form"));
  const Index classes = form->shape().classes;
  const auto field = [&](const char* name, std::initializer_list<Index> shape) {
    return copy_field<T>(plan, name, shape);
  };
  Decision<T> decision{
      field("bias", {classes}), T(plan.attr("offset").cast<double>()),
      plan.attr("costs").is_none() ? Buffer<T>() : field("costs", {classes, classes}),
      T(plan.attr("temperature").cast<double>())};
  return std::make_shared<Scorer<T>>(
      form, field("centre", {kAnySize}), plan.attr("squares").cast<bool>(), std::move(decision),
      pack_bound(plan.attr("bound")), pack_python_front(plan.attr("front")));
}

StagePtr pack_quantized(py::handle plan) {
  const PythonForm form(plan.attr("form"));
  auto centre = copy_field<float>(plan, "centre", {kAnySize});
  const bool squares = plan.attr("squares").cast<bool>();
  const Index features = centre.size() * (squares ? 2 : 1);
  const Field weights = form.array("weights", {kAnySize, features});
  const auto bias = checked<double>(plan.attr("bias"), {weights.shape[0]}, "bias");
  auto bound = pack_bound(plan.attr("bound"));
  require(bound && plan.attr("costs").is_none(), "a quantized plan needs a bound, and no costs");
  const Quantized::Model model{bias.size(), weights.data, bias.data(),
                               form.array("scales", {features}).data};
  return std::make_shared<Quantized>(model, std::move(centre), squares, std::move(*bound),
                                     pack_python_front(plan.attr("front")));
}

// A packed plan as a Python callable. `unwrap` turns an X that is no array into what Rows takes,
// and `count_threads` turns n_jobs into a number.
struct BoundScorer {
  StagePtr scorer;
  py::function unwrap, count_threads;

  py::object operator()(int epilogue, py::object x, py::handle values, py::handle labels,
                        py::handle names, py::handle n_jobs) const {
    require(epilogue >= 0 && epilogue <= static_cast<int>(Epilogue::top_k), "unknown epilogue");
    if (!py::isinstance<py::array>(x)) x = unwrap(x);
    const Rows rows(x);
    const Index n = rows.matrix().rows;
    Request request{static_cast<Epilogue>(epilogue), value_output(values, n),
                    label_output(labels, names, n, scorer->classes())};
    if (!labels.is_none()) {
      request.names = static_cast<const char*>(py::reinterpret_borrow<py::array>(names).data());
    }
    // Counting the threads, or getting the GIL back, can take longer than a brief call does.
    const double cycles = scorer->cycles_per_row() * static_cast<double>(n);
    const bool shared = n > kTileRows<double> && cycles >= 2 * kCyclesPerThread;
    const Index threads = shared ? count_threads(n_jobs).template cast<Index>() : 1;
    const std::vector<Index> failed =
        cycles > kCyclesPerThread / 8
            ? scorer->run(rows.matrix(), request, WithoutGil().execution(threads))
            : scorer->run(rows.matrix(), request, {});
    return failed.empty() ? py::object(py::none()) : py::object(to_array(failed));
  }
};

BoundScorer bind_pack(py::handle plan, py::function unwrap, py::function count_threads) {
  if (PythonForm(plan.attr("form")).kind() == "Quantized") {
    return {pack_quantized(plan), unwrap, count_threads};
  }
  const bool single = plan.attr("single").cast<bool>();
  return {single ? pack<float>(plan) : pack<double>(plan), unwrap, count_threads};
}

BoundScorer bind_screen(const BoundScorer& quick, const BoundScorer& precise) {
  return {std::make_shared<Screen>(quick.scorer, precise.scorer), quick.unwrap,
          quick.count_threads};
}

Scatter scatter_of(const std::string& kind) {
  require(kind == "diagonal" || kind == "pooled" || kind == "full", "unknown kind of scatter");
  if (kind == "diagonal") return Scatter::diagonal;
  return kind == "pooled" ? Scatter::pooled : Scatter::full;
}

py::tuple bind_sum_shares(py::handle x, py::handle weights, const py::list& groups,
                          double least_share, const std::string& kind, Index threads) {
  return sum_shares_of(x, weights, groups, least_share, scatter_of(kind), threads);
}

py::tuple bind_moments(py::handle x, py::handle codes, py::handle weights, Index classes,
                       const std::string& kind, Index threads) {
  const LabelledRows rows(x, codes, weights, classes);
  const Sample sample = rows.sample();
  const Index d = rows.dense().cols;
  const Scatter scatter_kind = scatter_of(kind);
  std::vector<Index> shape{scatter_kind == Scatter::pooled ? 1 : classes, d};
  if (scatter_kind != Scatter::diagonal) shape.push_back(d);
  Array<double> totals(classes), means({classes, d});
  Moments out{totals.mutable_data(), means.mutable_data(), nullptr};
  const auto scatter = filled(shape, threads, [&](const Execution& on, double* data) {
    out.scatter = data;
    compute_moments(sample, scatter_kind, on, out);
  });
  return py::make_tuple(totals, means, scatter);
}

Array<double> bind_column_moments(py::handle x, py::handle codes, py::handle weights, Index classes,
                                  Index threads) {
  const LabelledRows rows(x, codes, weights, classes);
  return filled({4, classes, rows.dense().cols}, threads, [&](const Execution& on, double* out) {
    compute_column_moments(rows.sample(), on, out);
  });
}

Array<double> bind_fourth_powers(py::handle x, py::handle codes, py::handle weights,
                                 py::handle means, py::handle scales, Index threads) {
  const auto centres = checked<double>(means, {kAnySize, kAnySize}, "means");
  const Index classes = centres.shape(0), d = centres.shape(1);
  const auto factors = checked<double>(scales, {classes, d}, "scales");
  const LabelledRows rows(x, codes, weights, classes);
  require(rows.dense().cols == d, "X and means differ in their number of features");
  return filled({classes}, threads, [&](const Execution& on, double* out) {
    sum_fourth_powers(rows.sample(), centres.data(), factors.data(), on, out);
  });
}

py::tuple bind_complete_rows(py::handle x, py::handle codes, py::handle weights, py::handle means,
                             py::handle precisions, Index threads) {
  const auto centres = checked<double>(means, {kAnySize, kAnySize}, "means");
  const Index classes = centres.shape(0), d = centres.shape(1);
  const auto matrices = checked<double>(precisions, {kAnySize, d, d}, "precisions");
  const Regressions model{centres.data(), matrices.data(), matrices.shape(0)};
  require(model.count == 1 || model.count == classes, "a class has no precision matrix");
  const LabelledRows rows(x, codes, weights, classes);
  require(rows.dense().cols == d, "X and means differ in their number of features");
  Array<double> completed({rows.dense().rows, d});
  double* const cells = completed.mutable_data();
  const auto scatter = filled({model.count, d, d}, threads, [&](const Execution& on, double* out) {
    complete_rows(rows.sample(), model, on, cells, out);
  });
  return py::make_tuple(completed, scatter);
}

Array<double> bind_sum_by_class(py::handle x, py::handle codes, py::handle weights, Index classes,
                                double threshold, Index threads) {
  const LabelledRows rows(x, codes, weights, classes);
  return filled({classes, rows.matrix().cols}, threads, [&](const Execution& on, double* out) {
    sum_by_class(rows.sample(), threshold, on, out);
  });
}

Array<double> bind_count_categories(py::handle x, py::handle codes, py::handle weights,
                                    Index classes, py::handle sizes, Index threads) {
  const LabelledRows rows(x, codes, weights, classes);
  const auto starts = starts_of(sizes, rows.dense().cols);
  return filled({starts.back(), classes}, threads, [&](const Execution& on, double* out) {
    count_categories(rows.sample(), starts, on, out);
  });
}

Array<double> bind_survey_columns(py::handle x, Index threads) {
  const Rows rows(x);
  return filled({4, rows.dense().cols}, threads,
                [&](const Execution& on, double* out) { survey_columns(rows.matrix(), on, out); });
}

Array<bool> bind_find_gaps(py::handle x, Index threads) {
  const Rows rows(x);
  return filled<bool>({rows.dense().rows}, threads,
                      [&](const Execution& on, bool* out) { find_gaps(rows.matrix(), on, out); });
}

py::tuple bind_factorize(const py::array& items) {
  require(items.ndim() == 1, "items must have one dimension");
  const Items view{static_cast<const char*>(items.data()), items.shape(0), items.strides(0),
                   items.itemsize()};
  std::vector<Index> first_rows;
  const auto codes = filled<Code>({view.count}, 1, [&](const Execution& on, Code* out) {
    first_rows = factorize(view, on, out);
  });
  return py::make_tuple(codes, to_array(first_rows));
}

Array<Code> bind_recode(py::handle codes, py::handle table) {
  auto array = checked<Code>(codes, {static_cast<Index>(py::len(codes))}, "codes");
  const auto entries = checked<Code>(table, {kAnySize}, "table");
  recode(array.mutable_data(), array.size(), entries.data(), entries.size());
  return array;
}

Array<double> bind_invert_cholesky(py::handle matrices, Index threads) {
  const auto array = checked<double>(matrices, {kAnySize, kAnySize, kAnySize}, "matrices");
  const Index count = array.shape(0), d = array.shape(1);
  require(array.shape(2) == d, "the matrices must be square");
  return filled({count, d, d}, threads, [&](const Execution& on, double* out) {
    invert_cholesky(array.data(), count, d, on, out);
  });
}

Array<double> bind_multiply(py::handle left, py::handle right, Index threads) {
  const auto a = checked<double>(left, {kAnySize, kAnySize}, "left");
  const Index rows = a.shape(0), inner = a.shape(1);
  const auto b = checked<double>(right, {inner, kAnySize}, "right");
  const Index cols = b.shape(1);
  return filled({rows, cols}, threads, [&](const Execution& on, double* out) {
    multiply(a.data(), b.data(), rows, inner, cols, on, out);
  });
}

bool bind_allow_vnni(bool is_allowed) {
  is_vnni_allowed = is_allowed;
  return uses_vnni();
}

py::list bind_runnable_targets() {
  py::list names;
  for (const char* name : runnable_targets()) names.append(name);
  return names;
}

}  // namespace

// Long calls release the GIL on every Python, so nothing in the core relies on it.
PYBIND11_MODULE(GB_MODULE, module, py::mod_gil_not_used()) {
  follow_main_thread();
  module.attr("SINGLE_SPAN") = kSingleSpan;
  module.attr("MULTIPLIES_INTEGERS") = kMultipliesIntegers;
  py::class_<BoundScorer>(module, "Scorer", py::module_local())
      .def("__call__", &BoundScorer::operator());
  module.def("pack", bind_pack);
  module.def("screen", bind_screen);
  module.def("moments", bind_moments);
  module.def("column_moments", bind_column_moments);
  module.def("sum_shares", bind_sum_shares);
  module.def("sum_fourth_powers", bind_fourth_powers);
  module.def("complete_rows", bind_complete_rows);
  module.def("sum_by_class", bind_sum_by_class);
  module.def("count_categories", bind_count_categories);
  module.def("survey_columns", bind_survey_columns);
  module.def("find_gaps", bind_find_gaps);
  module.def("factorize", bind_factorize);
  module.def("recode", bind_recode);
  module.def("invert_cholesky", bind_invert_cholesky);
  module.def("multiply", bind_multiply);
  module.def("allow_vnni", bind_allow_vnni);
  module.def("runnable_targets", bind_runnable_targets);
}

}  // namespace gaussbayes::bindings
