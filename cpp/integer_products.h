// The two products of a pass in 16- or 8-bit integers, at two or four times the rate of float32.
//
// Every float matrix here comes from Scratch::take.
#pragma once

#include <memory>

#include "parallel.h"

namespace varilens {

class IntegerProducts {
 public:
  virtual ~IntegerProducts() = default;

  // Also rounds `transform` to what the products will use.
  virtual void set_transform(Team team, View<double> transform) = 0;

  // loadings = block · transform. Each thread passes a share of its own.
  virtual void rotate(Index share, View<const float> block, View<float> loadings) = 0;

  // sum += loadingsᵀ · gradient
  virtual void add_cross(Index share, View<const float> loadings, View<const float> gradient,
                         View<float> sum) = 0;
};

// Whether products of integers with this many bits are faster than float32 on this CPU.
bool has_integer_products(int bits);

// Null unless the CPU has them.
std::unique_ptr<IntegerProducts> integer_products(int bits, int shares);

}  // namespace varilens
