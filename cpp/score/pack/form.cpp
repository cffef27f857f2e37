// Finds the family that packs a form.
#include "../description.hpp"

namespace gaussbayes {

// Each family has its own file, so that a change to a form compiles little. Each
// returns null for a form of another family.
template <class T>
FormPtr<T> pack_composite(const Description&);
template <class T>
FormPtr<T> pack_diagonal(const Description&);
template <class T>
FormPtr<T> pack_linear(const Description&);
template <class T>
FormPtr<T> pack_table(const Description&);
template <class T>
FormPtr<T> pack_triangular(const Description&);
FormPtr<double> pack_gaps(const Description&);

template <class T>
FormPtr<T> pack_form(const Description& form) {
  if (auto packed = pack_composite<T>(form)) return packed;
  if (auto packed = pack_diagonal<T>(form)) return packed;
  if (auto packed = pack_linear<T>(form)) return packed;
  if (auto packed = pack_table<T>(form)) return packed;
  if (auto packed = pack_triangular<T>(form)) return packed;
  if constexpr (std::is_same_v<T, double>) {
    if (auto packed = pack_gaps(form)) return packed;
  }
  throw UnknownForm("not a scoring form: " + form.kind());
}

template FormPtr<float> pack_form(const Description&);
template FormPtr<double> pack_form(const Description&);

}  // namespace gaussbayes
