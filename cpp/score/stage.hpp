// A stage scores the rows that it can, and reports the others as failed.
#pragma once

#include <vector>

#include "../data/matrix.hpp"
#include "../threads/parallel.hpp"
#include "request.hpp"

namespace gaussbayes {

// One thread's share of a call, with its scratch.
class Worker {
 public:
  virtual ~Worker() = default;
  virtual void score(Index begin, Index end) = 0;
  // Scores the rows that were put off, if any were.
  virtual void finish() {}

  TaskQueue* queue = nullptr;  // If set, a long `score` asks it whether to go on.
  double extra_cycles = 0;     // What its rows have cost beyond their stage's `cycles_per_row`.
};

// Immutable, so any number of threads may run it at once.
class Stage {
 public:
  virtual ~Stage() = default;

  virtual Index classes() const = 0;
  // A rough cost of one row.
  virtual double cycles_per_row() const = 0;
  // The number of rows that it likes to score together.
  virtual Index block_rows(const Matrix& x) const = 0;
  // The same if it prunes for this request, which takes many more rows. Otherwise 0.
  virtual Index pruned_rows(const Request&) const { return 0; }
  // On fewer rows it is slower than any stage behind it.
  virtual Index fewest_rows() const { return 1; }
  // Whether it takes these rows where they lie, at the pace of memory.
  virtual bool reads_in_place(const Matrix&) const { return false; }
  // Throws unless the rows and the outputs fit the model.
  virtual void check(const Matrix& x, const Request& request) const = 0;
  // The worker appends to `failed`, and must not outlive an argument.
  virtual std::unique_ptr<Worker> start(const Matrix& x, const Request& request,
                                        std::vector<Index>& failed) const = 0;

  // Returns the rows that could not be scored, in order. Their outputs mean nothing.
  std::vector<Index> run(const Matrix& x, const Request& request, const Execution& execution) const;
};

using StagePtr = std::shared_ptr<const Stage>;

}  // namespace gaussbayes
