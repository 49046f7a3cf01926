// The functions that an MLP applies to its neurons.
#pragma once

#include "matrix.h"

namespace varilens {

enum class Activation { kGeluTanh, kGelu, kSilu, kRelu };

template <class S>
void activate(Activation activation, Eigen::Map<Row<S>> x);

// Replaces each x by the activation's derivative there.
template <class S>
void differentiate(Activation activation, Eigen::Map<Row<S>> x);

}  // namespace varilens
