#include "arrays.hpp"

namespace gaussbayes::bindings {
namespace {

py::array as_array(py::handle object, const char* message) {
  if (!py::isinstance<py::array>(object)) throw py::type_error(message);
  return py::reinterpret_borrow<py::array>(object);
}

Number number_of(char kind, Index size) {
  using N = Number;
  const auto by_size = [&](N eight, N four, N two, N one) {
    return size == 8 ? eight : size == 4 ? four : size == 2 ? two : one;
  };
  if (kind == 'f' && size > 8 && size == kSizeOf<long double>) return N::long_double;
  if (kind == 'f' && size >= 2 && size <= 8) return by_size(N::f64, N::f32, N::f16, N::f16);
  if (kind == 'i') return by_size(N::i64, N::i32, N::i16, N::i8);
  if (kind == 'b') return N::boolean;
  if (kind == 'u') return by_size(N::u64, N::u32, N::u16, N::u8);
  throw py::type_error("expected an array of real numbers");
}

DType dtype_of(const py::array& array) {
  const py::dtype dtype = array.dtype();
  return {number_of(dtype.kind(), dtype.itemsize()),
          dtype.byteorder() == (PY_LITTLE_ENDIAN ? '>' : '<')};
}

Strided first_axis(const py::array& array) {
  return {static_cast<const char*>(array.data()), array.strides(0), dtype_of(array)};
}

Output output_of(py::array array, Index rows) {
  require((array.ndim() == 1 || array.ndim() == 2) && array.shape(0) == rows,
          "an output needs one row for each row of X");
  const bool is_matrix = array.ndim() == 2;
  return {static_cast<char*>(array.mutable_data()), is_matrix ? array.shape(1) : 1,
          array.strides(0), is_matrix ? array.strides(1) : 0, array.itemsize()};
}

}  // namespace

Rows::Rows(py::handle x) {
  if (py::isinstance<py::list>(x)) {
    view_columns(py::reinterpret_borrow<py::list>(x));
  } else if (py::isinstance<py::tuple>(x)) {
    view_sparse(py::reinterpret_borrow<py::tuple>(x));
  } else {
    const py::array array = as_array(x, "X must be an array, a list of columns or sparse rows");
    require(array.ndim() == 2, "X must have two dimensions");
    matrix_.rows = array.shape(0);
    matrix_.cols = array.shape(1);
    matrix_.first_column = first_axis(array);
    matrix_.col_stride = array.strides(1);
  }
  require(matrix_.cols > 0, "X has no columns");
  require(matrix_.cols < Index{1} << 31 && matrix_.rows < Index{1} << 48, "X is too large");
}

const Matrix& Rows::dense() const {
  require(!matrix_.is_sparse(), "X must be dense");
  return matrix_;
}

void Rows::view_columns(const py::list& columns) {
  for (const py::handle column : columns) {
    const py::array array = as_array(column, "the columns of X must be arrays");
    require(array.ndim() == 1 && (owners_.empty() || array.shape(0) == matrix_.rows),
            "the columns of X must be vectors of one length");
    matrix_.rows = array.shape(0);
    matrix_.columns.push_back(first_axis(array));
    owners_.push_back(array);
    ++matrix_.cols;
  }
}

void Rows::view_sparse(const py::tuple& parts) {
  require(parts.size() == 4, "sparse rows are (offsets, indices, values, columns)");
  const auto offsets = checked<std::int64_t>(parts[0], {kAnySize}, "offsets");
  const auto cells = static_cast<Index>(py::len(parts[1]));
  const auto indices = checked<std::int32_t>(parts[1], {cells}, "indices");
  const auto values = checked<double>(parts[2], {cells}, "values");
  owners_ = {offsets, indices, values};
  matrix_.rows = offsets.size() - 1;
  matrix_.cols = parts[3].cast<Index>();
  matrix_.sparse = {offsets.data(), indices.data(), values.data()};
  const std::int64_t *first = offsets.data(), *last = first + matrix_.rows;
  require(*first >= 0 && *last <= cells && std::is_sorted(first, last + 1),
          "the offsets of the sparse rows are not valid");
  std::uint32_t greatest = 0;  // Unsigned, so that a negative index is the greatest.
  for (Index at = *first; at < *last; ++at) {
    greatest = std::max(greatest, static_cast<std::uint32_t>(matrix_.sparse.indices[at]));
  }
  require(greatest < matrix_.cols, "a sparse column index is out of range");
}

LabelledRows::LabelledRows(py::handle x, py::handle codes, py::handle weights, Index classes)
    : Rows(x),
      codes_(checked<Code>(codes, {matrix().rows}, "codes")),
      classes_(classes),
      weighted_(!weights.is_none()) {
  require(classes > 0 && classes <= Index{1} << 24, "the number of classes is out of range");
  if (weighted_) weights_ = checked<double>(weights, {matrix().rows}, "weights");
  Code greatest = 0;
  const Code* const data = codes_.data();
  for (Index i = 0; i < matrix().rows; ++i) greatest = std::max(greatest, data[i]);
  require(greatest < classes, "a class code is out of range");
}

Sample LabelledRows::sample() const {
  return {matrix(), codes_.data(), weighted_ ? weights_.data() : nullptr, classes_};
}

Output value_output(py::handle values, Index rows) {
  if (values.is_none()) return {};
  const py::array array = as_array(values, "values must be an array");
  const DType dtype = dtype_of(array);
  require(dtype == kDTypeOf<double> || dtype == kDTypeOf<float>,
          "values must be float32 or float64");
  return output_of(array, rows);
}

Output label_output(py::handle labels, py::handle names, Index rows, Index classes) {
  if (labels.is_none()) return {};
  const py::array array = as_array(labels, "labels must be an array");
  const py::array table = as_array(names, "names must be an array");
  // Labels are copied as bytes, which is right only for items that point to nothing.
  const char kind = array.dtype().kind();
  require(std::string_view("biufSUMm").find(kind) != std::string_view::npos,
          "labels of this dtype cannot be copied as bytes");
  require(table.dtype().kind() == kind && table.itemsize() == array.itemsize() &&
              table.ndim() == 1 && table.shape(0) == classes &&
              (table.flags() & py::array::c_style),
          "names must be contiguous, one for each class, and of the dtype of labels");
  return output_of(array, rows);
}

std::vector<Index> starts_of(py::handle sizes, Index count) {
  const auto array = checked<std::int64_t>(sizes, {count}, "sizes");
  std::vector<Index> starts{0};
  for (Index j = 0; j < array.size(); ++j) {
    require(array.at(j) >= 0 && array.at(j) < (Index{1} << 31) - starts.back(),
            "the number of categories is out of range");
    starts.push_back(starts.back() + array.at(j));
  }
  return starts;
}

}  // namespace gaussbayes::bindings
