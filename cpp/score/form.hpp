// A scoring form turns a block of rows into one number per row and class.
//
// That number is a deviance, -2 log likelihood up to a constant for each class, so for a Gaussian
// it is the squared distance. A form that cannot score a row gives it NaN or infinity.
#pragma once

#include "../data/matrix.hpp"
#include "../simd/lanes.hpp"
#include "../threads/parallel.hpp"
#include "demand.hpp"

namespace gaussbayes {

// Fetches the next block's rows a little at each step of a kernel, so that memory and arithmetic
// overlap. The address is an integer because it may run past the array.
struct Lookahead {
  // The longest stride that leaves no gaps. Wider vectors get through the rows in fewer steps.
  static constexpr Index kReach = std::max<Index>(kCacheLine, 2 * kVectorBytes);

  std::uintptr_t address = 0;
  Index stride = 0;

  GB_INLINE void step() {
    GB_UNROLL
    for (Index line = 0; line < kReach; line += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(address + line), 0, 2);
    }
    address += stride;
  }
};

// Tiles of rows, each one feature-major: the entry for a tile and a feature is one Lanes.
template <class T>
struct Tiles {
  Lanes<T>* data;
  Index stride;

  Lanes<T>* operator[](Index tile) const { return data + tile * stride; }
};

template <class T>
struct Block {
  const Matrix* matrix;
  Index first_row;
  Index rows;  // The last tile is filled up with copies of the last row.
  Tiles<T> x;
  Lanes<T>* scratch;
  Lookahead* ahead;
  const T* centre = nullptr;  // If set, `x` is not loaded: the form reads the matrix, less this.
  const Demand* demand = nullptr;
  TaskQueue* queue = nullptr;
  Tiles<T> nearest{};  // If set, a form that folds writes the least score in each class here.

  // A form that takes long over a block asks this now and then, and gives up once it is false.
  bool proceed() const { return !queue || queue->proceed(); }
  bool is_in_place() const { return centre != nullptr; }
  Index tiles() const { return ceil_div(rows, kTileRows<T>); }
  Index rows_in(Index tile) const { return std::min(rows - tile * kTileRows<T>, kTileRows<T>); }

  // With so few rows most lanes would idle, and kernels turn theirs across classes instead.
  static constexpr Index kShortRows = 3;
  bool is_short() const { return rows <= kShortRows; }

  // Reserves `width` entries per tile.
  Tiles<T> take_scratch(Index width) {
    return {std::exchange(scratch, scratch + tiles() * width), width};
  }
};

// What the scorer has to know of a form to size blocks and tasks.
struct Shape {
  Index features = 0;
  Index classes = 0;
  Index scratch = 0;         // Entries per tile.
  Index steps = 0;           // Lookahead steps per tile.
  Index model_bytes = 0;     // Read for every block.
  Index cycles = 6 * steps;  // Per tile, roughly.
  Index pruned_rows = 0;     // If it prunes, the rows that it then likes in a block.

  void include(const Shape& part) {
    scratch += part.scratch;
    steps += part.steps;
    cycles += part.cycles;
    model_bytes += part.model_bytes;
    pruned_rows = std::max(pruned_rows, part.pruned_rows);
  }
};

template <class T>
class Form {
 public:
  virtual ~Form() = default;
  virtual void score(Block<T> block, Tiles<T> out) const = 0;
  virtual bool reads_sparse() const { return false; }
  // Whether it also takes blocks that are in place.
  virtual bool reads_in_place() const { return false; }
  // Whether each of its classes is made of several components.
  virtual bool folds() const { return false; }
  const Shape& shape() const { return shape_; }

 protected:
  Shape shape_;
};

template <class T>
using FormPtr = std::shared_ptr<const Form<T>>;

}  // namespace gaussbayes
