// The fields of a form as Python holds them, behind an interface that needs no pybind11.
#pragma once

#include <array>
#include <initializer_list>
#include <string>
#include <vector>

#include "front.hpp"

namespace gaussbayes {

// A view of a C-ordered array, which lasts as long as the description that gave it.
struct Field {
  const double* data;
  std::array<Index, 3> shape;
  Index size;
};

class Description {
 public:
  virtual ~Description() = default;

  // The name of the form's class.
  virtual std::string kind() const = 0;
  // Whether the field is other than None.
  virtual bool has(const char* name) const = 0;
  virtual double number(const char* name) const = 0;
  // Throws unless the array has this shape, in which a length may be kAnySize.
  virtual Field array(const char* name, std::initializer_list<Index> shape) const = 0;
  // 0 and the running totals of an array of sizes.
  virtual std::vector<Index> starts(const char* name) const = 0;
  virtual std::unique_ptr<const Description> part(const char* name) const = 0;

  bool flag(const char* name) const { return number(name) != 0; }

  template <class T>
  Buffer<T> copy(const char* name, std::initializer_list<Index> shape) const {
    const Field field = array(name, shape);
    return Buffer<T>::copy_of(field.data, field.size);
  }
};

struct UnknownForm : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Packs a form's coefficients for the kernels.
template <class T>
FormPtr<T> pack_form(const Description& form);

Front pack_front(const Description& front);

}  // namespace gaussbayes
