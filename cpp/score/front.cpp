#include "front.hpp"

namespace gaussbayes {
namespace {

using V = Vec<double>;
using Pieces = Vec<std::int64_t>;
using PieceTable = double[Warp::kMostPieces];
constexpr Index kRows = kTileRows<double>;

#if GB_VECTOR_BYTES == 64 && defined(__AVX512F__)
// A table is two registers, and one instruction picks from both. That makes bisection cheap.
constexpr Index kWarpCycles = 12;  // For a vector.

GB_INLINE V look_up(const PieceTable& table, Pieces pieces) {
  return _mm512_permutex2var_pd(load<V>(table), bit_cast<__m512i>(pieces), load<V>(table + 8));
}

GB_INLINE Pieces find_pieces(const PieceTable& knots, V x) {
  Pieces pieces = x >= knots[8] ? Pieces{} + 8 : Pieces{};
  GB_UNROLL
  for (int step = 4; step > 0; step /= 2) {
    pieces = x >= look_up(knots, pieces + step) ? pieces + step : pieces;
  }
  return pieces;
}
#else
constexpr Index kWarpCycles = 24;

GB_INLINE V look_up(const PieceTable& table, Pieces pieces) {
  V entries{};
  GB_UNROLL
  for (int i = 0; i < kWidth<double>; ++i) entries[i] = table[pieces[i]];
  return entries;
}

GB_INLINE Pieces find_pieces(const PieceTable& knots, V x) {
  Pieces pieces{};
  GB_UNROLL
  for (int i = 1; i < Warp::kMostPieces; ++i) pieces -= bit_cast<Pieces>(x >= knots[i]);
  return pieces;
}
#endif

// Fills the block's last tile up with copies of its last row.
template <class T>
void repeat_last_row(const Block<T>& block, Index features) {
  const Index last = block.tiles() - 1, count = block.rows_in(last);
  for (Index j = 0; j < features && count < kTileRows<T>; ++j) {
    T* const cells = block.x[last][j].rows();
    std::fill(cells + count, cells + kTileRows<T>, T{cells[count - 1]});
  }
}

}  // namespace

Warp::Warp(Index columns, Index pieces, const double* knots, const double* levels,
           const double* slopes, const double* centre)
    : columns_(columns) {
  require(pieces <= kMostPieces, "a warp has too many pieces");
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i < kMostPieces; ++i) {
      const Index at = j * pieces + std::min(i, pieces - 1);
      columns_[j].knots[i] = knots[at];
      columns_[j].levels[i] = levels[at] - centre[j];
      columns_[j].slopes[i] = slopes[at];
    }
  }
}

GB_INLINE V Warp::Column::operator()(V x) const {
  const Pieces pieces = find_pieces(knots, x);
  return add_product(look_up(levels, pieces), look_up(slopes, pieces), x - look_up(knots, pieces));
}

void Warp::apply(const Block<double>& block) const {
  const Index d = columns(), tiles = block.tiles();
  const Column* const warps = columns_.data();
  if (block.is_short()) {
    for (Index j = 0; j < d; ++j) {
      for (Index v = 0; v * kWidth<double> < block.rows; ++v) {
        block.x[0][j].v[v] = warps[j](block.x[0][j].v[v]);
      }
    }
    return;
  }
  Lookahead ahead = *block.ahead;
  for (Index tile = 0; tile < tiles; ++tile) {
    Lanes<double>* const x = block.x[tile];
    for (Index j = 0; j < d; ++j) {
      ahead.step();
      x[j] = Lanes<double>::map([&](V cells) GB_LAMBDA { return warps[j](cells); }, x[j]);
    }
  }
  *block.ahead = ahead;
}

Front::Front(Buffer<double> centre, std::optional<Warp> warp, FormPtr<double> projection)
    : centre_(std::move(centre)), warp_(std::move(warp)), projection_(std::move(projection)) {
  require((!warp_ || warp_->columns() == columns()) &&
              (!projection_ || projection_->shape().features == columns()),
          "the parts of a front differ in their number of columns");
}

double Front::cycles_per_row() const {
  const Index per_column = 8 + (warp_ ? kWarpCycles * kTileVectors : 0);
  const Index per_tile = per_column * columns() + (projection_ ? projection_->shape().cycles : 0);
  return static_cast<double>(per_tile) / kRows;
}

template <class T>
FrontLoader<T>::FrontLoader(const Front& front, const Matrix& matrix, const T* centre,
                            Index block_rows)
    : front_(front),
      matrix_(matrix),
      centre_(centre),
      // Several tiles share each visit to a column.
      part_rows_(std::min(block_rows, (matrix.is_row_major() ? 1 : 8) * kRows)),
      loader_(matrix, front.centre_.data(), part_rows_),
      memory_(part_rows_ / kRows * (front.columns() + front.features())) {}

template <class T>
Tiles<double> FrontLoader<T>::features_of(Index first_row, Index rows) {
  const Index d = front_.columns();
  const Index steps = loader_.steps() + (front_.warp_ ? d : 0) +
                      (front_.projection_ ? front_.projection_->shape().steps : 0);
  Lookahead ahead = look_past<double>(matrix_, first_row + rows, steps, memory_.data());
  const Block<double> part{&matrix_, first_row, rows, {memory_.data(), d}, nullptr, &ahead};
  loader_.load_block(part);
  if (front_.warp_) front_.warp_->apply(part);
  if (!front_.projection_) return part.x;
  const Tiles<double> projected{part.x[part.tiles()], front_.features()};
  front_.projection_->score(part, projected);
  return projected;
}

template <class T>
void FrontLoader<T>::load_block(const Block<T>& block) {
  const Index features = front_.features();
  for (Index first = 0; first < block.rows; first += part_rows_) {
    const Index rows = std::min(part_rows_, block.rows - first);
    const Tiles<double> part = features_of(block.first_row + first, rows);
    for (Index row = 0; row < rows; row += kRows) {
      const Lanes<double>* const source = part[row / kRows];
      Lanes<T>* const target = block.x[(first + row) / kTileRows<T>];
      const Index lane = (first + row) % kTileRows<T>;  // A tile of float32 takes two of float64.
      for (Index j = 0; j < features; ++j) {
        // Centred before it is rounded, as a float64 cell of X is.
        const Lanes<double> centred = source[j] - double{centre_[j]};
        GB_UNROLL
        for (int v = 0; v < kTileVectors; ++v) {
          store(target[j].rows() + lane + v * kWidth<double>,
                __builtin_convertvector(centred.v[v], Vec<T, kWidth<double>>));
        }
      }
    }
  }
  repeat_last_row(block, features);
}

template class FrontLoader<float>;
template class FrontLoader<double>;

}  // namespace gaussbayes
