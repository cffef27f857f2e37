// Checked views of NumPy arrays. Whatever Python passes, the core gets either an exception or a
// view whose every element it may touch.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <initializer_list>
#include <vector>

#include "../data/matrix.hpp"
#include "../score/request.hpp"

namespace gaussbayes::bindings {

namespace py = pybind11;

// C-ordered and aligned: converted on the way in if it is not.
template <class T>
using Array = py::array_t<T, static_cast<int>(py::array::c_style) |
                                 static_cast<int>(py::detail::npy_api::NPY_ARRAY_ALIGNED_)>;

template <class T>
Array<T> checked(py::handle object, std::initializer_list<Index> shape, const char* name) {
  auto array = Array<T>::ensure(object);
  bool fits = array && array.ndim() == static_cast<Index>(shape.size());
  Index axis = 0;
  for (const Index length : shape) {
    fits = fits && (length == kAnySize ? array.shape(axis) > 0 : array.shape(axis) == length);
    ++axis;
  }
  if (!fits) throw py::value_error(std::string(name) + " has the wrong shape or dtype");
  return array;
}

// A checked copy of an attribute that holds float64 numbers.
template <class T>
Buffer<T> copy_field(py::handle owner, const char* name, std::initializer_list<Index> shape) {
  const auto array = checked<double>(owner.attr(name), shape, name);
  return Buffer<T>::copy_of(array.data(), array.size());
}

// A view of X: a 2-D array, a list of columns, or the tuple (offsets, indices, values, columns) of
// sparse rows. It keeps the arrays alive while the GIL is released.
class Rows {
 public:
  explicit Rows(py::handle x);

  const Matrix& matrix() const { return matrix_; }
  const Matrix& dense() const;

 private:
  void view_columns(const py::list& columns);
  void view_sparse(const py::tuple& parts);

  Matrix matrix_;
  std::vector<py::object> owners_;
};

// X with the classes and weights of its rows.
class LabelledRows : public Rows {
 public:
  LabelledRows(py::handle x, py::handle codes, py::handle weights, Index classes);

  Sample sample() const;

 private:
  Array<Code> codes_;
  Array<double> weights_;
  Index classes_;
  bool weighted_;
};

// Views of what a scoring call writes. None is an output of no columns.
Output value_output(py::handle values, Index rows);
Output label_output(py::handle labels, py::handle names, Index rows, Index classes);

// The starts of consecutive runs of the given sizes, and their total.
std::vector<Index> starts_of(py::handle sizes, Index count);

}  // namespace gaussbayes::bindings
