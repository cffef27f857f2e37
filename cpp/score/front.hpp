// A front turns the columns of X into the features that a form sees: projection (warp(x) - centre).
//
// It works in float64 whatever the scorer does, and a row gets the same bits in any batch. So a
// screen and its precise stage see the same features, and every error bound holds as it does for X.
#pragma once

#include <optional>

#include "load.hpp"

namespace gaussbayes {

// A piecewise linear function for each column: level + slope (x - knot), on the last piece whose
// knot x has reached, or else on the first.
class Warp {
 public:
  static constexpr int kMostPieces = 16;

  // The tables are columns x pieces, and a column's knots ascend. `centre` is taken off the result.
  Warp(Index columns, Index pieces, const double* knots, const double* levels, const double* slopes,
       const double* centre);

  Index columns() const { return columns_.size(); }
  void apply(const Block<double>& block) const;

 private:
  // A column that has fewer pieces repeats its last.
  struct Column {
    double knots[kMostPieces], levels[kMostPieces], slopes[kMostPieces];

    Vec<double> operator()(Vec<double> x) const;
  };

  Buffer<Column> columns_;
};

class Front {
 public:
  // `centre` is taken off the rows before the warp, and `projection` may be null.
  Front(Buffer<double> centre, std::optional<Warp> warp, FormPtr<double> projection);

  Index columns() const { return centre_.size(); }
  Index features() const { return projection_ ? projection_->shape().classes : columns(); }
  double cycles_per_row() const;

 private:
  template <class T>
  friend class FrontLoader;

  Buffer<double> centre_;
  std::optional<Warp> warp_;
  FormPtr<double> projection_;
};

// As TileLoader, for the features behind a front. It holds only a few tiles of columns at a time.
template <class T>
class FrontLoader {
 public:
  FrontLoader(const Front& front, const Matrix& matrix, const T* centre, Index block_rows);

  void load_block(const Block<T>& block);

 private:
  Tiles<double> features_of(Index first_row, Index rows);

  const Front& front_;
  const Matrix& matrix_;
  const T* centre_;
  const Index part_rows_;
  TileLoader<double> loader_;
  Buffer<Lanes<double>> memory_;
};

extern template class FrontLoader<float>;
extern template class FrontLoader<double>;

// Loads what a form sees: the centred columns of X or features of a front, and perhaps their
// squares.
template <class T>
class FeatureLoader {
 public:
  FeatureLoader(const Matrix& matrix, const Buffer<T>& centre, bool squares,
                const std::optional<Front>& front, Index block_rows)
      : matrix_(matrix), centre_(centre), squares_(squares), block_rows_(block_rows) {
    if (front) of_front_.emplace(*front, matrix, centre.data(), block_rows);
    if (!front) of_columns_.emplace(matrix, centre.data(), block_rows);
  }

  // Lookahead steps per tile.
  Index steps() const { return of_columns_ ? of_columns_->steps() : 0; }

  // Fetches the block after the one at `row`, in so many steps a tile. A front fetches its own.
  Lookahead ahead_of(Index row, Index steps) const {
    if (of_front_) return {reinterpret_cast<std::uintptr_t>(centre_.data()), 0};
    return look_past<T>(matrix_, row + block_rows_, steps, centre_.data());
  }

  void load_block(const Block<T>& block) {
    of_front_ ? of_front_->load_block(block) : of_columns_->load_block(block);
    for (Index tile = 0, d = centre_.size(); squares_ && tile < block.tiles(); ++tile) {
      Lanes<T>* const x = block.x[tile];
      for (Index j = 0; j < d; ++j) x[d + j] = x[j] * x[j];
    }
  }

 private:
  const Matrix& matrix_;
  const Buffer<T>& centre_;
  const bool squares_;
  const Index block_rows_;
  std::optional<TileLoader<T>> of_columns_;
  std::optional<FrontLoader<T>> of_front_;
};

}  // namespace gaussbayes
