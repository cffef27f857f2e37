// Copies a block of rows into feature-major tiles. The one copy also converts the dtype, absorbs
// the strides and subtracts a centre, so X is read once and never copied whole.
#pragma once

#include "form.hpp"

namespace gaussbayes {

template <class T>
class TileLoader {
 public:
  TileLoader(const Matrix& matrix, const T* centre, Index block_rows);

  // Lookahead steps per tile of a row-major matrix.
  Index steps() const { return direct_.steps; }

  void load_block(const Block<T>& block);

 private:
  // The way to transpose the matrix's rows where they lie, if there is one.
  struct Direct {
    void (*transpose)(const char*, Index, Index, const T*, Tiles<T>, Index, Lookahead&) = nullptr;
    Index steps = 0;
    Index rows = 0;  // Those from here on would be read past the end of the array.
  };

  static Direct choose(const Matrix& matrix);
  void load_staged(Index first, Index count, Lanes<T>* tile, Lookahead& ahead);
  void load_column(const Block<T>& block, Index j);

  const Matrix& matrix_;
  const T* centre_;
  const Index d_;
  const Direct direct_;
  Buffer<T> staged_;
  Buffer<double> wide_;
};

extern template class TileLoader<float>;
extern template class TileLoader<double>;

// Fetches a tile of the rows from `row` on in every `steps` steps. If they are no stream that is
// worth it, it keeps asking for `idle`, which should be in cache.
template <class T>
Lookahead look_past(const Matrix& x, Index row, Index steps, const void* idle) {
  const Index stride = x.first_column.stride;
  const bool is_stream = x.is_row_major() && stride > 0 && stride <= 2 * x.cols * x.col_stride;
  if (!is_stream || row >= x.rows) return {reinterpret_cast<std::uintptr_t>(idle), 0};
  return {reinterpret_cast<std::uintptr_t>(x.row(row)),
          std::min(ceil_div(kTileRows<T> * stride, steps), Lookahead::kReach)};
}

}  // namespace gaussbayes
