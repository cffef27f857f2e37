// Read-only views of users' rows, in whatever dtype and layout they hold them.
#pragma once

#include <cstdlib>
#include <vector>

#include "../simd/common.hpp"

namespace gaussbayes {

enum class Number { f64, f32, f16, long_double, i64, i32, i16, i8, u64, u32, u16, u8, boolean };

struct DType {
  Number number = Number::f64;
  bool swapped = false;  // The bytes are in the other order than this machine's.

  bool operator==(DType other) const { return number == other.number && swapped == other.swapped; }
  bool operator!=(DType other) const { return !(*this == other); }
};

template <class T>
constexpr DType kDTypeOf{sizeof(T) == 8 ? Number::f64 : Number::f32};

// Whether every value of `dtype` is a float32 as well.
bool fits_float32(DType dtype);

// Numbers at equal distances in memory. Strides are in bytes, and nothing need be aligned.
struct Strided {
  const char* data = nullptr;
  Index stride = 0;
  DType dtype;

  Strided from(Index i) const { return {data + i * stride, stride, dtype}; }
};

// Compressed sparse rows. Every offset and index has been checked against the shape.
struct Sparse {
  const std::int64_t* offsets = nullptr;
  const std::int32_t* indices = nullptr;
  const double* values = nullptr;
};

// One strided array, separate columns (a data frame), or sparse rows.
struct Matrix {
  Index rows = 0;
  Index cols = 0;
  Strided first_column;
  Index col_stride = 0;
  std::vector<Strided> columns;
  Sparse sparse;

  bool is_sparse() const { return sparse.offsets != nullptr; }
  bool is_array() const { return columns.empty() && !is_sparse(); }

  // Whether a row's cells lie closer together than a column's.
  bool is_row_major() const {
    return is_array() && (rows == 1 || std::abs(col_stride) <= std::abs(first_column.stride));
  }

  // Whether each row can be read in place as an array of T.
  template <class T>
  bool has_rows_of() const {
    return is_array() && first_column.dtype == kDTypeOf<T> && col_stride == kSizeOf<T>;
  }

  const char* row(Index i) const { return first_column.data + i * first_column.stride; }

  Strided column(Index j) const {
    if (!columns.empty()) return columns[j];
    return {first_column.data + j * col_stride, first_column.stride, first_column.dtype};
  }
};

// Converts `count` numbers to T.
template <class T>
void read_strided(Strided source, Index count, T* out);

// Converts rows [first, first + count) of a dense matrix to T, in C order.
template <class T>
void read_rows(const Matrix& matrix, Index first, Index count, T* out);

// Gives the rows of a dense matrix as float64, in place where that is possible. A whole vector
// may be loaded from any cell of a row; what lies past the row's end means nothing.
class RowReader {
 public:
  // `batch` rows are converted at a time: 1 suits a caller that skips most rows.
  RowReader(const Matrix& matrix, Index batch);
  explicit RowReader(const Matrix& matrix);

  const char* operator()(Index i) {
    if (i < in_place_) return matrix_.row(i);
    if (i < first_ || i >= last_) convert_from(i);
    return reinterpret_cast<const char*>(converted_.data() + (i - first_) * matrix_.cols);
  }

 private:
  void convert_from(Index i);

  const Matrix& matrix_;
  const Index batch_;
  Index in_place_ = 0;
  Index first_ = 0;
  Index last_ = 0;
  Buffer<double> converted_;
};

// 1 above the threshold, else 0; NaN for what is not finite. A NaN threshold changes nothing.
inline double binarize(double x, double threshold) {
  return threshold == threshold ? static_cast<double>(x > threshold) + x * 0.0 : x;
}

// Rows with their classes and weights. A row whose code is negative is left out unread.
struct Sample {
  const Matrix& x;
  const Code* codes;
  const double* weights;  // Null stands for ones.
  Index classes;

  double weight(Index i) const { return weights ? weights[i] : 1.0; }
};

}  // namespace gaussbayes
