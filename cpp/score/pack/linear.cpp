// Packs the dense linear forms, and what is built on them: whitened distances, and fronts.
#include "../forms/linear.hpp"
#include "../description.hpp"
#include "../forms/dot.hpp"
#include "../forms/whitened.hpp"

namespace gaussbayes {

template <class T>
FormPtr<T> pack_linear(const Description& form) {
  const std::string kind = form.kind();
  if (kind == "Linear") {
    const Field weights = form.array("weights", {kAnySize, kAnySize});
    const Index classes = weights.shape[0], d = weights.shape[1];
    if (classes == 1 && Dot<T>::suits(d)) return std::make_shared<Dot<T>>(d, weights.data);
    return std::make_shared<Linear<T>>(classes, d, std::array{weights.data});
  }
  if (kind == "Whitened") {
    const Field means = form.array("whitened_means", {kAnySize, kAnySize});
    const Index classes = means.shape[0], d = means.shape[1];
    return std::make_shared<Whitened<T>>(classes, d, form.array("whitener", {d, d}).data,
                                         means.data);
  }
  return nullptr;
}

Front pack_front(const Description& front) {
  const Field centre = front.array("centre", {kAnySize});
  const Index d = centre.size;
  FormPtr<double> projection;
  if (front.has("projection")) {
    const Field rows = front.array("projection", {kAnySize, d});
    projection = std::make_shared<Linear<double>>(rows.shape[0], d, std::array{rows.data});
  }
  if (!front.has("warp")) return {Buffer<double>::copy_of(centre.data, d), {}, projection};
  const auto warp = front.part("warp");
  const Field knots = warp->array("knots", {d, kAnySize});
  const Index pieces = knots.shape[1];
  return {Buffer<double>::zeros(d),
          Warp(d, pieces, knots.data, warp->array("levels", {d, pieces}).data,
               warp->array("slopes", {d, pieces}).data, centre.data),
          projection};
}

template FormPtr<float> pack_linear(const Description&);
template FormPtr<double> pack_linear(const Description&);

}  // namespace gaussbayes
